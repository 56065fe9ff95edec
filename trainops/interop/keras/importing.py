"""Importing a Keras model, from the arguments to the two files."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

from trainops.base.dtypes import FLOAT32, FLOAT64, Array, is_float
from trainops.checkpoint import TensorType, open_checkpoint
from trainops.checkpoint.contents import Contents
from trainops.checkpoint.keras import WEIGHTS
from trainops.errors import InputError, did_you_mean, log, printable
from trainops.interop.keras import library
from trainops.interop.keras.model import Layer, read_model
from trainops.interop.keras.objective import Objective, Output, add_constraints, noting
from trainops.interop.keras.optimizers import Optimizer
from trainops.interop.keras.saved import Saved, reading, saved_in
from trainops.interop.keras.slots import TRAIN, saved_slots
from trainops.interop.keras.training import Tensors, add_train, optimizer_state
from trainops.interop.keras.translation import Translation, Value
from trainops.interop.keras.walk import Walk
from trainops.interop.keras.weights import Weight, Weights
from trainops.interop.writer.files import Imported, Request, write_import
from trainops.interop.writer.names import Identifiers
from trainops.tracing.restoring import OPTIMIZERS_NOTE

_PREDICTION = "prediction"
_RESERVED = ("keras", "nn", "x", "y", "loss", TRAIN, _PREDICTION)


def import_keras(request: Request) -> Imported:
    path = request.source / WEIGHTS if request.source.is_dir() else request.source
    if request.targets:
        raise InputError("--target is for TensorFlow graphs; choose a Keras model's layers with --fetch")
    with open_checkpoint(path) as file:
        if (saved := saved_in(file)) is None:
            raise InputError(
                f"{path} holds weights but no model. Save the whole model with model.save(), "
                "or write a spec for these weights and give the file to --restore"
            )
        with reading(path):
            made = _Import(saved, request)
        draft = made.translation.draft
        imported = write_import(request, draft, made.contents(), [("the model", path)])
        return replace(imported, variables=imported.variables | {each.key: each.key for each in made.used})


class _Import:
    def __init__(self, saved: Saved, request: Request) -> None:
        self._saved, self._model = saved, (model := read_model(saved))
        if model.graph is None:
            raise InputError(
                f"{saved.weights.path}: the model is a {printable(model.kind)[:60]}, whose layers are "
                "joined by Python code. Import the SavedModel that model.export() writes instead"
            )
        weights = Weights(saved, model)
        self.translation = translation = Translation(saved, weights, names=Identifiers(_RESERVED))
        self._tensors: Tensors = {}
        self._notes: dict[str, str] = {}
        self._choose_float_type()
        walk = Walk(translation, [self._named(name, "--cut") for name in request.cut])
        outputs = self._outputs(walk.model(model))
        fetched = [x for name in request.fetch for x in self._fetched(name, walk, outputs)]
        roots = fetched or [output.value.text for output in outputs]
        translation.draft.outputs = list(dict.fromkeys(roots))
        needed = translation.needed(roots)
        layers = {layer for entry, layer in translation.owners.items() if entry in needed}
        self.used = [each for each in weights if each.layer in layers and each.name != "count"]
        problems = _among(translation.problems, needed)
        untrainable = _among(translation.training_problems, needed)
        if saved.training and saved.training.get("loss") and not fetched:
            roots = [*roots, *self._add_training(outputs, needed, untrainable)]
            self._refuse(problems, untrainable)
        else:
            self._refuse(problems, [])
            for problem in untrainable:
                log.warning("the spec predicts as Keras does, but would train differently: %s", problem)
        self._keep(translation.needed(roots))

    def _choose_float_type(self) -> None:
        entries = self._saved.weights.entries
        types = {entries[each.stored.places[0]].dtype for each in self.translation.weights}
        self._float = FLOAT64 if FLOAT64 in types else FLOAT32
        if self._float == FLOAT64:
            self.translation.draft.settings["dtype"] = "float64"
        if any("float16" in str(layer.config.get("dtype")) for layer in _layers_in(self._model)):
            log.warning("the spec computes in %s, where Keras used half precision", self._float.name)

    def _named(self, name: str, flag: str) -> Layer:
        layers = [layer for layer in _layers_in(self._model) if layer.key]
        keys = {layer.name: layer for layer in reversed(layers)} | {
            layer.key: layer for layer in reversed(layers)
        }
        if name not in keys:
            raise InputError(
                f"{flag} {name}: {self._saved.weights.path} has no such layer{did_you_mean(name, keys)}"
            )
        return keys[name]

    def _fetched(self, name: str, walk: Walk, outputs: Sequence[Output]) -> list[str]:
        if name == _PREDICTION:
            return [output.value.text for output in outputs]
        if not (values := walk.results.get(self._named(name, "--fetch"))):
            raise InputError(f"--fetch {name}: it is an input, or is not part of the model's graph")
        return [value.text for value in values]

    def _outputs(self, values: list[Value]) -> list[Output]:
        translation, graph = self.translation, self._model.graph
        assert graph
        outputs = []
        for i, (ref, value) in enumerate(zip(graph.outputs, values, strict=False)):
            names = [*graph.labels[i : i + 1], ref.layer]
            if not values[1:]:
                entry = translation.put(_PREDICTION, value.text)
            elif (
                translation.owners.get(value.text) is graph.layers[ref.layer]
                or not graph.layers[ref.layer].graph
            ):
                entry = value.text
            else:
                entry = translation.add(ref.layer, value.text)
            outputs.append(Output(replace(value, text=entry), names, f"{entry}_" if values[1:] else ""))
        return outputs

    def _add_training(self, outputs: list[Output], needed: Collection[str], problems: list[str]) -> list[str]:
        """Returns the entries that a step runs."""
        translation, saved = self.translation, self._saved
        objective = Objective(translation, outputs, problems)
        translation.draft.outputs = [*objective.reported, *translation.draft.outputs]
        translation.draft.watched = objective.reported
        trained = [weight for weight in self.used if weight.trainable]
        optimizer = Optimizer(saved, translation.weights)
        with noting(problems, f"the optimizer {optimizer.kind!r:.60}"):
            rule = optimizer.rule()
            slots = saved_slots(saved, translation.weights, optimizer, rule)
            if slots.is_stale and not (problems or translation.problems):
                log.warning(
                    "the optimizer starts afresh: its saved state is not that of the trainable weights"
                )
            if trained:
                self._notes[OPTIMIZERS_NOTE] = json.dumps(
                    add_train(translation, optimizer, rule, slots, needed)
                )
                self._tensors |= optimizer_state(translation, trained, rule, slots, self._float)
        return [*objective.reported, TRAIN, *add_constraints(translation, needed, problems)]

    def _refuse(self, problems: list[str], training_problems: list[str]) -> None:
        if not (found := list(dict.fromkeys([*problems, *training_problems]))):
            return
        lines = [f"{self._saved.weights.path} has what trainops cannot import:", *(f"  {x}" for x in found)]
        if problems:
            lines.append(
                "--cut LAYER makes a layer's output a feed, and --fetch LAYER leaves out all after it."
            )
        if training_problems:
            lines.append(f"--fetch {_PREDICTION} imports the model without its training.")
        raise InputError("\n".join(map(printable, lines)))

    def _keep(self, needed: Collection[str]) -> None:
        draft = self.translation.draft
        for section in (draft.ops, draft.feeds, draft.variables):
            for name in section.keys() - needed:
                del section[name]
        draft.copied = library.definitions(map(str, draft.ops.values()))

    def contents(self) -> Contents:
        file, tensors = self._saved.weights, self._tensors
        for weight in self.used:
            tensors[weight.key] = self._type(weight), partial(weight.stored.read, file)
        for name in self.translation.draft.variables:
            value: Array = self.translation.constants[name]
            dtype = self._float if is_float(value.dtype) else value.dtype
            tensors[name] = TensorType(value.shape, dtype), value.copy
        return Contents(
            {key: each[0] for key, each in tensors.items()}, lambda key: tensors[key][1](), 0, self._notes
        )

    def _type(self, weight: Weight) -> TensorType:
        return weight.stored.type(self._saved.weights)._replace(dtype=self._float)


def _among(problems: dict[str, str], needed: Collection[str]) -> list[str]:
    return [problem for entry, problem in problems.items() if entry in needed]


def _layers_in(layer: Layer) -> Iterator[Layer]:
    pending, seen = [layer], {layer}
    while pending:
        yield (layer := pending.pop(0))
        pending += (parts := [part for part in layer.parts.values() if part not in seen])
        seen.update(parts)
