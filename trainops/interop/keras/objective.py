"""What a compiled model minimises and reports: its losses, its regularizers and its metrics."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from trainops.errors import log
from trainops.interop.keras import library, version1
from trainops.interop.keras.model import kind_of
from trainops.interop.keras.settings import Settings, Unsupported, spelled
from trainops.interop.keras.translation import Translation, Value
from trainops.interop.keras.weights import Weight
from trainops.interop.writer.draft import Feed

_LOSSES = [
    "MeanSquaredError",
    "MeanAbsoluteError",
    "MeanAbsolutePercentageError",
    "MeanSquaredLogarithmicError",
    "Huber",
    "LogCosh",
    "CosineSimilarity",
    "Poisson",
    "KLDivergence",
    "Hinge",
    "SquaredHinge",
    "CategoricalHinge",
    "Dice",
    "Tversky",
    "BinaryCrossentropy",
    "BinaryFocalCrossentropy",
    "CategoricalCrossentropy",
    "CategoricalFocalCrossentropy",
    "SparseCategoricalCrossentropy",
]
_ACCURACIES = [
    "Accuracy",
    "BinaryAccuracy",
    "CategoricalAccuracy",
    "SparseCategoricalAccuracy",
    "TopKCategoricalAccuracy",
    "SparseTopKCategoricalAccuracy",
    "RootMeanSquaredError",
]
# These give one value for the whole batch.
_SUMMARIES = ["Precision", "Recall", "AUC", "R2Score"]
_ALIASES = {
    "mse": "MeanSquaredError",
    "mae": "MeanAbsoluteError",
    "mape": "MeanAbsolutePercentageError",
    "msle": "MeanSquaredLogarithmicError",
    "bce": "BinaryCrossentropy",
    "kld": "KLDivergence",
    "kullbackleiblerdivergence": "KLDivergence",
    "huberloss": "Huber",
    "logcosherror": "LogCosh",
    "acc": "Accuracy",
}
_KINDS = {name.lower(): name for name in (*_LOSSES, *_ACCURACIES, *_SUMMARIES)} | _ALIASES
_HARMLESS = ("fn",)
_USUAL = {
    "axis": -1,
    "curve": "ROC",
    "summation_method": "interpolation",
    "class_aggregation": "uniform_average",
}
_MEANS = ("sum_over_batch_size", "auto", "mean", "mean_with_sample_weight")


@dataclass
class Output:
    """`names` are those by which `compile` may refer to it. `prefix` starts the names of its results."""

    value: Value
    names: Sequence[str]
    prefix: str
    is_sparse: bool = False
    target: str | None = None


def _described(saved: Any) -> tuple[str, dict[str, Any]]:
    """The name of a loss's or a metric's class or function, and its settings."""
    if not isinstance(saved, dict):
        return str(saved), {"name": saved}
    config = saved["config"]
    if not isinstance(config, dict):
        return str(config) if saved["class_name"] == "function" else kind_of(saved), {"name": config}
    if saved["class_name"] in ("MeanMetricWrapper", "LossFunctionWrapper"):
        return _described(config["fn"])[0], config
    return kind_of(saved), config


def _kind(name: str, known: Collection[str]) -> str:
    if (kind := _KINDS.get(name.replace("_", "").lower())) is None or kind not in known:
        raise Unsupported("this kind is unknown" if kind is None else "it has no gradient")
    return kind


@contextmanager
def noting(problems: list[str], what: str) -> Iterator[None]:
    try:
        yield
    except Unsupported as error:
        problems.append(f"{what}: {error}")


class Objective:
    """Adds `loss` and the metrics to a translation. `reported` are the entries that a record holds."""

    def __init__(self, translation: Translation, outputs: Sequence[Output], problems: list[str]) -> None:
        assert translation.saved.training
        self._translation, self._outputs, self._problems = translation, outputs, problems
        self._training, self._version = translation.saved.training, translation.saved.version
        self._needed = translation.needed(output.value.text for output in outputs)
        self.reported = ["loss"]
        translation.put("loss", " + ".join([*self._losses(), *self._penalty()]))
        self._metrics()

    def _by_output(self, given: Any, *, is_listed: bool) -> list[Any]:
        if isinstance(given, dict) and "class_name" not in given:
            return [next((given[x] for x in output.names if x in given), None) for output in self._outputs]
        return given if is_listed else [given] * len(self._outputs)

    def _losses(self) -> Iterator[str]:
        losses, weights = (
            self._by_output(given := self._training.get(name), is_listed=isinstance(given, list))
            for name in ("loss", "loss_weights")
        )
        for output, saved, weight in zip(self._outputs, losses, weights, strict=True):
            if saved is None:
                continue
            name, config = _described(saved)
            with noting(self._problems, f"the loss {name!r:.60}"):
                text = self._measured(output, _kind(name, _LOSSES), config, is_loss=True)
                if output.prefix:
                    self.reported.append(text := self._translation.add(f"{output.prefix}loss", text))
                yield text if weight in (None, 1) else f"{spelled(weight)} * {text}"

    def _metrics(self) -> None:
        for given in filter(None, map(self._training.get, ("metrics", "weighted_metrics"))):
            is_listed = isinstance(given, list) and len(given) == len(self._outputs)
            is_listed = is_listed and (self._version.since(3) or all(isinstance(x, list) for x in given))
            for output, metrics in zip(
                self._outputs, self._by_output(given, is_listed=is_listed), strict=True
            ):
                for saved in _listed(metrics) if output.target else ():
                    name, config = _described(saved)
                    label = str(config["name"]).removeprefix(output.prefix)
                    try:
                        text = self._metric(output, _kind(name, _KINDS.values()), config)
                        self.reported.append(self._translation.add(output.prefix + label, text))
                    except Unsupported as error:
                        log.warning("the metric %s is left out: %s", f"{name!r:.60}", error)

    def _metric(self, output: Output, kind: str, config: dict[str, Any]) -> str:
        if kind == "Accuracy" and output.is_sparse:
            kind = "SparseCategoricalAccuracy"
        elif (
            kind == "Accuracy"
            and not self._version.since(2, 3)
            and self._training["loss"] == "binary_crossentropy"
        ):
            kind = "BinaryAccuracy"
        if kind.startswith("Sparse") != output.is_sparse:
            raise Unsupported("it takes other labels than the loss does")
        if kind == "RootMeanSquaredError":
            return f"Sqrt({self._measured(output, 'MeanSquaredError', config)})"
        return "-" * (kind == "CosineSimilarity") + self._measured(output, kind, config)

    def _measured(self, output: Output, kind: str, config: dict[str, Any], *, is_loss: bool = False) -> str:
        settings, value = Settings(config, _HARMLESS), output.value
        for name, usual in _USUAL.items():
            settings.choice(name, usual)
        if is_loss:
            self._add_target(output, is_sparse=kind.startswith("Sparse"))
        # Where a softmax or a sigmoid comes last, Keras takes the cross-entropy from its logits.
        logits = None if self._version.is_classic or not kind.endswith("Crossentropy") else value.logits
        if logits and kind != "CategoricalFocalCrossentropy":
            settings.get("from_logits")
            text = library.written(
                f"keras.{kind}", str(output.target), logits, settings=settings, from_logits=True
            )
        else:
            text = library.written(f"keras.{kind}", str(output.target), value.text, settings=settings)
        is_summed = settings.choice("reduction", *_MEANS, "sum") == "sum"
        ignored = settings.get("ignore_class") if output.is_sparse and is_loss else None
        settings.refuse_unread()
        masks = [value.mask, None if ignored is None else f"{output.target} != {spelled(ignored)}"]
        if kind in _SUMMARIES or kind in ("Dice", "Tversky"):
            return text
        counts_masked = is_loss and not (self._version.is_classic or self._version.since(2, 10))
        if (mask := " and ".join(filter(None, masks))) and not (is_summed or counts_masked):
            return f"keras.MaskedMean({text}, {mask})"
        return f"{'Sum' if is_summed else 'Mean'}({f'SelectV2({mask}, {text}, 0)' if mask else text})"

    def _add_target(self, output: Output, *, is_sparse: bool) -> None:
        translation = self._translation
        feed = translation.names.fresh(f"y_{output.prefix[:-1]}") if output.prefix else "y"
        translation.draft.feeds[feed] = Feed(feed)
        function = "keras.Classes" if is_sparse else "keras.Targets"
        output.is_sparse = is_sparse
        output.target = translation.add(f"{output.prefix}target", f"{function}({feed}, {output.value.text})")

    def _penalty(self) -> list[str]:
        translation, version, terms = self._translation, self._version, []
        for variable, weight, saved in settings_of_weights(translation, self._needed, "regularizer"):
            if weight.trainable or not version.since(3):
                terms += self._regularized(variable, saved, weight.key)
        is_averaged = version.since(3, 14) or not (version.is_classic or version.since(3))
        for entry, layer in translation.activities.items():
            if entry in self._needed:
                found = self._regularized(entry, layer.config["activity_regularizer"], layer.key)
                terms += [f"{term} / Shape({entry})[0]" if is_averaged else term for term in found]
        return [translation.add("penalty", " + ".join(terms))] if terms else []

    def _regularized(self, text: str, saved: dict[str, Any], key: str) -> list[str]:
        saved = version1.as_object(saved)
        if (kind := kind_of(saved)) not in ("L1", "L2", "L1L2"):
            self._problems.append(f"the regularizer {kind!r:.60} of '{key}'")
            return []
        strengths = {name: saved["config"].get(name) for name in ("l1", "l2")}
        return [f"keras.{name.upper()}({text}, {spelled(x)})" for name, x in strengths.items() if x]


def _listed(metrics: Any) -> list[Any]:
    if isinstance(metrics, list):
        return [metric for each in metrics for metric in _listed(each)]
    return [] if metrics is None else [metrics]


def settings_of_weights(
    translation: Translation, needed: Collection[str], kind: str
) -> Iterator[tuple[str, Weight, dict[str, Any]]]:
    """Each weight that has a regularizer or a constraint: an expression for it, itself, and that."""
    entries = {layer: entry for entry, layer in translation.owners.items() if entry in needed}
    for layer, entry in entries.items():
        for name, weight in translation.weights.by_layer[layer].items():
            if saved := layer.config.get(f"{name.rpartition('/')[2].removesuffix('_kernel')}_{kind}"):
                yield f"{entry}.{name.replace('/', '.')}", weight, saved


def add_constraints(translation: Translation, needed: Collection[str], problems: list[str]) -> list[str]:
    """The entries that put weights back within their bounds after an update."""
    added = []
    for variable, weight, saved in settings_of_weights(translation, needed, "constraint"):
        saved = version1.as_object(saved)
        with noting(problems, f"the constraint {(kind := kind_of(saved))!r:.60} of '{weight.key}'"):
            if kind not in ("MaxNorm", "MinMaxNorm", "UnitNorm", "NonNeg"):
                raise Unsupported("it is not one of Keras's own")
            if weight.trainable:
                bounded = library.written(f"keras.{kind}", variable, settings=Settings(saved["config"]))
                added.append(translation.add(f"bound_{weight.key}", f"Assign({variable}, {bounded})"))
    return added
