"""Comparing what checkpoints hold besides the tensors that can be read."""

from collections.abc import Iterator
from typing import NamedTuple

from trainops.checkpoint import Checkpoint

# These describe a model and are none of its numbers, so a conversion may leave them out.
_DESCRIPTIONS = ("text", "references", "file", "dangling link", "named type", "no data")


class Unread(NamedTuple):
    """A key that is not known to be the same in two files. `differs` is whether it is known not to be."""

    key: str
    finding: str
    may_be_numbers: bool
    differs: bool = False

    @property
    def tolerated(self) -> bool:
        return not (self.may_be_numbers or self.differs)


def compare_unread(a: Checkpoint, b: Checkpoint) -> Iterator[Unread]:
    for key in sorted(a.others.keys() | b.others.keys()):
        kinds = [str(each.entries.get(key) or each.others.get(key, "missing")) for each in (a, b)]
        may_be_numbers = any(kind not in (*_DESCRIPTIONS, "missing") for kind in kinds)
        if "missing" in kinds:
            kind, lacking = (kinds[1], a) if kinds[0] == "missing" else (kinds[0], b)
            yield Unread(key, f"{kind}, missing from {lacking.path}", may_be_numbers)
        elif kinds[0] != kinds[1]:
            yield Unread(key, " against ".join(kinds), may_be_numbers, differs=True)
        elif not _are_alike(a, b) or None in (found := [each.stored_bytes(key) for each in (a, b)]):
            yield Unread(key, f"{kinds[0]}, which cannot be compared", may_be_numbers)
        elif found[0] != found[1]:
            yield Unread(key, f"{kinds[0]}, and the bytes differ", may_be_numbers, differs=True)


def _are_alike(a: Checkpoint, b: Checkpoint) -> bool:
    return isinstance(a, type(b)) or isinstance(b, type(a))
