"""Checks on the paths and counts that commands and their Python forms are given."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

from trainops.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Sequence[PathLike] | None

LAST_STEP = 1 << 62


def as_path(path: PathLike | None, flag: str) -> Path | None:
    """An empty name, which is what an unset shell variable leaves, is neither "none" nor "here"."""
    if path == "":
        raise InputError(f"{flag} is empty")
    return None if path is None else Path(path)


def as_paths(paths: Paths, flag: str) -> list[Path]:
    """What was given for a flag that can be repeated."""
    listed = [paths] if paths is None or isinstance(paths, str | os.PathLike) else paths
    return [path for each in listed if (path := as_path(each, flag))]


def check_count(flag: str, count: int, least: int) -> None:
    if not least <= count <= LAST_STEP:
        raise InputError(f"{flag} must be between {least} and 2**62, not {count}")


def refuse_overwrite(flag: str, path: Path | None, taken: Iterable[tuple[str, Path | None]]) -> None:
    """An output may not land on any of the files that are `taken`, each named by a few words."""
    for what, other in taken:
        if path and other and same_file(path, other):
            raise InputError(f"{flag} {path} would overwrite {what}")


def same_file(a: Path, b: Path) -> bool:
    try:
        return os.path.samefile(a, b)
    except OSError:
        return os.path.realpath(a) == os.path.realpath(b)
