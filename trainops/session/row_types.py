"""What a row of each feed of arrays is like. A checkpoint notes it, for use when the data is gone."""

import json
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from trainops.base import dtypes
from trainops.base.dtypes import Array, DType
from trainops.checkpoint import Checkpoint
from trainops.data.loaded import Data
from trainops.spec.model import Spec

NOTE = "rows"


class RowType(NamedTuple):
    """None is a type or a length that is not known."""

    dtype: DType | None
    shape: tuple[int | None, ...]

    def fits(self, rows: Array) -> bool:
        pairs = zip(self.shape, rows.shape[1:], strict=False)
        return rows.ndim == 1 + len(self.shape) and all(wanted in (None, found) for wanted, found in pairs)


def of_data(data: Data) -> dict[str, RowType]:
    """Tables are left out, as their schema says more."""
    return {
        name: RowType(x.dtype, x.data.shape[1:])
        for name, x in data.feeds.items()
        if isinstance(x.data, np.ndarray) and x.data.shape and not (x.feed.plain or x.encoding)
    }


def note(data: Data) -> str | None:
    types = {name: [np.dtype(x.dtype).name, x.shape] for name, x in of_data(data).items()}
    return json.dumps(types, sort_keys=True) if types else None


def row_types(spec: Spec, checkpoint: Checkpoint | None) -> dict[str, RowType]:
    """What the spec states or holds comes before what the checkpoint noted."""
    types = {}
    with suppress(AttributeError, TypeError, ValueError):
        noted = json.loads(checkpoint.notes.get(NOTE, "{}") if checkpoint else "{}")
        types = {name: RowType(dtypes.named(dtype), tuple(shape)) for name, (dtype, shape) in noted.items()}
    for name, feed in spec.feeds.items():
        if shape := feed.shape or (feed.value is not None and feed.value.shape):
            noted_dtype = types[name].dtype if name in types else None
            types[name] = RowType(noted_dtype if feed.dtype is None else feed.dtype, shape[1:])
    return types
