"""A few small arrays as the text of a checkpoint's note."""

import base64
import json
from collections.abc import Mapping

import numpy as np

from trainops.base import dtypes
from trainops.base.dtypes import Array
from trainops.records import TEXT


def as_note(arrays: Mapping[str, Array]) -> str:
    return json.dumps({name: [x.dtype.name, x.shape, _elements(x)] for name, x in arrays.items()})


def from_note(note: str) -> dict[str, Array]:
    return {
        name: _vector(dtype, data).reshape(shape) for name, (dtype, shape, data) in json.loads(note).items()
    }


def _elements(x: Array) -> str | list[str]:
    return list(x.flat) if x.dtype == TEXT else base64.b64encode(x.tobytes()).decode()


def _vector(dtype: str, data: str | list[str]) -> Array:
    if isinstance(data, list):
        return np.array(data, TEXT)
    return np.frombuffer(base64.b64decode(data), dtypes.named(dtype))
