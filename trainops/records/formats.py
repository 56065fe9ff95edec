"""Choosing a format by the file's name, and writing records or an inference in it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Literal

from trainops.base.claim import claim_file
from trainops.base.dtypes import Array
from trainops.base.files import atomic_write, probe_writable
from trainops.errors import InputError, RunError
from trainops.records.csv_rows import CsvRows, inference_csv
from trainops.records.json_lines import JsonLines, inference_json
from trainops.records.model import Field
from trainops.records.sinks import AppendFile, write_stdout
from trainops.records.text_writers import StreamWriter, TextFileWriter
from trainops.records.writer import Writer

Format = Literal["jsonl", "csv", "hdf5"]

_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    ".csv": "csv",
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), "hdf5"),
}


def format_of(path: Path | None) -> Format:
    if path is None:
        return "jsonl"
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"{path}: the name of a records file ends in .jsonl, .csv or .h5")
    return _FORMATS[path.suffix.lower()]


def open_records(path: Path | None, fields: Sequence[Field], *, resume_after: int | None = None) -> Writer:
    """A writer to `path`, or of JSON Lines to stdout.

    An existing file is left alone until the first `write` or `sync`. Then it is replaced, or with
    `resume_after`, continued from its last record at or before that step.
    """
    kind = format_of(path)
    _refuse_step(field.name for field in fields)
    form = None if kind == "hdf5" else CsvRows(fields) if kind == "csv" else JsonLines(fields)
    if form and (path is None or is_stream(path)):
        try:
            return StreamWriter(path, form)
        except RunError as error:
            raise InputError(str(error)) from None
    assert path is not None
    probe_writable(path)
    with ExitStack() as until_opened:
        held = until_opened.enter_context(ExitStack())
        held.enter_context(claim_file(path))
        if form:
            writer: Writer = TextFileWriter(path, form, resume_after, held)
        else:
            from trainops.records.hdf5_writer import Hdf5Writer

            writer = Hdf5Writer(path, fields, resume_after, held)
        until_opened.pop_all()
    return writer


def write_inference(
    path: Path | None, values: Mapping[str, Array], *, step: int, row_wise: Collection[str]
) -> None:
    """Write the one record of `infer`. The first axis of the `row_wise` values is the data's rows."""
    kind = format_of(path)
    _refuse_step(values)
    pieces = inference_csv(values, row_wise) if kind == "csv" else inference_json(values, step)
    if path is None:
        for piece in pieces:
            write_stdout(piece)
    elif kind != "hdf5" and is_stream(path):
        with closing(AppendFile(path)) as stream:
            for piece in pieces:
                stream.append(piece)
    else:
        probe_writable(path)
        with claim_file(path):
            if kind == "hdf5":
                from trainops.records.hdf5_tables import write_values

                write_values(path, values)
            else:
                with atomic_write(path) as file:
                    file.writelines(pieces)


def _refuse_step(names: Iterable[str]) -> None:
    if "step" in names:
        raise InputError("an output cannot be named 'step': every record has its step already")


def is_stream(path: Path) -> bool:
    try:
        return path.is_fifo() or path.is_char_device()
    except OSError:
        return False
