"""Reading scalar outputs back from a records file, which may be unfinished."""

import csv
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO, TypeAlias

import numpy as np
import orjson

from trainops.base.dtypes import FLOAT64, INT64, Array
from trainops.base.files import DamagedFile, require_file
from trainops.errors import InputError
from trainops.records.formats import format_of
from trainops.records.hdf5_layout import ROWS, STEPS
from trainops.records.journal import JournalReader, Table, journal_of
from trainops.records.texts import QUOTED, unguarded

Curves: TypeAlias = dict[str, tuple[Array, Array]]
_Point: TypeAlias = tuple[str, int, float]

_NON_FINITE = ("NaN", "Infinity", "-Infinity")
_BOOLEANS = {"true": 1.0, "false": 0.0}


def read_scalars(path: Path | str) -> Curves:
    """Each real scalar output's steps (int64) and values (float64). In CSV, any column of numbers is."""
    path = Path(path)
    if path.suffix == ".journal":
        path = path.with_suffix("")
    kind = format_of(path)
    if kind == "hdf5":
        try:
            with journal_of(path).open("rb") as file:
                return _from_journal(JournalReader(file))
        except FileNotFoundError:
            return _from_hdf5(path)
        except OSError as error:
            raise InputError(f"{journal_of(path)}: {str(error.strerror).lower()}") from None
    require_file(path)
    with path.open("rb") as file:
        return _collect(_csv_points(file) if kind == "csv" else _json_points(file))


def _collect(points: Iterable[_Point]) -> Curves:
    curves = defaultdict[str, tuple["array[int]", "array[float]"]](lambda: (array("q"), array("d")))
    for name, step, value in points:
        steps, values = curves[name]
        steps.append(step)
        values.append(value)
    return {name: (np.asarray(steps), np.asarray(values)) for name, (steps, values) in curves.items()}


def _whole_lines(file: BinaryIO) -> Iterator[bytes]:
    """A last line without its newline is being written, or was torn by a kill."""
    return takewhile(lambda line: line.endswith(b"\n"), file)


def _checked_step(step: object) -> int:
    if type(step) is not int or not 0 <= step < 1 << 63:
        raise ValueError("its step is missing, or is not a count")
    return step


def _json_points(file: BinaryIO) -> Iterator[_Point]:
    for number, line in enumerate(_whole_lines(file), 1):
        try:
            record = orjson.loads(line)
            step = _checked_step(record.pop("step", None) if isinstance(record, dict) else None)
        except ValueError as error:
            raise DamagedFile(f"{file.name}:{number}: not a record: {getattr(error, 'msg', error)}") from None
        for name, value in record.items():
            if isinstance(value, (float, int)) or value in _NON_FINITE:
                yield name, step, float(value)


def _without_texts(line: str) -> str:
    """After a step's number, only texts are in quotes."""
    return QUOTED.sub("", line) if line[0].isdigit() else line


def _csv_points(file: BinaryIO) -> Iterator[_Point]:
    rows = csv.reader(_without_texts(line.decode()) for line in _whole_lines(file))
    try:
        header = next(rows, ["step"])
        if header[:1] != ["step"]:
            raise ValueError("the first column is not 'step'")
        names = list(map(unguarded, header[1:]))
        for row in rows:
            if len(row) != len(header):
                raise ValueError(f"{len(row)} cells, where the header has {len(header)}")
            step = _checked_step(int(row[0]))
            for name, cell in zip(names, row[1:], strict=True):
                if cell:
                    yield name, step, float(_BOOLEANS.get(cell, cell))
    except (ValueError, csv.Error) as error:
        line = rows.line_num + isinstance(error, UnicodeError)
        raise DamagedFile(f"{file.name}:{line}: not a row of records: {error}") from None


def _scalar_tables(tables: Iterable[Table]) -> list[Table]:
    by_name = {table.name: table for table in tables}
    return [
        table
        for name, table in by_name.items()
        if by_name.get(STEPS + name) == Table(STEPS + name, INT64)
        and not (table.row_shape or table.dtype.kind in "cS" or ROWS + name in by_name)
    ]


def _curves(columns: Iterable[tuple[str, Array, Array]]) -> Curves:
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN.
        return {name: (steps, values.astype(FLOAT64)) for name, steps, values in columns if len(steps)}


def _from_journal(journal: JournalReader) -> Curves:
    scalars = _scalar_tables(journal.tables)
    held = {prefix + table.name: bytearray() for table in scalars for prefix in ("", STEPS)}
    for table, _, data in journal:
        if table.name in held:
            held[table.name] += data
    return _curves(
        (table.name, np.frombuffer(held[STEPS + table.name], INT64), table.rows(-1, held[table.name]))
        for table in scalars
    )


def _from_hdf5(path: Path) -> Curves:
    from trainops.base.hdf5 import open_hdf5, read_dataset
    from trainops.records.hdf5_tables import stored_tables

    with open_hdf5(path) as file:
        if (tables := stored_tables(file)) is None:
            raise InputError(f"{path}: not a file of records: it has no '_steps' group of datasets")
        names = sorted(table.name for table in _scalar_tables(tables))
        return _curves((name, read_dataset(file[STEPS + name]), read_dataset(file[name])) for name in names)
