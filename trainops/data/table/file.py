"""A table's file, which can be read any number of times, even if it is a pipe."""

import codecs
import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from trainops.base import cache
from trainops.data.packing import MAGIC_BYTES, unpacked
from trainops.errors import InputError
from trainops.spec.source import STDIN

Pipes: TypeAlias = dict[Path, memoryview]
"""What each pipe gave, for those who read it later."""

_LONGEST_LINE = 1 << 28


class Lines(NamedTuple):
    """Whole lines of UTF-8, none with a NUL and each ending in a bare newline. `first` is counted from 1."""

    first: int
    data: bytes

    def texts(self) -> list[str]:
        return self.data.decode().split("\n")[:-1]


class TableFile:
    """`stamp` changes whenever the contents do. It is None where that cannot be promised."""

    def __init__(self, path: Path, pipes: Pipes) -> None:
        self.path = Path("stdin") if path == STDIN else path
        self.position = 0
        # Whether its first text beyond ASCII, read in another encoding, would have made sense in UTF-8.
        self.looks_like_utf8: bool | None = None
        self._first_stamp: tuple[int, ...] | None
        with self._reporting():
            status = None if path == STDIN or path in pipes else path.stat()
            if status and stat.S_ISREG(status.st_mode):
                self._piped, self.size, self._first_stamp = None, status.st_size, _stamp(status)
            else:
                self._piped = pipes[path] = pipes[path] if path in pipes else _drain(path)
                self.size, self._first_stamp = len(self._piped), None
        self.stamp = self._first_stamp if status and _is_settled(status) else None

    def identity(self, *reading: object) -> object:
        """What tells a reading of it from any other, if anything does. Warnings hold its name."""
        return self.stamp and (str(self.path), self.stamp, reading)

    @contextmanager
    def open(self) -> Iterator[Any]:
        """Its bytes as they lie, compressed or not."""
        with self._reporting():
            if self._piped is None:
                with self.path.open("rb") as file:
                    yield file
            else:
                import pyarrow as pa

                yield pa.BufferReader(self._piped)

    def start(self) -> bytes:
        with self.open() as file:
            return bytes(file.read(MAGIC_BYTES))

    def lines(self, encoding: str | None, size: int) -> Iterator[Lines]:
        """Its text, about `size` bytes at a time."""
        line, rest = 1, b""
        try:
            for chunk in self._as_utf8(encoding, size):
                # A carriage return at the very end may be half of a line's ending.
                if cut := (chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1):
                    whole, rest = self._checked(line, b"".join((rest, memoryview(chunk)[:cut]))), chunk[cut:]
                    yield whole
                    line += int(np.count_nonzero(np.frombuffer(whole.data, np.uint8) == ord("\n")))
                elif len(rest := rest + chunk) > _LONGEST_LINE or b"\0" in chunk:
                    self._checked(line, rest[-len(chunk) :].decode(errors="ignore").encode())
                    raise InputError(f"{self.path}:{line}: a line may have {_LONGEST_LINE:,} bytes at most")
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object[: error.start].decode(error.encoding, "ignore").count("\n")
            raise InputError(f"{self.path}:{line}: not {encoding} text; set `encoding` to its own") from None
        if rest:
            yield self._checked(line, rest + b"\n")
        self.refuse_changes()

    def share_read(self) -> float:
        return self.position / max(1, self.size)

    def refuse_changes(self) -> None:
        with self._reporting():
            if self._first_stamp and _stamp(self.path.stat()) != self._first_stamp:
                raise InputError(f"{self.path}: it changed while it was being read")

    def _as_utf8(self, encoding: str | None, size: int) -> Iterator[bytes]:
        is_utf8 = codecs.lookup(encoding or "utf-8").name in ("utf-8", "utf-8-sig")
        decoder = None if is_utf8 else codecs.getincrementaldecoder(encoding or "")()
        with self.open() as file, unpacked(file, self.start(), self.path) as stream:
            while chunk := stream.read(size):
                self.position = file.tell()
                if decoder and self.looks_like_utf8 is None and not chunk.isascii():
                    self.looks_like_utf8 = _is_utf8(chunk)
                yield decoder.decode(chunk).encode() if decoder else chunk
        if decoder:
            yield decoder.decode(b"", final=True).encode()

    def _checked(self, line: int, data: bytes) -> Lines:
        if line == 1:
            data = data.removeprefix(codecs.BOM_UTF8)
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        try:
            data.isascii() or data.decode()
        except UnicodeDecodeError as error:
            line += data.count(b"\n", 0, error.start)
            raise InputError(
                f"{self.path}:{line}: not UTF-8 text; set `encoding` to the file's own, "
                "such as latin-1, cp1252 or utf-16"
            ) from None
        if (nul := data.find(b"\0")) >= 0:
            line += data.count(b"\n", 0, nul)
            raise InputError(
                f"{self.path}:{line}: a NUL byte, so the file is damaged or needs `encoding: utf-16`"
            )
        return Lines(line, data)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror or error}") from None


def _is_utf8(start: bytes) -> bool:
    try:
        return b"\0" not in start and not codecs.getincrementaldecoder("utf-8")().decode(start).isascii()
    except UnicodeDecodeError:
        return False


def _drain(path: Path) -> memoryview:
    if path == STDIN and sys.stdin is None:
        raise InputError("stdin is closed")
    with (
        nullcontext(sys.stdin.buffer) if path == STDIN else path.open("rb") as pipe,
        cache.Writer("tables", None) as writer,
    ):
        while chunk := pipe.read(1 << 20):
            writer.write(chunk)
        return writer.finish()


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    """The time of the last change is one that no program can set back."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_settled(status: os.stat_result) -> bool:
    """Whether the file system's clock has ticked since the last change, so that another would show."""
    tick = 2 * 10**9 if status.st_ctime_ns % 10**7 == 0 else 2 * 10**7
    return time.time_ns() - status.st_ctime_ns > tick
