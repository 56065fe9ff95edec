"""Choosing a format by the file's name, and opening records in it."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from trainops.base.claim import claim_file
from trainops.base.files import probe_writable
from trainops.errors import InputError, RunError
from trainops.records.csv_rows import CsvRows
from trainops.records.gaps import Resume
from trainops.records.json_lines import JsonLines
from trainops.records.model import Field
from trainops.records.text_writers import StreamWriter, TextFileWriter
from trainops.records.writer import Writer

Format = Literal["jsonl", "csv", "hdf5", "npy", "parquet"]

STDOUT = Path("-")

_TEXT_FORMATS: dict[str, Format] = {"csv": "csv", "jsonl": "jsonl"}
_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    ".csv": "csv",
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), "hdf5"),
    ".npy": "npy",
    ".parquet": "parquet",
}


def named_format(path: Path) -> Format | None:
    return _FORMATS.get(path.suffix.lower())


def format_of(path: Path | None, stated: str | None = None, *, results: bool = False) -> Format:
    """The format of records, or of the `results` of infer, which are whole when they are written."""
    named = named_format(path) if path else None
    if stated is not None:
        if stated not in _TEXT_FORMATS:
            raise InputError(f"--format is csv or jsonl, not '{stated}'")
        if named not in (None, stated):
            raise InputError(f"--format {stated} does not suit the name {path}")
        return _TEXT_FORMATS[stated]
    if path in (None, STDOUT):
        return "jsonl"
    if named in ("npy", "parquet") and not results:
        raise InputError(f"{path}: only infer writes this format; a records file ends in .jsonl, .csv or .h5")
    if named is None:
        more = ", and one of results may end in .npy or .parquet" * results
        raise InputError(f"{path}: the name of a records file ends in .jsonl, .csv or .h5{more}")
    return named


def open_records(
    path: Path | None,
    fields: Sequence[Field],
    *,
    resume_after: int | None = None,
    every: int | None = None,
    began: int | None = None,
    format: str | None = None,
) -> Writer:
    """A writer to `path`, or to stdout.

    An existing file is left alone until the first `write` or `sync`. Then it is replaced, or with
    `resume_after`, continued from its last record at or before that step. A warning names the
    steps that are damaged, and those among the multiples of `every` since `began` that are missing.
    """
    kind = format_of(path, format)
    path = None if path == STDOUT else path
    refuse_step(field.name for field in fields)
    form = None if kind == "hdf5" else CsvRows(fields) if kind == "csv" else JsonLines(fields)
    if form and (path is None or is_stream(path)):
        try:
            return StreamWriter(path, form)
        except RunError as error:
            raise InputError(str(error)) from None
    assert path is not None
    probe_writable(path)
    resume = None if resume_after is None else Resume(resume_after, every, began)
    with ExitStack() as until_opened:
        held = until_opened.enter_context(ExitStack())
        held.enter_context(claim_file(path))
        if form:
            writer: Writer = TextFileWriter(path, form, resume, held)
        else:
            from trainops.records.hdf5_writer import Hdf5Writer

            writer = Hdf5Writer(path, fields, resume, held)
        until_opened.pop_all()
    return writer


def refuse_step(names: Iterable[str]) -> None:
    if "step" in names:
        raise InputError("an output cannot be named 'step': every record has its step already")


def is_stream(path: Path) -> bool:
    try:
        return path.is_fifo() or path.is_char_device()
    except OSError:
        return False
