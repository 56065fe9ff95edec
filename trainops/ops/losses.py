"""A classifier's loss over a whole batch."""

import math

from trainops.base.dtypes import FLOAT32, is_half
from trainops.compiler.graph import layout
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.alerts import require
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.contraction import reduce_sum
from trainops.compiler.graph.elementwise import as_float, full_like
from trainops.compiler.graph.nodes import Tensor, show, stems_from
from trainops.compiler.graph.rows import as_integers, checked, take
from trainops.compiler.scalar.algebra import equal, not_equal, where
from trainops.errors import InputError
from trainops.ops.layers import LogSoftmax, SparseSoftmaxCrossEntropyWithLogits
from trainops.ops.registry import op
from trainops.ops.values import as_scalar


def _by_class_and_row(weights: Tensor, logits: Tensor) -> tuple[Tensor | None, Tensor | None]:
    *rows, classes = logits.shape
    for_rows = weights.shape in (tuple(rows), (*rows, 1))
    if weights.shape == (classes,) and not (for_rows and stems_from(weights, lambda each: each == p.ROWS)):
        return weights, None
    if weights.rank == logits.rank and weights.shape[-1] == 1:
        weights = layout.squeeze(weights, [len(rows)])
    return None, layout.conform(
        weights, rows, f"'weights' (one a row, unless {show([classes])}, one a class)"
    )


def _of_numbers(logits: Tensor, labels: Tensor, ignored: int, by_class: Tensor | None) -> tuple[Tensor, ...]:
    """Each row's loss, what it counts for in the mean, and whether it counts at all."""
    if labels.rank == logits.rank and labels.shape[-1] == 1:
        labels = layout.squeeze(labels, [labels.rank - 1])
    labels = as_integers(layout.conform(labels, logits.shape[:-1], "'labels'"), "label")
    labels = where(counts := not_equal(labels, ignored), labels, 0)
    losses, _ = SparseSoftmaxCrossEntropyWithLogits(logits, labels)
    if by_class is None:
        return losses, full_like(losses, 1), counts
    shares = take(by_class, checked(labels, logits.shape[-1], "label"))
    return losses * shares, shares, counts


@op("loss")
def CrossEntropy(
    logits: Tensor,
    labels: Tensor,
    ignore_index: int = -100,
    label_smoothing: Tensor | None = None,
    weights: Tensor | None = None,
) -> Tensor:
    """The mean cross-entropy of logits [..., classes] over the rows that count, or 0 if none does.

    `labels` are class numbers, where `ignore_index` marks a row that does not count, or probabilities in
    the logits' shape. `label_smoothing` spreads that part of each label evenly over the classes.
    `weights` of shape [classes] weigh the classes, as in PyTorch; those of the rows' shape, or that and a
    last axis of 1, make it a weighted mean of the rows. A vector that fits both is for the rows if it is
    computed from the batch, and otherwise for the classes.
    """
    logits = as_float(logits)
    if not logits.rank or logits.shape[-1] == 0:
        raise InputError(f"the logits need an axis of classes, not shape {show(logits.shape)}")
    wide = logits.cast(FLOAT32) if is_half(logits.dtype) else logits
    by_class, by_row = (None, None) if weights is None else _by_class_and_row(weights.cast(wide.dtype), wide)
    surprise = -LogSoftmax(wide) if by_class is None else -LogSoftmax(wide) * by_class
    if labels.rank == logits.rank and labels.shape[-1] != 1:
        labels = layout.conform(labels.cast(wide.dtype), logits.shape, "'labels'")
        losses = reduce_sum(labels * where(equal(labels, 0) & equal(surprise, math.inf), 0, surprise), [-1])
        shares, counts = full_like(losses, 1), None
    else:
        losses, shares, counts = _of_numbers(wide, labels, ignore_index, by_class)
    if label_smoothing is not None and (label_smoothing.value is None or label_smoothing.value.any()):
        part = as_scalar(label_smoothing, "label_smoothing").cast(wide.dtype)
        describe = lambda part: f"'label_smoothing' must lie between 0 and 1, not {part}"  # noqa: E731
        part = current().alias(part, *require((part >= 0) & (part <= 1), describe, part))
        losses = (1 - part) * losses + part * (reduce_sum(surprise, [-1]) / layout.length(logits.shape[-1]))
    if by_row is not None:
        losses, shares = losses * by_row, shares * by_row
    if counts is not None:
        losses, shares = where(counts, losses, 0), where(counts, shares, 0)
    total = reduce_sum(shares)
    mean = reduce_sum(losses) / where(equal(total, 0), 1, total)
    return mean.cast(logits.dtype) if is_half(logits.dtype) else mean
