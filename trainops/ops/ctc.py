"""Connectionist temporal classification: a loss for sequences whose labels are not aligned to the times."""

import numpy as np

from trainops.base.dtypes import FLOAT64, INT64, Array
from trainops.compiler.graph import layout, routines
from trainops.compiler.graph.alerts import require
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.elementwise import as_float, literal
from trainops.compiler.graph.gradient import with_gradient
from trainops.compiler.graph.nodes import Tensor, show
from trainops.compiler.graph.rows import as_integers, checked
from trainops.compiler.scalar.reference import in_float64
from trainops.errors import InputError
from trainops.ops.indexing import subscript
from trainops.ops.layers import LogSoftmax
from trainops.ops.registry import op


def _states(indices: Array, labels: Array, rows: int, blank: int, collapse: bool) -> tuple[Array, Array]:
    """Each row's labels with blanks around and between them, and how many labels it has."""
    order = np.lexsort(indices.T[::-1])
    owners, labels = indices[order, 0], labels[order]
    if collapse:
        new = (np.diff(owners, prepend=-1) != 0) | (np.diff(labels, prepend=-1) != 0)
        owners, labels = owners[new], labels[new]
    counts = np.bincount(owners, minlength=rows)
    states = np.full((rows, 2 * counts.max(initial=0) + 1), blank)
    states[owners, 2 * (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]) + 1] = labels
    return states, counts


def _log_sum_exp(terms: Array) -> Array:
    """Along the first axis."""
    largest = np.nan_to_num(terms.max(0), neginf=0)
    return np.asarray(in_float64("log", in_float64("exp", terms - largest).sum(0)) + largest)


def _arrivals(emitted: Array, states: Array, blank: int, merge: bool) -> Array:
    """[time, row, state]: the log chance of all the paths that reach a state, before it emits."""
    two_back = np.pad(states, [(0, 0), (2, 0)], constant_values=blank)[:, :-2]
    stay = np.where(merge | (states == blank), 0, -np.inf)
    skip = np.where((states != blank) & ~(merge & (states == two_back)), 0, -np.inf)
    arrivals, last = np.full_like(emitted, -np.inf), np.full((len(states), states.shape[1] + 2), -np.inf)
    arrivals[:1, :, :2] = 0
    for time in range(1, len(emitted)):
        last[:, 2:] = arrivals[time - 1] + emitted[time - 1]
        arrivals[time] = _log_sum_exp(np.stack([last[:, 2:] + stay, last[:, 1:-1], last[:, :-2] + skip]))
    return arrivals


def _align(
    logs: Array, indices: Array, labels: Array, lengths: Array, collapse: bool, merge: bool
) -> list[Array]:
    """The losses, the gradients of the logits, and each row's number of labels."""
    times, rows, classes = logs.shape
    states, counts = _states(indices, labels, rows, classes - 1, collapse)
    time, row, state = np.ogrid[:times, :rows, : states.shape[1]]
    inside = (time < lengths[row]) & (state <= 2 * counts[row])
    emitted = np.where(inside, logs[time, row, states[row, state]], -np.inf)
    # The paths that leave a state are those that reach it when each row is read backwards.
    mirror = np.maximum(lengths[row] - 1 - time, 0), row, np.maximum(2 * counts[row] - state, 0)
    leaving = _arrivals(emitted[mirror], states[mirror[1:]][0], classes - 1, merge)[mirror]
    through = np.where(inside, _arrivals(emitted, states, classes - 1, merge) + emitted + leaving, -np.inf)
    total = _log_sum_exp(through[0].T) if times else np.full(rows, -np.inf)
    gradient = in_float64("exp", logs)
    shares = in_float64("exp", through - np.where(np.isneginf(total), 0, total)[:, None])
    np.subtract.at(gradient, (time, row, states[row, state]), shares)
    scored = (lengths > 0) & (counts <= lengths)
    return [np.where(scored, -total, 0), np.where(scored[row] & (time < lengths[row]), gradient, 0), counts]


@op("loss gradient")
def CTCLoss(
    inputs: Tensor,
    labels_indices: Tensor,
    labels_values: Tensor,
    sequence_length: Tensor,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
) -> tuple[Tensor, Tensor]:
    """The CTC loss of each row of logits [time, row, class], whose last class is the blank.

    The labels are a sparse matrix [row, position]. For a dense one `y` that is padded with -1, pass
    `Where(y >= 0)` and `GatherNd(y, Where(y >= 0))`.
    """
    logits = as_float(inputs)
    if logits.rank != 3 or logits.shape[2] == 0 or labels_indices.shape[1:] != (2,):
        raise InputError(
            "expected logits [time, row, class] and indices [label, 2], "
            f"not {show(logits.shape)} and {show(labels_indices.shape)}"
        )
    times, rows, classes = layout.fixed(logits.shape[0]), logits.shape[1], layout.fixed(logits.shape[2])
    indices = as_integers(labels_indices)
    indices = current().alias(indices, checked(subscript(indices, [..., literal(0)]), rows, "row"))
    labels = checked(
        layout.conform(labels_values, indices.shape[:1], "'labels_values'"), classes - 1, "label"
    )
    lengths = checked(layout.conform(sequence_length, [rows], "'sequence_length'"), times + 1, "length")
    loss, gradient, counts = routines.call(
        _align,
        [LogSoftmax(logits.cast(FLOAT64)), indices, labels, lengths],
        *(Type(logits.dtype, (rows,)), Type(logits.dtype, logits.shape), Type(INT64, (rows,))),
        settings=(preprocess_collapse_repeated, ctc_merge_repeated),
    )
    if not ignore_longer_outputs_than_inputs:
        advice = "a row has more labels than times; 'ignore_longer_outputs_than_inputs' gives it no loss"
        loss = current().alias(loss, *require(counts <= lengths, lambda: advice))
    return with_gradient(loss, [logits], lambda g: [gradient * layout.expand(g, 1)]), gradient
