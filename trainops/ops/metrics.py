"""Measures of a model, as scikit-learn defines them. They are worked out in float64."""

from collections.abc import Callable

import numpy as np

from trainops.base.dtypes import FLOAT64, INT64, Array, is_inexact
from trainops.compiler.graph import layout, routines
from trainops.compiler.graph.alerts import alert, require
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.contraction import reduce, reduce_mean, reduce_sum
from trainops.compiler.graph.elementwise import cast
from trainops.compiler.graph.nodes import Tensor, show
from trainops.compiler.graph.rows import checked
from trainops.compiler.scalar.algebra import equal, floor, is_finite, is_nan, where
from trainops.errors import InputError, did_you_mean
from trainops.ops.registry import op

_AVERAGES = ("binary", "macro", "micro", "weighted")
# Memory is set aside for this many classes when their number is left to the data.
_UNSTATED_CLASSES = 100


@op()
def AUC(labels: Tensor, scores: Tensor, weights: Tensor | None = None) -> Tensor:
    """The area under the ROC curve: the chance that a row labelled 1 scores above one labelled 0 or -1.

    A tie counts half. With a column of `scores` for each class, and `labels` that are classes or of the same
    shape, it is the mean over the columns. Where the labels are all alike it has no value in a training
    step, and is NaN under `infer`.
    """
    area = _over_columns(_roc_area, labels, scores, weights)
    undefined, graph = is_nan(area), current()
    if graph.training and undefined.value is None:  # One unlucky batch must not end a run.
        return graph.alias(area, guard=graph.guard_where(~undefined))
    return graph.alias(area, *alert(undefined, lambda: "it is NaN, as the labels are all alike", error=None))


@op()
def AveragePrecision(labels: Tensor, scores: Tensor, weights: Tensor | None = None) -> Tensor:
    """The precision at each distinct score, weighted by the recall gained there. Arguments are as for AUC.

    It is 0 if no row is labelled 1.
    """
    return _over_columns(_precision_area, labels, scores, weights)


@op()
def F1(labels: Tensor, predictions: Tensor, weights: Tensor | None = None, average: str = "binary") -> Tensor:
    """The harmonic mean of precision and recall for class 1, or 0 where that class never occurs.

    `predictions` are classes, such as `logits > 0`. For more than two, `average` is 'macro' (over the
    classes that occur), 'weighted' (by their labels) or 'micro'.
    """
    if average not in _AVERAGES:
        raise InputError(f"'average' is one of {', '.join(_AVERAGES)}{did_you_mean(average, _AVERAGES)}")
    labels, predictions = _classes(labels, predictions)
    if average == "binary":
        hint = "; for more classes, set average='macro'"
        labels, predictions = _positives(labels, "label", hint), _positives(predictions, "prediction", hint)
    inputs = [labels, predictions, _weights(weights, labels)]
    return routines.call(_f1, inputs, Type(FLOAT64, (), weak=True), settings=(average,))[0]


@op()
def R2(labels: Tensor, predictions: Tensor, weights: Tensor | None = None) -> Tensor:
    """1 - (squared error) / (squared distance of the labels from their mean); the mean of that over columns.

    Where the labels are all alike, it is 1 for perfect predictions and 0 for any others.
    """
    labels, predictions = (_columns(_real(x)) for x in (labels, predictions))
    predictions = layout.conform(predictions, labels.shape, "'predictions'")
    shares = layout.expand(_weights(weights, labels), 1)
    centre = reduce_sum(shares * labels, [0]) / reduce_sum(shares, [0])
    error, spread = (reduce_sum(shares * (labels - x) * (labels - x), [0]) for x in (predictions, centre))
    # The centre is rounded, so labels that are all alike need not have a spread of exactly 0.
    flat = equal(reduce("max", labels, [0]), reduce("min", labels, [0])) | equal(spread, 0)
    explained = 1 - error / where(flat, 1, spread)
    return cast(reduce_mean(where(flat & (error > 0), 0, explained)), FLOAT64, weak=True)


@op()
def ConfusionMatrix(
    labels: Tensor, predictions: Tensor, num_classes: int | None = None, weights: Tensor | None = None
) -> Tensor:
    """Element [i, j] counts the rows of class i that were predicted to be j, or sums their `weights`.

    Without `num_classes`, it reaches to the highest class that occurs, which must be below 100.
    """
    if num_classes is not None and num_classes < 1:
        raise InputError(f"'num_classes' must be at least 1, not {num_classes}")
    labels, predictions = _classes(labels, predictions)
    limit, note = (num_classes, "") if num_classes else (_UNSTATED_CLASSES, "without 'num_classes', ")
    inputs = [checked(labels, limit, f"{note}label"), checked(predictions, limit, f"{note}prediction")]
    side = num_classes or routines.VARIES
    counts = Type(INT64, (side, side)) if weights is None else Type(FLOAT64, (side, side), weak=True)
    inputs.append(_weights(weights, labels))
    room = None if num_classes else limit
    return routines.call(_confusion, inputs, counts, settings=(num_classes,), bound=room)[0]


def _real(x: Tensor) -> Tensor:
    if x.dtype.kind == "c":
        raise InputError(f"expected real numbers, not {x.dtype.name}")
    return cast(x, FLOAT64)


def _columns(x: Tensor) -> Tensor:
    if x.rank not in (1, 2) or not x.size:
        raise InputError(f"expected a value or a row of values for each row, not shape {show(x.shape)}")
    return x if x.rank == 2 else layout.expand(x, 1)


def _vector(x: Tensor, what: str, hint: str = "") -> Tensor:
    if _columns(x).shape[1] != 1:
        raise InputError(f"'{what}' must have one value for each row, not shape {show(x.shape)}{hint}")
    return x if x.rank == 1 else layout.squeeze(x, [1])


def _only(x: Tensor, fits: Tensor, complaint: str) -> Tensor:
    """`x`, once a step has found that all of it `fits`. The complaint shows a value that does not."""
    checks = require(fits, lambda values, flags: complaint.format(values[~flags].flat[0]), x, fits)
    return current().alias(x, *checks)


def _weights(weights: Tensor | None, labels: Tensor) -> Tensor:
    if weights is None:
        return layout.broadcast(current().constant(np.array(1.0)), labels.shape[:1])
    given = _real(weights)
    given = _vector(given, "weights") if given.rank else layout.broadcast(given, labels.shape[:1])
    given = layout.conform(given, labels.shape[:1], "'weights'")
    return _only(given, is_finite(given) & (given >= 0), "a weight must be finite and 0 or more, not {:g}")


def _positives(x: Tensor, what: str, hint: str = "") -> Tensor:
    x = _real(x)
    fits = equal(x, 0) | equal(abs(x), 1)
    return _only(x, fits, f"a {what} must be 1, or else 0 or -1, not {{:g}}{hint}") > 0


def _whole(x: Tensor, what: str, hint: str = "") -> Tensor:
    if is_inexact(x.dtype):
        x = _real(x)
        x = _only(x, equal(floor(x), x) & is_finite(x), f"a {what} must be a class, not {{:g}}{hint}")
    return cast(x, INT64)


def _classes(labels: Tensor, predictions: Tensor) -> tuple[Tensor, Tensor]:
    hint = "; make classes of scores with 'chance > 0.5' or ArgMax(logits, 1)"
    labels = _whole(_vector(labels, "labels"), "label")
    predictions = _whole(_vector(predictions, "predictions", hint), "prediction", hint)
    return labels, layout.conform(predictions, labels.shape, "'predictions'")


def _over_columns(
    area: Callable[[Array, Array], float], labels: Tensor, scores: Tensor, weights: Tensor | None
) -> Tensor:
    labels, scores = _columns(labels), _columns(_real(scores))
    if labels.shape[1] == 1 and (classes := scores.shape[1]) != 1:
        positive = equal(checked(_whole(labels, "label"), classes, "label"), layout.iota(classes))
    else:
        positive = _positives(labels, "label")
    scores = layout.conform(scores, positive.shape, "'scores'")
    inputs = [positive, _only(scores, ~is_nan(scores), "a score is NaN"), _weights(weights, positive)]
    return routines.call(_mean_area, inputs, Type(FLOAT64, (), weak=True), settings=(area,))[0]


def _mean_area(
    positive: Array, scores: Array, weights: Array, area: Callable[[Array, Array], float]
) -> list[Array]:
    areas = []
    for is_positive, column in zip(positive.T, scores.T, strict=True):
        _, ranks = np.unique(-column, return_inverse=True)
        areas.append(area(*(np.bincount(ranks, weights * side) for side in (is_positive, ~is_positive))))
    return [np.array(np.mean(areas))]


def _roc_area(hits: Array, misses: Array) -> float:
    """`hits` and `misses` weigh the positive and the negative rows at each score, from the highest down."""
    pairs = hits.sum() * misses.sum()
    return float((misses * (np.cumsum(hits) - hits / 2)).sum() / pairs) if pairs else np.nan


def _precision_area(hits: Array, misses: Array) -> float:
    gains = hits > 0
    precisions = np.cumsum(hits)[gains] / np.cumsum(hits + misses)[gains]
    return float((precisions * hits[gains]).sum() / hits.sum()) if gains.any() else 0.0


def _f1(labels: Array, predictions: Array, weights: Array, average: str) -> list[Array]:
    classes, places = np.unique(np.stack([labels, predictions]), return_inverse=True)
    true, predicted = (np.bincount(row, weights, len(classes)) for row in places)
    hits = np.bincount(places[0], weights * (labels == predictions), len(classes))
    if average == "micro":
        return [_share(hits.sum(), true.sum())]
    scores = _share(2 * hits, true + predicted)
    counted = {"binary": classes == 1, "macro": np.ones(len(classes)), "weighted": true}[average]
    return [_share((scores * counted).sum(), counted.sum())]


def _share(part: Array, whole: Array) -> Array:
    return np.asarray(part / np.where(whole == 0, 1, whole))


def _confusion(labels: Array, predictions: Array, weights: Array, classes: int | None) -> list[Array]:
    side = classes or int(max(labels.max(initial=-1), predictions.max(initial=-1))) + 1
    return [np.bincount(labels * side + predictions, weights, side * side).reshape(side, side)]
