"""A folder of results that are slow to make and safe to lose, such as parsed tables and kernels.

An entry is one file: its bytes, then their checksum. It appears by a rename and is never edited, so a reader
may keep it mapped whatever other jobs do. Nothing is synced, since a damaged entry is only a miss.
"""

import fcntl
import functools
import io
import mmap
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple, Self

import xxhash

from trainops.base.memory import require_memory
from trainops.errors import InputError

_DEFAULT_GIGABYTES = 20.0
_MOST_ENTRIES = 8192
_CHECKSUM_BYTES = 16
_WRITABLE_BY_OTHERS = 0o022
# Less than this is held in memory, where more is mapped.
_SMALL_BYTES = 1 << 20
# The folder may be one that holds a user's files too, and no other name is ever removed.
_ENTRY = re.compile(r"[0-9a-f]{32}(?P<unfinished>\.[0-9a-f]{8})?\.trainops")


class Usage(NamedTuple):
    entries: int
    bytes: int


def folder() -> Path:
    if named := os.environ.get("TRAINOPS_CACHE"):
        return Path(os.path.expanduser(named))
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or usual), "trainops")


def limit_bytes() -> int:
    stated = os.environ.get("TRAINOPS_CACHE_GB") or _DEFAULT_GIGABYTES
    try:
        return max(0, int(float(stated) * 1e9))
    except (ValueError, OverflowError):
        raise InputError(f"TRAINOPS_CACHE_GB must be a number, not '{stated}'") from None


def key_of(*parts: object) -> str:
    """The key of whatever depends on just these. Their `repr` must say all about them."""
    return xxhash.xxh3_128_hexdigest(repr(parts).encode(errors="surrogatepass"))


def fetch(kind: str, key: str, *, own: bool = False) -> memoryview | None:
    """The bytes that were stored under the key, if they are still there and whole.

    `own` asks that no other user could have written them, which code must.
    """
    path = _path(kind, key)
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            if own and (status.st_uid != os.geteuid() or status.st_mode & _WRITABLE_BY_OTHERS):
                return None
            content = _contents(file)
    except OSError:
        return None
    data, checksum = content[:-_CHECKSUM_BYTES], xxhash.xxh3_128(key.encode())
    checksum.update(data)
    if checksum.digest() != content[-_CHECKSUM_BYTES:]:
        return None
    with suppress(OSError):
        os.utime(path)  # What was used longest ago is removed first.
    return data


def store(kind: str, key: str, data: bytes | memoryview) -> None:
    with Writer(kind, key) as writer:
        writer.write(data)
        writer.finish()


class Writer:
    """Bytes that may outgrow memory. Given a key they become an entry, and without one they are scratch.

    Where the cache cannot take them they go to the folder for temporary files, and failing that to memory.
    """

    def __init__(self, kind: str, key: str | None) -> None:
        self._kind, self._key = kind, key
        self._checksum = xxhash.xxh3_128((key or "").encode())
        self._file: IO[bytes] = io.BytesIO()
        self._size = 0
        self._unfinished: Path | None = None
        self._places = [self._temporary_file, self._cache_file]
        self._has_moved = False

    def write(self, data: bytes | memoryview) -> None:
        if self._key:
            self._checksum.update(data)
        self._append(memoryview(data))

    def finish(self) -> memoryview:
        """All that was written, read-only."""
        size = self._size
        if self._key:
            self._append(memoryview(self._checksum.digest()))
            if not self._has_moved:
                del self._places[0]
                self._move_on()
        data = _contents(self._file)[:size]
        if self._key and self._unfinished and size <= limit_bytes():
            with suppress(OSError):
                self._unfinished.replace(_path(self._kind, self._key))
            # Listing the folder takes longer than writing a small entry, so one in 16 of those does it.
            if size >= _SMALL_BYTES or self._key.startswith("0"):
                _trim(limit_bytes())
        self.close()
        return data

    def _append(self, data: memoryview) -> None:
        if not self._has_moved and self._size + len(data) >= _SMALL_BYTES:
            self._move_on()
        while True:
            if isinstance(self._file, io.BytesIO):
                require_memory(self._size + len(data), f"with no room on disk in {folder()}, the data")
            try:
                _write_all(self._file, data)
            except OSError:
                self._move_on()
            else:
                self._size += len(data)
                return

    def _move_on(self) -> None:
        """Take what has been written to the next place that has room for it."""
        written, self._has_moved = _contents(self._file)[: self._size], True
        while self._places:
            self.close()
            with suppress(OSError):
                self._file = self._places.pop()()
                _write_all(self._file, written)
                return
        self.close()
        self._file = io.BytesIO()
        self._file.write(written)

    def _cache_file(self) -> IO[bytes]:
        path = _path(self._kind, f"{self._key or '0' * 32}.{os.urandom(4).hex()}")
        folder().mkdir(0o700, parents=True, exist_ok=True)
        path.parent.mkdir(0o700, exist_ok=True)
        file = open(path, "xb+", buffering=0, opener=functools.partial(os.open, mode=0o644))  # noqa: SIM115
        self._unfinished = path
        with suppress(OSError):  # The lock tells others that its writer lives.
            fcntl.flock(file, fcntl.LOCK_EX)
        return file

    def _temporary_file(self) -> IO[bytes]:
        import tempfile

        return tempfile.TemporaryFile(buffering=0)

    def close(self) -> None:
        if self._unfinished:
            with suppress(OSError):
                self._unfinished.unlink()
        self._unfinished = None
        with suppress(OSError):
            self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def scratch_file() -> IO[bytes]:
    """A file with no name, on the cache's disk."""
    import tempfile

    folder().mkdir(0o700, parents=True, exist_ok=True)
    return tempfile.TemporaryFile(dir=folder(), buffering=0)


def usage() -> dict[str, Usage]:
    """What the cache holds of each kind."""
    found: dict[str, Usage] = {}
    for path, status in _entries():
        entries, size = found.get(path.parent.name, (0, 0))
        found[path.parent.name] = Usage(entries + 1, size + status.st_size)
    return dict(sorted(found.items()))


def clear() -> None:
    """Remove every entry. Jobs that are running keep those that they have opened."""
    _trim(0)


def _path(kind: str, key: str) -> Path:
    return folder() / kind / f"{key}.trainops"


def _contents(file: IO[bytes]) -> memoryview:
    if isinstance(file, io.BytesIO):
        return memoryview(file.getvalue())
    if (size := os.fstat(file.fileno()).st_size) < _SMALL_BYTES:
        return memoryview(os.pread(file.fileno(), size, 0))
    return memoryview(mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ))


def _write_all(file: IO[bytes], data: memoryview) -> None:
    while len(data):
        data = data[file.write(data) :]


def _entries() -> Iterator[tuple[Path, os.stat_result]]:
    """The finished entries. Those that a killed writer left unfinished are removed on the way."""
    with suppress(OSError):
        for path in folder().glob("*/*.trainops"):
            with suppress(OSError):
                if (match := _ENTRY.fullmatch(path.name)) and match["unfinished"]:
                    with path.open("rb+") as file:
                        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        path.unlink()
                elif match:
                    yield path, path.stat()


def _trim(room: int) -> None:
    newest_first = sorted(_entries(), key=lambda entry: -entry[1].st_mtime_ns)
    for count, (path, status) in enumerate(newest_first):
        room -= status.st_size
        if room <= 0 or count >= _MOST_ENTRIES:
            with suppress(OSError):
                path.unlink()
