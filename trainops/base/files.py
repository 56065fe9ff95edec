"""Files that are either whole or absent, and clear errors for those that cannot be used."""

import io
import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from trainops.errors import InputError, RunError

HOST = re.sub(r"[^A-Za-z0-9-]", "-", os.uname().nodename)

_TEMPORARY = re.compile(r"\.(?P<stem>.*)\.(?P<host>[A-Za-z0-9-]*)\.(?P<pid>\d{1,9})\.[0-9a-f]{8}\.tmp", re.S)

# Another host's processes cannot be seen, so its temporary file counts as abandoned after this long.
_ABANDONED_SECONDS = 24 * 3600

_PIECE_BYTES = 16 << 20


class DamagedFile(InputError):
    """A file whose bytes are not what its format, or its checksums, promise."""


def require_file(path: Path) -> None:
    """Refuse, with the reason, a path that is not a readable regular file."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise InputError(f"{path}: {'is a directory' if os.path.isdir(path) else 'not a regular file'}")
        os.close(os.open(path, os.O_RDONLY))
    except OSError as error:
        raise InputError(f"{path}: {_cause(error)}") from None


def probe_writable(path: Path) -> None:
    """Refuse now a path that `atomic_write` would fail on later."""
    target = Path(os.path.realpath(path))
    try:
        _permissions_to_keep(path)
        if not target.parent.exists():
            raise OSError(f"the folder {target.parent} does not exist")
        _clear_abandoned(target)
        probe = _temporary_beside(target)
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise InputError(f"cannot write {path}: {_cause(error)}") from None


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A binary file that durably replaces `path` if the block succeeds, and otherwise leaves no trace."""
    target = Path(os.path.realpath(path))
    temporary = _temporary_beside(target)
    try:
        permissions = _permissions_to_keep(path)
        _clear_abandoned(target)
        with io.BufferedRandom(_EagerFile(temporary, "x+")) as file:
            if permissions is not None:
                with suppress(OSError):  # Some file systems have none.
                    os.fchmod(file.fileno(), permissions)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
        sync_folder(target.parent)
    except OSError as error:
        raise RunError(f"cannot write {path}: {_cause(error)}") from None
    finally:
        with suppress(OSError):
            temporary.unlink()


class _EagerFile(io.FileIO):
    """Starts each piece of a large write on its way to the disk, so that the sync has little to wait for."""

    def write(self, data: Any) -> int:
        written = super().write(memoryview(data)[:_PIECE_BYTES])  # The buffer above sends the rest.
        if written == _PIECE_BYTES and hasattr(os, "posix_fadvise"):
            with suppress(OSError):  # Only advice. Linux answers it by starting the write-back.
                os.posix_fadvise(self.fileno(), self.tell() - written, written, os.POSIX_FADV_DONTNEED)
        return written


def sync_folder(folder: Path) -> None:
    """Make the folder's list of names durable, on the file systems that can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def temporary_target(name: str) -> str | None:
    """The name that an `atomic_write` temporary was meant to take, or None for any other file."""
    match = _TEMPORARY.fullmatch(name)
    return match["stem"] if match else None


def _cause(error: OSError) -> str:
    cause = error.strerror or str(error)
    return cause[:1].lower() + cause[1:]


def _permissions_to_keep(path: Path) -> int | None:
    """The permissions of the file that is to be replaced. A rename would replace anything, so check."""
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(mode):
        raise OSError("it is a directory" if stat.S_ISDIR(mode) else "it is not a regular file")
    if not (mode & 0o222 and os.access(path, os.W_OK)):
        raise OSError("it is read-only")
    return stat.S_IMODE(mode)


def _stem(target: Path) -> str:
    """As much of the name as leaves a temporary's name within 255 bytes."""
    return os.fsencode(target.name)[:160].decode(errors="ignore")


def _temporary_beside(target: Path) -> Path:
    return target.parent / f".{_stem(target)}.{HOST}.{os.getpid()}.{os.urandom(4).hex()}.tmp"


def _clear_abandoned(target: Path) -> None:
    """Remove what killed writers of `target` left behind."""
    stem = _stem(target)
    with suppress(OSError):
        for name in os.listdir(target.parent):
            if (match := _TEMPORARY.fullmatch(name)) and match["stem"] == stem:
                import psutil

                leftover = target.parent / name
                killed = match["host"] == HOST and not psutil.pid_exists(int(match["pid"]))
                if killed or time.time() - leftover.stat().st_mtime > _ABANDONED_SECONDS:
                    leftover.unlink()
