"""The writer of HDF5 records.

A kill damages an HDF5 file that is open for writing, so records go to a journal, and the HDF5 file is
built from that and renamed into place at the end. While a journal exists, it is the truth.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from trainops.base.dtypes import INT64
from trainops.base.files import atomic_write, probe_writable, sync_folder
from trainops.base.hdf5 import open_hdf5
from trainops.errors import InputError, RunError
from trainops.records.hdf5_layout import ROWS, STEPS, rows_of, tables_of
from trainops.records.hdf5_tables import build_from_journal, read_rows, stored_tables
from trainops.records.journal import JournalReader, Table, encode_header, encode_rows, journal_of
from trainops.records.model import Block, Field
from trainops.records.sinks import AppendFile, set_aside, writing
from trainops.records.writer import Writer


class Hdf5Writer(Writer):
    def __init__(
        self, path: Path, fields: Sequence[Field], resume_after: int | None, claim: ExitStack
    ) -> None:
        self._path, self._fields, self._tables = path, fields, tables_of(fields)
        self._claim: ExitStack | None = claim
        self._journal_path = journal_of(path)
        self._journal: AppendFile | None = None
        self._kept: dict[str, int] = {}  # How many rows of each table in the existing file stay.
        self._foreign = self._overlong = False
        probe_writable(self._journal_path)
        if resume_after is not None:
            if self._journal_path.exists():
                self._publish()
            if path.exists():
                self._survey(resume_after)

    def write(self, block: Block) -> None:
        self._begin().append(encode_rows(self._tables, rows_of(self._fields, block)))

    def sync(self) -> None:
        self._begin().sync()

    def close(self) -> None:
        claim, self._claim = self._claim, None
        if claim is None:
            return
        with claim:
            if self._journal or self._overlong or not (self._path.exists() or self._journal_path.exists()):
                self._begin().close()
                self._publish()

    def _survey(self, last_step: int) -> None:
        try:
            with open_hdf5(self._path) as file:
                self._foreign = stored_tables(file) != set(self._tables)
                for field in () if self._foreign else self._fields:
                    name, steps = field.name, file[STEPS + field.name]
                    count = self._kept[name] = self._kept[STEPS + name] = bisect_right(steps, last_step)
                    self._overlong |= count < len(steps)
                    if field.varies:
                        lengths = read_rows(file, Table(ROWS + name, INT64), count)
                        self._kept |= {ROWS + name: count, name: sum(int(part.sum()) for part in lengths)}
        except InputError:
            self._kept, self._foreign, self._overlong = {}, True, False

    def _begin(self) -> AppendFile:
        """Start the journal, the first time that there is something to put in it."""
        if self._journal is None:
            if self._foreign:
                set_aside(self._path)
                self._foreign = False
            with atomic_write(self._journal_path) as journal:
                journal.write(encode_header(self._tables))
                journal.writelines(self._kept_frames() if self._kept else ())
            self._journal = AppendFile(self._journal_path)
        return self._journal

    def _kept_frames(self) -> Iterator[bytes]:
        with open_hdf5(self._path) as file:
            for table in self._tables:
                for rows in read_rows(file, table, self._kept[table.name]):
                    yield encode_rows(self._tables, {table.name: rows})

    def _publish(self) -> None:
        """Turn the journal into the HDF5 file."""
        with writing(self._journal_path), self._journal_path.open("rb") as journal:
            try:
                build_from_journal(JournalReader(journal), self._path)
            except RunError as error:
                raise RunError(f"{error}; the records so far are in {self._journal_path}") from None
        with writing(self._journal_path):
            self._journal_path.unlink()
        sync_folder(self._journal_path.parent)
