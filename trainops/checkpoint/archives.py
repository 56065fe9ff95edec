"""Opening other people's ZIP archives, which are read in place and never unpacked."""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from trainops.base.files import DamagedFile, require_file
from trainops.base.memory import format_bytes, require_memory
from trainops.errors import InputError, TrainopsError

# Weights hardly compress, so a file that swells both this much and this far holds something else.
_MOST_GROWTH = 100
_HARMLESS_BYTES = 64 << 20

# `zipfile` inflates the other methods without bound, whatever size the member declares.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)

_DAMAGE = (OSError, EOFError, LookupError, RuntimeError, TypeError, ValueError, OverflowError, struct.error)


@contextmanager
def reporting_damage(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except TrainopsError:
        raise
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error) as error:
        raise DamagedFile(f"{path}: damaged, or not {kind}: {str(error)[:300]}") from None


def refuse_swelling(path: Path, stored: int, unpacked: int) -> None:
    if unpacked > max(_HARMLESS_BYTES, _MOST_GROWTH * stored):
        raise InputError(
            f"{path}: {format_bytes(stored)} would unpack to {format_bytes(unpacked)}. "
            f"Over {_MOST_GROWTH} times is refused as a decompression bomb."
        )


@contextmanager
def open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    require_file(path)
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = PureWindowsPath(member.filename)  # It knows both kinds of slash.
            if name.anchor or ".." in name.parts:
                raise InputError(f"{path}: the member {member.filename[:200]!r} leads outside the archive")
            if member.compress_type not in _METHODS:
                raise InputError(f"{path}: {member.filename[:200]!r} is neither stored nor deflated")
        refuse_swelling(path, path.stat().st_size, sum(member.file_size for member in archive.infolist()))
        yield archive


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    size = archive.getinfo(name).file_size
    require_memory(size, f"{archive.filename}: '{name}'")
    with archive.open(name) as stream:
        return stream.read(size + 1)  # With no length, all is inflated before it is cut to the declared size.
