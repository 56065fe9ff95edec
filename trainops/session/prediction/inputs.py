"""Turning what a `Predictor` is called with into the values of feeds."""

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from trainops.base.dtypes import FLOAT64, INT64, Array, DType, exact_integers, is_float, is_inexact
from trainops.compiler.graph.nodes import show
from trainops.data.schema import Encoding, Schema
from trainops.data.sparse import Held, SparseMatrix
from trainops.data.table.frame import PLAIN_CELLS, names_in
from trainops.data.table.memory import Encoders
from trainops.errors import InputError
from trainops.session.row_types import RowType
from trainops.spec.model import Spec

_MOST_LAYOUTS = 256
_ROWS = "the call"


class Given(NamedTuple):
    """The feeds that have a row for each row of the call, and any `others` that it sets."""

    rows: dict[str, Held]
    others: dict[str, Array]
    is_one_row: bool = False

    @property
    def size(self) -> int:
        return len(next(iter(self.rows.values()), ()))


class _Layout(NamedTuple):
    """For calls with certain names: the feeds that come from `columns`, and those that are named."""

    encoders: Encoders | None
    columns: list[Any]
    named: list[str]


class Inputs:
    """`fixed` are feeds that have their value for good."""

    def __init__(
        self,
        spec: Spec,
        needed: Collection[str],
        schema: Schema,
        types: Mapping[str, RowType],
        fixed: Collection[str],
    ) -> None:
        self._spec, self._types = spec, types
        self._feeds = [name for name in spec.feeds if name in needed]
        self._schema = {name: schema[name] for name in self._feeds if name in schema}
        self._by_row = self._feeds_with_rows([name for name in self._feeds if name not in fixed])
        self._layout = functools.lru_cache(_MOST_LAYOUTS)(self._find_layout)
        self._encoders = {name: Encoders({name: x}) for name, x in self._schema.items()}

    def _feeds_with_rows(self, names: list[str]) -> list[str]:
        """Those of the batch. Without one: tables and feeds with no source, or else all but plain numbers."""
        spec = self._spec
        if spec.batch:
            return [name for name in self._feeds if name in spec.batch.feeds]
        feeds = [x for name in names if not (x := spec.feeds[name]).plain and (x.shape or [None])[0] is None]
        feeds = [x for x in feeds if x.shape != ()]
        likely = [x for x in feeds if x.name in self._schema or (x.file is None and x.value is None)]
        return [x.name for x in likely or feeds]

    def example(self, count: int = 1) -> Given | None:
        """Rows of zeros, if it is known what a call will give."""
        rows = {name: row for name in self._by_row if (row := self._zeros(name, count)) is not None}
        unset = [x for name in self._feeds if (x := self._spec.feeds[name]).value is None and x.file is None]
        return Given(rows, {}) if rows and rows.keys() >= {*self._by_row, *(x.name for x in unset)} else None

    def _zeros(self, name: str, count: int) -> Held | None:
        encoding, known = self._schema.get(name), self._types.get(name)
        if encoding and encoding.is_sparse:
            return SparseMatrix(
                np.zeros(count + 1, INT64), np.zeros(0, INT64), np.zeros(0), encoding.size, _ROWS
            )
        if encoding:
            return self._typed(name, np.zeros((count, *_row_shape(encoding))))
        if known and known.dtype is not None and None not in known.shape:
            return np.zeros([count, *(length or 0 for length in known.shape)], known.dtype)
        return None

    def read(self, call: Any) -> Given:
        table = call if type(call) is dict else self._as_table(call)
        layout = self._layout(names_in(table))
        rows: dict[str, Held] = {}
        others, are_single = {}, set()
        if layout.encoders:
            are_single.add(is_single := isinstance(table, Mapping) and _is_one_row(table, layout.columns))
            rows = layout.encoders.row(table) if is_single else self._of_frame(layout.encoders, table)
        for name in layout.named:
            if name in self._by_row:
                rows[name], is_single = self._named(name, table[name])
                are_single.add(is_single)
            else:
                others[name] = self._typed(name, _as_array(name, table[name]))
        if len(are_single) > 1 or len(set(map(len, rows.values()))) > 1:
            counts = ", ".join(f"'{name}' has {len(x)}" for name, x in rows.items())
            raise InputError(f"all feeds must be one row, or all have the same number of rows: {counts}")
        for name, value in rows.items():
            if isinstance(value, np.ndarray):
                rows[name] = self._typed(name, value)
        return Given(rows, others, True in are_single)

    def _of_frame(self, encoders: Encoders, frame: Any) -> dict[str, Held]:
        return encoders.frame(frame) or {
            x: none for x in encoders.encoders if (none := self._zeros(x, 0)) is not None
        }

    def _as_table(self, call: Any) -> Any:
        """Something with names, by which its cells, columns or feeds are found."""
        if isinstance(call, Mapping) or hasattr(call, "columns") or hasattr(call, "column_names"):
            return call
        if hasattr(call, "to_dict") and getattr(call, "ndim", 1) == 1:  # A row of a DataFrame.
            return call.to_dict()
        if isinstance(call, list | tuple) and not call and self._schema:
            return {x.label: [] for encoding in self._schema.values() for x in encoding.columns}
        if isinstance(call, Sequence) and call and all(isinstance(row, Mapping) for row in call):
            return _columns_of(call)
        if len(self._by_row) == 1 and not isinstance(call, str | bytes | None):
            return {self._by_row[0]: call}
        raise InputError(
            f"expected a dict, a list of dicts, a DataFrame or an Arrow table, not {type(call).__name__}"
        )

    def _find_layout(self, keys: tuple[Any, ...]) -> _Layout:
        """A name that could be a column or a feed is the column."""
        if self._by_row and not keys:
            raise InputError(f"the call names no column or feed, and these are needed: {self._by_row}")
        names = {str(key): key for key in keys}
        known_columns = {name for encoding in self._schema.values() for name in encoding.header or ()}
        from_columns, named = {}, []
        for name in self._feeds:
            encoding = self._schema.get(name) if name in self._by_row else None
            if encoding and encoding.columns:
                if name in names and not all(column.label in names for column in encoding.columns):
                    named.append(name)
                else:
                    from_columns[name] = encoding
            elif name in names and (name in self._by_row or name not in known_columns):
                named.append(name)
            elif name in self._by_row:
                raise InputError(f"feed '{name}' is needed, and the call has only {list(names)[:20]}")
        labels = {column.label for encoding in from_columns.values() for column in encoding.columns}
        columns = [key for name, key in names.items() if name in labels] or list(keys)
        return _Layout(Encoders(from_columns) if from_columns else None, columns, named)

    def _named(self, name: str, value: Any) -> tuple[Held, bool]:
        """A feed's rows, and whether it was one row. That of a table has raw numbers, texts, or codes."""
        encoding = self._schema.get(name)
        if encoding and encoding.is_sparse and hasattr(value, "tocsr"):
            return _sparse(value, encoding), value.ndim == 1
        array = _as_array(name, value, may_be_text=encoding is not None)
        is_cells = encoding and (encoding.kind == "numbers" or array.dtype.kind in "OSUT")
        known = self._types.get(name)
        if encoding:
            is_counts = encoding.is_sparse and not is_cells
            known = RowType(None, (encoding.size,) if is_counts else _row_shape(encoding))
        is_single = array.ndim == (len(known.shape) if known else 0)
        array = array[None] if is_single else array
        if known and (encoding or self._spec.feeds[name].shape) and not known.fits(array):
            raise InputError(
                f"a row of feed '{name}' has the shape {show(known.shape)}, so {show(np.shape(value))} "
                "is neither a row nor several"
            )
        if encoding and is_cells:
            return self._encoded(name, array.reshape(len(array), len(encoding.columns))), is_single
        return _sparse(array, encoding) if encoding and encoding.is_sparse else array, is_single

    def _encoded(self, name: str, cells: Array) -> Held:
        encoders, labels = self._encoders[name], [column.label for column in self._schema[name].columns]
        if len(cells) == 1:
            return encoders.row(dict(zip(labels, cells[0].tolist(), strict=True)))[name]
        return self._of_frame(encoders, dict(zip(labels, cells.T, strict=True)))[name]

    def _typed(self, name: str, value: Array) -> Array:
        """In the type that training had, if that holds it, so that one program serves every call."""
        stated, encoding = self._spec.feeds[name].dtype, self._schema.get(name)
        usual: DType | None = stated
        if encoding and (stated is None or is_float(stated)):
            usual = FLOAT64 if encoding.kind == "numbers" else INT64
        elif stated is None:
            usual = self._types[name].dtype if name in self._types else None
        if usual is None:
            usual = self._spec.dtype if is_float(value.dtype) else value.dtype
        if value.dtype == usual:
            return value
        if is_inexact(usual) and value.dtype.kind != "c":
            # Large whole numbers may be indices, which must not be rounded.
            is_large = usual != FLOAT64 and np.abs(value).max(initial=0) > exact_integers(usual)
            return value.astype(FLOAT64 if is_large else usual)
        with np.errstate(all="ignore"):
            converted = value.real.astype(usual) if usual.kind != "c" else value.astype(usual)
        if usual.kind == "c" or not (wrong := converted != value).any():
            return converted
        if stated is None and not encoding:
            return value
        raise InputError(f"feed '{name}' is {usual.name}, which cannot hold {value[wrong][0]}")


def _row_shape(encoding: Encoding) -> tuple[int, ...]:
    return () if encoding.vector else (len(encoding.columns),)


def _is_one_row(table: Mapping[Any, object], columns: Sequence[Any]) -> bool:
    if PLAIN_CELLS.issuperset(map(type, table.values())):
        return True
    are_cells = {key: _is_cell(table[key]) for key in columns}
    if any(are_cells.values()) and not all(are_cells.values()):
        one, many = (next(key for key in columns if are_cells[key] == kind) for kind in (True, False))
        raise InputError(
            f"column '{one}' is one value and '{many}' is several; give one row, or only columns"
        )
    return all(are_cells.values())


def _is_cell(value: object) -> bool:
    return isinstance(value, str | bytes) or getattr(value, "ndim", hasattr(value, "__len__")) == 0


def _columns_of(rows: Sequence[Mapping[Any, object]]) -> dict[Any, list[object]]:
    """A row that lacks a key of another has a missing value there."""
    keys = {key: None for row in rows for key in row}
    return {key: [row.get(key) for row in rows] for key in keys}


def _as_array(name: str, value: Any, *, may_be_text: bool = False) -> Array:
    try:
        array = np.asarray(value)
        if array.dtype == object:  # Such as a column of lists.
            array = np.array(array.tolist())
    except ValueError:
        raise InputError(f"the rows of feed '{name}' differ in length") from None
    if array.dtype.kind in "OSUTMm" and not may_be_text:
        raise InputError(f"feed '{name}' must hold numbers, not {array.dtype}")
    return array


def _sparse(matrix: Any, encoding: Encoding) -> SparseMatrix:
    """Of a dense matrix, or one of SciPy's."""
    if isinstance(matrix, np.ndarray):
        rows, columns = np.nonzero(matrix)
        indptr, values = np.searchsorted(rows, np.arange(len(matrix) + 1)), matrix[rows, columns]
    else:
        matrix = (matrix.reshape(1, -1) if matrix.ndim == 1 else matrix).tocsr(copy=True)
        matrix.sum_duplicates()
        indptr, columns, values = matrix.indptr, matrix.indices, matrix.data
    return SparseMatrix(indptr, columns, values, encoding.size, _ROWS)
