"""Writing the results of `infer`. A file is replaced only when the new one is complete."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import closing
from pathlib import Path

from trainops.base.claim import claim_file
from trainops.base.dtypes import Array
from trainops.base.files import atomic_write, probe_writable
from trainops.errors import InputError
from trainops.records.csv_rows import rows_as_csv
from trainops.records.formats import STDOUT, format_of, is_stream, refuse_step
from trainops.records.json_lines import record_as_json, rows_as_json
from trainops.records.rows import Rows, Sliceable
from trainops.records.sinks import AppendFile, write_stdout


def write_inference(
    path: Path | None,
    values: Mapping[str, Array],
    *,
    step: int,
    row_wise: Collection[str],
    copied: Mapping[str, Sliceable] = {},
    format: str | None = None,
) -> None:
    """The first axis of the `row_wise` values, and of the `copied` columns, is the data's rows.

    JSON Lines is one record, unless `format` or the path `-` asks for rows.
    """
    kind, rows = format_of(path, format, results=True), Rows(copied, values, row_wise)
    refuse_step(values)
    if kind == "csv":
        _write_text(path, rows_as_csv(rows))
    elif kind == "jsonl" and (format or path == STDOUT):
        _write_text(path, rows_as_json(rows))
    elif kind == "jsonl":
        if "step" in copied:
            raise InputError("a record has a 'step' of its own; to copy that column, add --format jsonl")
        _write_text(path, record_as_json({**copied, **values}, step))
    else:
        assert path is not None
        probe_writable(path)
        with claim_file(path):
            _write_typed(path, kind, {**copied, **values}, rows)


def _write_text(path: Path | None, pieces: Iterable[bytes]) -> None:
    if path is None or path == STDOUT:
        for piece in pieces:
            write_stdout(piece)
    elif is_stream(path):
        with closing(AppendFile(path)) as stream:
            for piece in pieces:
                stream.append(piece)
    else:
        probe_writable(path)
        with claim_file(path), atomic_write(path) as file:
            file.writelines(pieces)


def _write_typed(path: Path, kind: str, values: Mapping[str, Sliceable], rows: Rows) -> None:
    from trainops.records import hdf5_tables, typed_rows

    if kind == "hdf5":
        hdf5_tables.write_values(path, values)
        return
    with atomic_write(path) as file:
        if kind == "parquet":
            typed_rows.write_parquet(file, rows)
        elif len(values) == 1:
            typed_rows.write_array(file, *values.values())
        else:
            typed_rows.write_structured(file, rows)
