"""Where the bytes of records go, with errors that name the place."""

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from trainops.base.files import sync_folder
from trainops.errors import RunError, log


class ReaderGone(RunError):
    """The other end of the pipe was closed. The status is that of a process ended by SIGPIPE."""

    exit_status = 141


@contextmanager
def writing(target: Path | str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise ReaderGone(f"the reader of {target} has gone") from None
    except OSError as error:
        raise RunError(f"cannot write {target}: {(error.strerror or str(error)).lower()}") from None


def write_all(file: BinaryIO, data: bytes) -> None:
    """An unbuffered file may take only a part, when a signal arrives or the disk fills."""
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


def write_stdout(data: bytes) -> None:
    if sys.stdout is None:
        raise RunError("cannot write standard output: it is closed")
    with writing("standard output"):
        try:
            sys.stdout.flush()
            write_all(sys.stdout.buffer, data)
            sys.stdout.buffer.flush()
        except OSError as error:
            hung_up = error.errno == errno.EIO and stat.S_ISCHR(os.fstat(sys.stdout.fileno()).st_mode)
            # Python flushes once more at exit, and would report the failure again.
            with suppress(OSError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), sys.stdout.fileno())
            if hung_up:
                raise ReaderGone("the terminal has gone") from None
            raise


class AppendFile:
    """A file that only grows. After one failure it refuses all else, so that it never holds a gap."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.failure: RunError | None = None
        self._name_is_durable = False
        with writing(path):
            self._file = path.open("ab", buffering=0)
        self.descriptor = self._file.fileno()
        self._place, self._size = path.absolute(), os.fstat(self.descriptor).st_size

    def append(self, data: bytes) -> None:
        with self._attempt():
            write_all(self._file, data)
        self._size += len(data)

    def loss(self) -> RunError | None:
        """An error if the name no longer leads to all that was written, and only that."""
        try:
            found, own = os.stat(self._place), os.fstat(self.descriptor)
            if self.failure or (os.path.samestat(found, own) and own.st_size == self._size):
                return None
            what = "replaced or changed"
        except OSError:
            what = "removed"
        return RunError(f"{self.path} was {what} during the run, so records are lost")

    def sync(self) -> None:
        with self._attempt():
            os.fsync(self._file.fileno())
        if not self._name_is_durable:
            sync_folder(self.path.resolve().parent)
            self._name_is_durable = True

    def close(self) -> None:
        with writing(self.path):
            self._file.close()

    @contextmanager
    def _attempt(self) -> Iterator[None]:
        if self.failure:
            raise self.failure
        try:
            with writing(self.path):
                yield
        except RunError as failure:
            self.failure = failure
            raise


def set_aside(path: Path, fault: str = "does not hold records of this run's outputs") -> None:
    """Rename a file that a resumed run cannot add to: `out.csv` becomes `out.1.csv`."""
    target = path.resolve()
    names = (target.with_suffix(f".{number}{target.suffix}") for number in count(1))
    free = next(name for name in names if not os.path.lexists(name))
    with writing(free):
        target.rename(free)
    log.warning("%s %s; it is kept as %s", path, fault, free.name)
