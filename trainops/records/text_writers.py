"""Writers of JSON Lines and CSV. A file is only appended to, so a kill can tear only its last line."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path

from trainops.base.arguments import LAST_STEP
from trainops.base.files import atomic_write
from trainops.errors import RunError
from trainops.records.gaps import Resume, report_gaps
from trainops.records.lines import LineFormat
from trainops.records.model import Block
from trainops.records.sinks import AppendFile, set_aside, write_stdout, writing
from trainops.records.text_survey import kept_lines, survey
from trainops.records.writer import Writer


class StreamWriter(Writer):
    """Records for stdout, a named pipe or a device, where nothing can be kept or taken back."""

    def __init__(self, path: Path | None, form: LineFormat) -> None:
        self._form = form
        self._stream = AppendFile(path) if path else None
        self._send = self._stream.append if self._stream else write_stdout
        self._header = form.header
        self.stream = self._stream.descriptor if self._stream else 1

    def write(self, block: Block) -> None:
        self._send(self._header + self._form.lines(block))
        self._header = b""

    def sync(self) -> None:
        """Each block was flushed as it came."""

    def close(self) -> None:
        if self._stream:
            self._stream.close()


class TextFileWriter(Writer):
    def __init__(self, path: Path, form: LineFormat, resume: Resume | None, claim: ExitStack) -> None:
        self._path, self._form, self._resume = path, form, resume
        self._claim: ExitStack | None = claim
        self._file: AppendFile | None = None

    def write(self, block: Block) -> None:
        self._begin().append(self._form.lines(block))

    def sync(self) -> None:
        self._begin().sync()

    def loss(self) -> RunError | None:
        return self._file.loss() if self._file else None

    def close(self) -> None:
        claim, self._claim = self._claim, None
        if claim is None:
            return
        with claim, writing(self._path):
            if self._file is None and self._path.exists() and not self._continues():
                return  # Someone else's records stay until this run has some.
            file = self._begin()
            claim.callback(file.close)
            if file.failure:
                with suppress(OSError):
                    os.truncate(self._path, survey(self._path, self._form, Resume(LAST_STEP)).size)
            else:
                file.sync()

    def _begin(self) -> AppendFile:
        """Make the file this run's, the first time that there is something to put in it."""
        if self._file is None:
            with writing(self._path):
                self._take_over()
                self._file = AppendFile(self._path)
                if not self._path.stat().st_size:
                    self._file.append(self._form.header)
        return self._file

    def _take_over(self) -> None:
        path, resume = self._path, self._resume
        if resume is None:
            if path.exists():
                os.truncate(path, 0)
        elif path.exists() and self._continues():
            self._keep_sound_records(resume)
        else:
            if path.exists():
                set_aside(path)
            report_gaps(path, resume.everything())

    def _continues(self) -> bool:
        """Whether this run resumes, and the file starts as its own would, as far as the file goes."""
        if self._resume is None:
            return False
        start = self._form.header + self._form.opening.encode()
        with self._path.open("rb") as file:
            return start.startswith(file.read(len(start)))

    def _keep_sound_records(self, resume: Resume) -> None:
        """Drop the records after the checkpoint's step, and lines that are torn or damaged."""
        path, found = self._path, survey(self._path, self._form, resume)
        report_gaps(path, found.gaps)
        if found.scattered:
            with atomic_write(path) as file:
                file.writelines(kept_lines(path, self._form, resume))
        elif found.size < path.stat().st_size:
            os.truncate(path, found.size)
