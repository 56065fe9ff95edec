"""Which tensors of the file are which weights of which layer."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from trainops.base.dtypes import Array
from trainops.checkpoint import Checkpoint, TensorType
from trainops.interop.keras import version1
from trainops.interop.keras.model import Layer
from trainops.interop.keras.saved import Saved

_STATISTICS = ("moving_mean", "moving_variance", "mean", "variance", "count")
_PROJECTIONS = ("query", "key", "value", "output")


@dataclass(frozen=True)
class Stored:
    """A tensor as the file has it: `places` joined along their last axis, each seen through `view`."""

    places: Sequence[str]
    view: Callable[[Array], Array] = np.asarray

    def type(self, file: Checkpoint) -> TensorType:
        entries = [file.entries[place] for place in self.places]
        if self.view is np.asarray and not entries[1:]:
            return entries[0]
        shape = self.view(np.broadcast_to(0, entries[0].shape)).shape
        return TensorType((*shape[:-1], shape[-1] * len(entries)), entries[0].dtype)

    def read(self, file: Checkpoint) -> Array:
        parts = [self.view(file.read(place)) for place in self.places]
        return np.concatenate(parts, -1) if parts[1:] else parts[0]

    def part(self, place: str, whole: Array, file: Checkpoint) -> Array:
        """The inverse of `read`, for one of the places."""
        part = np.empty(file.entries[place].shape, whole.dtype)
        pieces = np.split(whole, len(self.places), -1) if whole.shape else [whole]
        self.view(part)[...] = pieces[self.places.index(place)]
        return part


@dataclass(frozen=True, eq=False)
class Weight:
    layer: Layer
    name: str
    trainable: bool
    stored: Stored = Stored(())

    @property
    def key(self) -> str:
        return f"{self.layer.key}/{self.name}"


def names_of(layer: Layer) -> list[str]:
    """The names of a layer's own weights, in Keras's order."""
    config = layer.config
    bias = ["bias"] if config.get("use_bias", True) else []
    affine = [name for name, setting in (("gamma", "scale"), ("beta", "center")) if config.get(setting, True)]
    match re.sub(r"\dD", "", layer.kind):
        case "Dense" | "Conv" | "ConvTranspose":
            return ["kernel", *bias]
        case "EinsumDense":
            return ["kernel", *(bias if config.get("bias_axes") else [])]
        case "DepthwiseConv":
            return ["depthwise_kernel", *bias]
        case "SeparableConv":
            return ["depthwise_kernel", "pointwise_kernel", *bias]
        case "Embedding":
            return ["embeddings"]
        case "LayerScale":
            return ["gamma"]
        case "PReLU":
            return ["alpha"]
        case "BatchNormalization":
            return [*affine, "moving_mean", "moving_variance"]
        case "LayerNormalization" if config.get("rms_scaling"):
            return ["gamma"]
        case "LayerNormalization" | "GroupNormalization":
            return affine
        case "RMSNormalization":
            return ["scale"]
        case "Normalization" if config.get("mean") is None:
            return ["mean", "variance", "count"]
        case "LSTM" | "GRU" | "SimpleRNN" | "ConvLSTM":
            return ["kernel", "recurrent_kernel", *bias]
        case "MultiHeadAttention" | "GroupedQueryAttention":
            return [f"{projection}/{name}" for projection in _PROJECTIONS for name in ("kernel", *bias)]
        case "Attention" | "AdditiveAttention":
            scale = ["scale"] if config.get("use_scale") else []
            return scale + ["concat_score_weight"] * (config.get("score_mode") == "concat")
    return []


class Weights:
    """All of a model's weights, in Keras's order. `misfits` says why a layer has none, where it should.

    `trained` are the places of the trainable ones, in the order in which an optimizer gets them.
    """

    def __init__(self, saved: Saved, model: Layer) -> None:
        self._saved = saved
        self.by_layer: dict[Layer, dict[str, Weight]] = {}
        self.misfits: dict[Layer, str] = {}
        self.trained: list[str] = []
        self._keys = {_tidied(key): key for key in saved.weights.entries}
        if saved.is_archive:
            for layer, folder, trainable in _walk(model, "", model.trainable, set()):
                self._find_in_folder(layer, folder, trainable)
        else:
            for layer in model.parts.values():
                self._find_in_group(layer, model.trainable)
        if not saved.version.since(2):
            self.trained.sort(key=lambda place: place.rpartition("/")[2])

    def __iter__(self) -> Iterator[Weight]:
        return (weight for weights in self.by_layer.values() for weight in weights.values())

    def in_folder(self, folder: str) -> list[str]:
        """The keys of the tensors that an archive numbers under `folder`."""
        found: list[str] = []
        while (key := self._keys.get(f"{folder}/vars/{len(found)}".lstrip("/"))) is not None:
            found.append(key)
        return found

    def _find_in_folder(self, layer: Layer, folder: str, trainable: bool) -> None:
        inner = [f"{name}_dense" for name in _PROJECTIONS] if "query/kernel" in names_of(layer) else ["cell"]
        places = [key for each in (folder, *(f"{folder}/{x}" for x in inner)) for key in self.in_folder(each)]
        self._assign(_own(layer, trainable), places)

    def _find_in_group(self, top: Layer, trainable: bool) -> None:
        """A group lists the trainable weights of all the layers in `top`, and then the others."""
        walk = _walk(top, "", trainable and top.trainable, set())
        weights = [weight for layer, _, trainable in walk for weight in _own(layer, trainable)]
        self._assign(weights, self._saved.listed(f"model_weights/{top.name}"))

    def _assign(self, weights: list[Weight], places: list[str]) -> None:
        wanted = sum(len(self._gates(weight.layer)) for weight in weights)
        if wanted != len(places) or not self._saved.weights.entries.keys() >= set(places):
            held = sum(place in self._saved.weights.entries for place in places)
            misfit = f"the file has {held} weights for it, where {wanted} belong"
            self.misfits |= {weight.layer: misfit for weight in weights}
            return
        rest = iter(places)
        listed: dict[Layer, list[str]] = {}
        for weight in sorted(weights, key=self._is_listed_last):
            own = [next(rest) for _ in self._gates(weight.layer)]
            listed.setdefault(weight.layer, []).extend(own)
            if weight.trainable and weight.layer not in self.by_layer:
                self.trained += own
        for weight in weights:
            layer, names = weight.layer, names_of(weight.layer)
            own = [listed[layer][gate * len(names) + names.index(weight.name)] for gate in self._gates(layer)]
            located = replace(weight, stored=Stored(own, self._view(weight)))
            self.by_layer.setdefault(layer, {}).setdefault(weight.name, located)

    def _is_listed_last(self, weight: Weight) -> bool:
        # Before version 3, a layer that is itself trainable stays first in a frozen model.
        trainable = weight.trainable if self._saved.version.since(3) else weight.layer.trainable
        return not trainable or weight.name in _STATISTICS

    def _gates(self, layer: Layer) -> Sequence[int]:
        return (0,) if self._saved.version.since(2) else version1.GATES.get(layer.kind, (0,))

    def _view(self, weight: Weight) -> Callable[[Array], Array]:
        kind, saved = weight.layer.kind, self._saved
        if "Conv" not in kind or weight.name == "bias":
            return np.asarray
        is_old, is_flipped = not saved.version.since(2), saved.backend == "theano"
        is_reordered = is_old and weight.layer.config.get("data_format") == "channels_first"

        def view(kernel: Array) -> Array:
            kernel = kernel.transpose(*range(2, kernel.ndim), 1, 0) if is_reordered else kernel
            kernel = kernel[:, 0] if is_old and kind == "Conv1D" else kernel
            return np.flip(kernel, tuple(range(kernel.ndim - 2))) if is_flipped else kernel

        return view


def _tidied(key: str) -> str:
    """An archive's key as the newest Keras would write it, on Linux."""
    key = key.replace("\\", "/").replace("_layer_checkpoint_dependencies", "layers")
    return re.sub(r"(^|/)_", r"\1", key)


def _own(layer: Layer, trainable: bool) -> list[Weight]:
    return [Weight(layer, name, trainable and name not in _STATISTICS) for name in names_of(layer)]


def _walk(layer: Layer, folder: str, trainable: bool, seen: set[Layer]) -> Iterator[tuple[Layer, str, bool]]:
    """Each layer once, with its folder in an archive and whether it and all around it are trainable."""
    if layer not in seen:
        seen.add(layer)
        yield layer, folder, trainable
        for name, part in layer.parts.items():
            yield from _walk(part, f"{folder}/{name}", trainable and part.trainable, seen)
