"""Where a node stands: a `Site` for messages, and a `Scope` for keys and random draws."""

from typing import NamedTuple


class Site(NamedTuple):
    """Where in a spec a node comes from."""

    place: str = ""
    entry: str = ""
    op: str = ""
    backward: bool = False

    def __str__(self) -> str:
        what = f"'{self.entry}'" if self.entry else ""
        if self.backward:
            what = f"the gradient of {what}"
        if self.op:
            what = f"{what} ({self.op})" if what else self.op
        return ": ".join(part for part in (self.place, what) if part)


class Scope(NamedTuple):
    """The state that an op declares is stored under `key`, and its random draws follow from it."""

    key: str = ""
