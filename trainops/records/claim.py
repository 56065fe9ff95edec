"""One run at a time for a records file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from zlib import crc32

from trainops.errors import InputError


@contextmanager
def claim(path: Path) -> Iterator[None]:
    """Claim a hidden folder beside `path`, as a checkpoint directory is claimed: without file locks."""
    from trainops.checkpoint.claim import Claim

    target = path.resolve()
    folder = target.with_name(f".{target.name[:48]}.{crc32(os.fsencode(target.name)):08x}.claim")
    held = None
    try:
        while held is None:
            folder.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):  # A run that was leaving removed the folder.
                held = Claim(folder)
    except InputError:
        raise InputError(f"{path}: another run is writing this file") from None
    except OSError as error:
        raise InputError(f"cannot write {folder}: {str(error.strerror).lower()}") from None
    try:
        yield
    finally:
        held.release()
        with suppress(OSError):
            folder.rmdir()
