"""One run at a time for a records file."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trainops.errors import InputError


@contextmanager
def claim(path: Path) -> Iterator[None]:
    target = path.resolve()
    lock = target.with_name(f".{target.name[:100]}.lock")
    while True:
        with lock.open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"{path}: another run is writing this file") from None
            except OSError:
                pass
            if os.fstat(file.fileno()).st_nlink:
                try:
                    yield
                finally:
                    with suppress(OSError):
                        lock.unlink()
                return
