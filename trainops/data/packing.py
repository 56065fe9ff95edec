"""Compressed files, known by their first bytes."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from trainops.data.messages import listed
from trainops.errors import InputError, printable

MAGIC_BYTES = 10
_MAGIC = re.compile(
    rb"(?P<gz>\x1f\x8b)|(?P<bz2>BZh[1-9](1AY&SY|\x17rE8P\x90))|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<zst>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)|(?P<zip>PK\x03\x04)"
)


@contextmanager
def unpacked(file: Any, start: bytes, path: Path) -> Iterator[Any]:
    """The bytes that a binary file stands for, given those that it starts with."""
    if not (magic := _MAGIC.match(start)):
        yield file
        return
    import lzma
    import zipfile

    try:
        with _unpacker(file, magic.lastgroup, path) as stream:
            yield stream
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: damaged or cut short ({printable(str(error))})") from None


def _unpacker(file: Any, packing: str | None, path: Path) -> Any:
    import bz2
    import gzip
    import lzma

    match packing:
        case "gz":
            return gzip.open(file)
        case "bz2":
            return bz2.open(file)
        case "xz":
            return lzma.open(file)
        case "zst":
            import pyarrow as pa

            return pa.CompressedInputStream(file, "zstd")
        case _:
            return _only_member(file, path)


def _only_member(file: Any, path: Path) -> Any:
    import zipfile

    try:
        archive = zipfile.ZipFile(file)
        # The Finder adds a shadow of each file that it compresses.
        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", name)]
        if "[Content_Types].xml" in names or "mimetype" in names:
            raise InputError(f"{path}: this is a spreadsheet's own format; save the sheet as CSV")
        if len(names) != 1:
            raise InputError(
                f"{path}: a zip must hold one file, and this has {len(names)}: {listed(names, 6)}"
            )
        return archive.open(names[0])
    except (RuntimeError, UnicodeError) as error:
        raise InputError(f"{path}: cannot be unpacked ({printable(str(error))})") from None
