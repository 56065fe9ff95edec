"""The results of `infer` in the formats that keep types: NumPy's and Parquet."""

from typing import Any, BinaryIO

import numpy as np

from trainops.base.dtypes import FLOAT32, Array, DType, is_bfloat16, is_half
from trainops.records.model import TEXT
from trainops.records.numbers import real_parts
from trainops.records.rows import Rows, Sliceable

_ROW_GROUP_ELEMENTS = 1 << 20


def write_array(file: BinaryIO, value: Sliceable) -> None:
    array = np.asarray(value[:] if value.shape else value)
    np.save(file, array.astype(_npy_type(array), copy=False), allow_pickle=False)


def write_structured(file: BinaryIO, rows: Rows) -> None:
    """An array of rows with a field for each column. A first pass finds each text's width."""
    dtypes = [_npy_type(np.empty(0, field.dtype)) for field in rows.fields]
    for piece in rows.pieces():
        dtypes = [np.promote_types(dtype, _npy_type(x)) for dtype, x in zip(dtypes, piece, strict=True)]
    row = np.dtype(
        [(field.name, dtype, field.bound) for field, dtype in zip(rows.fields, dtypes, strict=True)]
    )
    table = np.zeros(rows.count, row)
    start = 0
    for piece in rows.pieces():
        for field, column in zip(rows.fields, piece, strict=True):
            table[field.name][start : start + len(column)] = column
        start += len(piece[0])
    np.save(file, table, allow_pickle=False)


def _npy_type(values: Array) -> DType:
    if values.dtype == TEXT:
        return np.dtype(f"U{max([1, *map(len, values.flat)])}")
    return FLOAT32 if is_bfloat16(values.dtype) else values.dtype


def write_parquet(file: BinaryIO, rows: Rows) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    def column(values: Array) -> Any:
        values = real_parts(values.astype(FLOAT32) if is_half(values.dtype) else values)
        cells = pa.array(values.ravel(), pa.string() if values.dtype == TEXT else None)
        for axis in reversed(range(1, values.ndim)):
            ends = np.arange(np.prod(values.shape[:axis]) + 1) * values.shape[axis]
            cells = pa.ListArray.from_arrays(pa.array(ends, pa.int32()), cells)
        return cells

    schema = pa.schema((x.name, column(np.empty((0, *x.bound), x.dtype)).type) for x in rows.fields)
    with parquet.ParquetWriter(file, schema) as writer:
        for piece in rows.pieces(_ROW_GROUP_ELEMENTS):
            writer.write_table(pa.table(list(map(column, piece)), schema=schema))
