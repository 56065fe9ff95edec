"""What a `.keras` or `.h5` file holds beside its weights."""

import itertools
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trainops.checkpoint import Checkpoint
from trainops.checkpoint.archives import refuse_swelling, reporting_damage
from trainops.checkpoint.hdf5_reader import Hdf5Checkpoint
from trainops.checkpoint.keras import WEIGHTS, KerasCheckpoint


class Ref(NamedTuple):
    """An output of a layer's `node`, which counts the times that the layer is called."""

    layer: str
    node: int
    output: int


class Version(NamedTuple):
    """The Keras that saved a model. A step is the one that it would take."""

    number: tuple[int, ...]
    text: str

    @property
    def is_classic(self) -> bool:
        """Whether it is the library of its own that came before TensorFlow's."""
        return self.number < (2, 4) and not self.text.endswith("-tf")

    def since(self, *number: int) -> bool:
        return self.number >= number


@dataclass(frozen=True)
class Saved:
    """`training` is the arguments of `compile`. An archive has folders of weights, and an `.h5` has lists."""

    weights: Hdf5Checkpoint
    version: Version
    model: dict[str, Any]
    training: dict[str, Any] | None
    is_archive: bool
    backend: str = ""

    def listed(self, group: str) -> list[str]:
        """The keys of the weights in a group of an `.h5` file, in Keras's order."""
        if group not in self.weights.file:
            return []
        attributes = self.weights.file[group].attrs
        # A list that is too long for one attribute is spread over several.
        parts = itertools.takewhile(attributes.__contains__, (f"weight_names{i}" for i in itertools.count()))
        names = [name for part in ("weight_names", *parts) for name in attributes.get(part, ())]
        return [f"{group}/{_text(name)}" for name in names]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    with reporting_damage(path, "a Keras model"):
        try:
            yield
        except KeyError as error:
            raise ValueError(f"its configuration lacks {error}") from None
        except AttributeError as error:
            raise ValueError(f"its configuration is malformed: {error}") from None


def saved_in(weights: Checkpoint) -> Saved | None:
    """None if the file holds no Keras model."""
    if not isinstance(weights, Hdf5Checkpoint):
        return None
    path, attributes = weights.path, weights.file.attrs
    with reading(path):
        if isinstance(weights, KerasCheckpoint):
            return _archive(weights, weights.member("config.json"), weights.member("metadata.json"))
        beside = [path.with_name(name) for name in ("config.json", "metadata.json")]
        if (
            is_unzipped := path.name == WEIGHTS and all(map(Path.is_file, beside))
        ) or "model_config" in attributes:
            refuse_swelling(path, path.stat().st_size, sum(x.nbytes for x in weights.entries.values()))
        else:
            return None
        if is_unzipped:
            return _archive(weights, *map(Path.read_bytes, beside))
        training = _parsed(attributes["training_config"]) if "training_config" in attributes else None
        version = _version(attributes.get("keras_version", "1"))
        # Keras 1 does not name its backend, but TensorFlow ends each weight's name with a number.
        is_numbered = any(key.endswith(":0") for key in weights.entries)
        backend = _text(attributes.get("backend", "" if is_numbered or version.since(2) else "theano"))
        return Saved(weights, version, _parsed(attributes["model_config"]), training, False, backend)


def _archive(weights: Hdf5Checkpoint, config: bytes, metadata: bytes) -> Saved:
    model = _parsed(config)
    return Saved(
        weights, _version(_parsed(metadata)["keras_version"]), model, model.get("compile_config"), True
    )


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _version(value: str | bytes) -> Version:
    return Version(tuple(map(int, re.findall(r"\d+", _text(value))[:3])), _text(value))


def _parsed(text: str | bytes) -> Any:
    return json.loads(text, object_hook=_plain)


def _plain(item: dict[str, Any]) -> Any:
    """The values that Keras spells as objects."""
    match item:
        case {"class_name": "__keras_tensor__", "config": {"keras_history": history}}:
            return Ref(*history)
        case {"class_name": "__tuple__" | "TensorShape", "items": items}:
            return items
        case {"class_name": "__tuple__", "config": {"value": items}}:
            return items
        case {"class_name": "__tensor__" | "__numpy__", "config": {"value": value, "dtype": dtype}}:
            return np.array(value, dtype if dtype in ("bool", "int32", "int64") else np.float64)
        case {"class_name": "__ellipsis__"}:
            return ...
        case {"class_name": "__slice__", "config": ends}:
            return ends
        case {"start": start, "stop": stop, "step": step}:
            return slice(start, stop, step)
    return item
