"""The keys under which state is stored."""

import fnmatch
from collections.abc import Collection, Iterable

from trainops.errors import InputError, did_you_mean

# The start of the keys of everything in a run that is not a variable or a slot.
RUN_STATE = "_trainops/"
ACCUMULATORS = RUN_STATE + "accumulators/"
# The slot that holds a variable's moving average.
AVERAGE = "ema"

# HDF5 has no name that is both a dataset and a group, so `w` beside `w/Adam` is stored at `w/_value`.
VALUE = "_value"


def check_key(key: str) -> None:
    """Refuse a key that would not come back from an HDF5 file as it went in."""
    parts = key.split("/")
    if "" in parts:
        problem = "it is empty, or has a leading, trailing or doubled '/'"
    elif "." in parts:
        problem = "'.' is not a name"
    elif VALUE in parts[1:]:
        problem = f"'/{VALUE}' is reserved"
    elif "\0" in key or key.encode(errors="replace").decode() != key:
        problem = "it holds a NUL or is not valid Unicode"
    else:
        return
    raise InputError(f"{key!r} cannot be a checkpoint key: {problem}")


def matching(keys: Collection[str], globs: Iterable[str]) -> set[str]:
    """The keys that match any of the patterns, each of which must match one. `*` also matches `/`."""
    chosen: set[str] = set()
    for glob in globs:
        if not (matches := [key for key in keys if key == glob or fnmatch.fnmatchcase(key, glob)]):
            raise InputError(f"no key matches '{glob}'{did_you_mean(glob, keys)}")
        chosen.update(matches)
    return chosen
