"""New names for keys, with each variable's optimizer state following it."""

from collections.abc import Collection, Mapping

from trainops.base.keys import RUN_STATE
from trainops.errors import InputError, did_you_mean

_ACCUMULATORS = RUN_STATE + "accumulators/"


def renamed_keys(keys: Collection[str], renames: Mapping[str, str]) -> dict[str, str]:
    """Every key's new name. A rename covers a key and all below it; the most specific one wins."""
    known = frozenset(keys)
    optimizers = _optimizers(known)
    used: set[str] = set()

    def rule_for(key: str) -> str:
        while key and key not in renames:
            key = key.rpartition("/")[0]
        return key

    def rename(key: str) -> str:
        used.add(old := rule_for(key))
        if not old or renames[old]:
            return renames.get(old, "") + key.removeprefix(old)
        if key == old:
            raise InputError(f"cannot rename '{old}' to nothing: it is a key, and not only a prefix")
        return key.removeprefix(f"{old}/")

    def follow(key: str) -> str:
        folder = _ACCUMULATORS if key.startswith(_ACCUMULATORS) else ""
        optimizer, variable, part = _as_state(key.removeprefix(folder), known)
        is_state = folder or optimizer in optimizers
        if not is_state or rule_for(key) not in ("", optimizer):
            return rename(key)
        return folder + "/".join(filter(None, (rename(optimizer), rename(variable), part)))

    new_keys = {key: follow(key) for key in keys}
    for old in renames:
        if old not in used or not old:
            raise InputError(f"cannot rename '{old}': no key is or lies under it{did_you_mean(old, keys)}")
    return new_keys


def _as_state(key: str, known: Collection[str]) -> tuple[str, str, str]:
    """Read a key as OPTIMIZER/VARIABLE/PART, with the longest known variable that fits, or with none."""
    optimizer, _, rest = key.partition("/")
    variable = rest.rpartition("/")[0]
    while variable and variable not in known:
        variable = variable.rpartition("/")[0]
    return optimizer, variable, rest.removeprefix(f"{variable}/")


def _optimizers(keys: Collection[str]) -> set[str]:
    """The top groups that hold an update count, or nothing but slots."""
    counted, with_slots, with_others = set(), set(), set()
    for key in keys:
        group, variable, part = _as_state(key, keys)
        if variable and "/" not in part:
            with_slots.add(group)
        elif key == f"{group}/_count":
            counted.add(group)
        else:
            with_others.add(group)
    return counted | (with_slots - with_others)
