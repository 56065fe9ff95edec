"""netCDF's packed and missing values, which the CF conventions describe in a dataset's attributes."""

from dataclasses import dataclass

import h5py
import numpy as np

from trainops.base import dtypes
from trainops.base.dtypes import Array, DType
from trainops.base.hdf5 import place_of, read_dataset, with_filters
from trainops.base.memory import checked_empty, require_memory
from trainops.errors import InputError

_SCALING = ("scale_factor", "add_offset")
_MARKS = ("_FillValue", "missing_value")
PACKING_ATTRIBUTES = (*_SCALING, *_MARKS, "_Unsigned")

_BLOCK = 1 << 20


@dataclass(frozen=True)
class Packing:
    """A value of `dtype` is a `stored` one times `scale` plus `offset`, or NaN for one of the `marks`."""

    dtype: DType
    stored: DType
    scale: float
    offset: float
    marks: Array

    def unpack(self, dataset: h5py.Dataset, out: Array | None = None) -> Array:
        raw = read_dataset(dataset)
        if out is None:
            fits = raw.dtype == self.dtype
            out = raw if fits else checked_empty(raw.shape, self.dtype, place_of(dataset))
        for start in range(0, raw.size, _BLOCK):
            block, values = (each.reshape(-1)[start : start + _BLOCK] for each in (raw, out))
            missing, block = np.isin(block, self.marks), block.view(self.stored)
            with np.errstate(all="ignore"):
                is_scaled = (self.scale, self.offset) != (1, 0)
                values[...] = block.astype(np.float64) * self.scale + self.offset if is_scaled else block
            if missing.any():
                values[missing] = np.nan
        return out

    def changes(self, dataset: h5py.Dataset) -> bool:
        """Most variables declare a mark, and many never use it."""
        is_plain = (self.scale, self.offset, self.dtype) == (1, 0, dataset.dtype)
        return not is_plain or _holds_any(dataset, self.marks)


def packing_of(dataset: h5py.Dataset, dtype: DType) -> Packing | None:
    """None if the dataset, of this stored `dtype`, holds its values as they are."""
    if dtype.kind not in "iuf" or not any(name in dataset.attrs for name in PACKING_ATTRIBUTES):
        return None
    is_unsigned = dtype.kind == "i" and str(dataset.attrs.get("_Unsigned")).lower() in ("true", "b'true'")
    stored = np.dtype(f"u{dtype.itemsize}") if is_unsigned else dtype
    scaling = {name: _number(dataset, name) for name in _SCALING if name in dataset.attrs}
    marks = _marks(dataset, dtype, stored)
    if scaling or (dtype.kind != "f" and _holds_any(dataset, marks)):
        floats = (each.dtype if each.dtype.kind == "f" else dtypes.FLOAT64 for each in scaling.values())
        unpacked = np.result_type(stored, dtypes.FLOAT32, *floats)
    elif is_unsigned or (dtype.kind == "f" and marks.size):
        unpacked = stored
    else:
        return None
    scale, offset = float(scaling.get("scale_factor", 1)), float(scaling.get("add_offset", 0))
    return Packing(unpacked, stored, scale, offset, marks)


def _number(dataset: h5py.Dataset, name: str) -> Array:
    value = np.asarray(dataset.attrs[name])
    if value.size != 1 or value.dtype.kind not in "iuf":
        raise InputError(f"{place_of(dataset)} is packed, and its {name} is not one number")
    return value.reshape(())


@np.errstate(all="ignore")
def _marks(dataset: h5py.Dataset, dtype: DType, stored: DType) -> Array:
    """As the dataset would hold them. A float32 variable often states a float64 mark."""
    marks = [np.empty(0, dtype)]
    for given in (np.ravel(dataset.attrs[name]) for name in _MARKS if name in dataset.attrs):
        if given.dtype.kind in "iuf":
            held = given.astype(dtype)
            is_held = (
                ~np.isnan(given) if dtype.kind == "f" else (held == given) | (held.view(stored) == given)
            )
            marks.append(held[is_held])
    return np.concatenate(marks)


def _holds_any(dataset: h5py.Dataset, marks: Array) -> bool:
    if not (marks.size and dataset.size):
        return False
    if not dataset.shape:
        return bool(dataset[()] in marks)
    rows = max(_BLOCK * len(dataset) // dataset.size, dataset.chunks[0] if dataset.chunks else 1)
    require_memory(rows * dataset.nbytes // len(dataset), place_of(dataset))
    starts = range(0, len(dataset), rows)
    return with_filters(
        dataset.id, lambda: any(np.isin(dataset[at : at + rows], marks).any() for at in starts)
    )
