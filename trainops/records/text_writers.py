"""Writers of JSON Lines and CSV. A file is only appended to, so a kill can tear only its last line."""

import math
import mmap
import os
from contextlib import ExitStack, suppress
from pathlib import Path

from trainops.records.lines import LineFormat
from trainops.records.model import Block
from trainops.records.sinks import AppendFile, set_aside, write_stdout, writing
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
    def __init__(self, path: Path, form: LineFormat, resume_after: int | None, claim: ExitStack) -> None:
        self._path, self._form, self._resume_after = path, form, resume_after
        self._claim: ExitStack | None = claim
        self._file: AppendFile | None = None

    def write(self, block: Block) -> None:
        self._begin().append(self._form.lines(block))

    def sync(self) -> None:
        self._begin().sync()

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
                    self._cut(after=math.inf)
            else:
                file.sync()

    def _begin(self) -> AppendFile:
        """Make the file this run's, the first time that there is something to put in it."""
        if self._file is None:
            with writing(self._path):
                if self._path.exists():
                    self._take_over()
                self._file = AppendFile(self._path)
                if not self._path.stat().st_size:
                    self._file.append(self._form.header)
        return self._file

    def _take_over(self) -> None:
        if self._resume_after is None:
            os.truncate(self._path, 0)
        elif self._continues():
            self._cut(after=self._resume_after)
        else:
            set_aside(self._path)

    def _continues(self) -> bool:
        """Whether this run resumes, and the file starts as its own would, as far as the file goes."""
        if self._resume_after is None:
            return False
        start = self._form.header + self._form.opening.encode()
        with self._path.open("rb") as file:
            return start.startswith(file.read(len(start)))

    def _cut(self, *, after: float) -> None:
        """Drop the records after a step, and torn lines."""
        size, header = self._path.stat().st_size, len(self._form.header)
        if size <= header:
            end = size if size == header else 0
        else:
            with (
                self._path.open("rb") as file,
                mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ) as text,
            ):
                end = self._end_of_records(text, header, after)
        if end < size:
            os.truncate(self._path, end)

    def _end_of_records(self, text: mmap.mmap, header: int, last_step: float) -> int:
        """Searches from the end, so the time does not depend on how much is kept."""
        end = text.rfind(b"\n", header) + 1
        while end > header:
            start = max(header, text.rfind(b"\n", header, end - 1) + 1)
            if (step := self._form.step_pattern.match(text, start)) and int(step[1]) <= last_step:
                return end
            end = start
        return header
