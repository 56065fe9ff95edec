"""The writer of HDF5 records.

A kill damages an HDF5 file that is open for writing, so records go to a journal, and the HDF5 file is
built from that and renamed into place at the end. While a journal exists, it is the truth.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from trainops.base.dtypes import Array
from trainops.base.files import DamagedFile, atomic_write, probe_writable, sync_folder
from trainops.base.hdf5 import open_hdf5
from trainops.errors import InputError, RunError
from trainops.records.gaps import Resume, report_gaps
from trainops.records.hdf5_layout import rows_of, tables_of
from trainops.records.hdf5_survey import survey
from trainops.records.hdf5_tables import build_from_journal, read_rows, stored_tables
from trainops.records.journal import JournalReader, encode_header, encode_rows, journal_of
from trainops.records.model import Block, Field
from trainops.records.sinks import AppendFile, set_aside, writing
from trainops.records.writer import Writer


class Hdf5Writer(Writer):
    def __init__(self, path: Path, fields: Sequence[Field], resume: Resume | None, claim: ExitStack) -> None:
        self._path, self._fields, self._tables = path, fields, tables_of(fields)
        self._claim: ExitStack | None = claim
        self._journal_path = journal_of(path)
        self._journal: AppendFile | None = None
        self._kept: dict[str, Array] = {}  # Which rows of each table in the existing file stay.
        self._foreign = self._damaged = False
        probe_writable(self._journal_path)
        if resume:
            if self._journal_path.exists():
                try:
                    self._publish()
                except DamagedFile:
                    set_aside(self._journal_path, "is damaged")
            self._survey(resume)

    def write(self, block: Block) -> None:
        self._begin().append(encode_rows(self._tables, rows_of(self._fields, block)))

    def sync(self) -> None:
        self._begin().sync()

    def loss(self) -> RunError | None:
        return self._journal.loss() if self._journal else None

    def close(self) -> None:
        claim, self._claim = self._claim, None
        if claim is None:
            return
        with claim:
            is_stale = not all(rows.all() for rows in self._kept.values())
            if self._journal and self.loss():
                self._journal.close()
            elif self._journal or is_stale or not (self._path.exists() or self._journal_path.exists()):
                self._begin().close()
                self._publish()

    def _survey(self, resume: Resume) -> None:
        gaps, self._foreign = resume.everything(), self._path.exists()
        with suppress(InputError), open_hdf5(self._path) as file:
            if stored_tables(file) == set(self._tables):
                self._kept, gaps, self._damaged = survey(file, self._fields, resume)
                self._foreign = False
        report_gaps(self._path, gaps)

    def _begin(self) -> AppendFile:
        """Start the journal, the first time that there is something to put in it."""
        if self._journal is None:
            if self._foreign:
                set_aside(self._path, "is damaged, or does not hold records of this run's outputs")
                self._foreign = False
            with atomic_write(self._journal_path) as journal:
                journal.write(encode_header(self._tables))
                journal.writelines(self._kept_frames() if self._kept else ())
            if self._damaged:  # Some sound values went with the others under their checksum.
                set_aside(self._path, "is damaged")
            self._journal = AppendFile(self._journal_path)
        return self._journal

    def _kept_frames(self) -> Iterator[bytes]:
        with open_hdf5(self._path) as file:
            for table in self._tables:
                stays, start = self._kept[table.name], 0
                for rows in read_rows(file, table, len(stays)):
                    yield encode_rows(self._tables, {table.name: rows[stays[start : start + len(rows)]]})
                    start += len(rows)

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
