"""Choosing one array in a file that holds several."""

from collections.abc import Sequence
from pathlib import Path

from trainops.data.messages import listed, quoted
from trainops.errors import InputError, did_you_mean, printable


def choose_key(path: Path, key: str | None, keys: Sequence[str]) -> str:
    if not keys:
        raise InputError(f"{path}: it holds no arrays")
    if key is None:
        if len(keys) > 1:
            raise InputError(f"{path}: set `key` to one of its {len(keys)} arrays: {listed(keys)}")
        return keys[0]
    if key not in keys:
        raise InputError(
            f"{path}: no key {quoted(key)}{printable(did_you_mean(key, keys))}\nIts keys are {listed(keys)}."
        )
    return key
