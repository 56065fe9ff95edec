"""Where a node stands: a `Site` for messages, and a `Scope` for keys and random draws."""

from typing import Any, NamedTuple


class Site(NamedTuple):
    """Where in a spec a node comes from. Inside a function, `caller` is the site of its call."""

    place: str = ""
    entry: str = ""
    op: str = ""
    backward: bool = False
    caller: "Site | None" = None

    def __str__(self) -> str:
        what = f"'{self.entry}'" if self.entry else ""
        if self.backward:
            what = f"the gradient of {what}"
        if self.op:
            what = f"{what} ({self.op})" if what else self.op
        return ": ".join(part for part in (self.place, what) if part)

    def explain(self, message: str) -> str:
        """The message with this place before it, and the calls that led there after it."""
        lines, caller = [f"{self}: {message}"], self.caller
        while caller:
            lines.append(f"  in {caller.op}, called by '{caller.entry}' at {caller.place}")
            caller = caller.caller
        return "\n".join(lines)


class Scope(NamedTuple):
    """The state that an op declares is stored under `key`, and its random draws follow from it.

    In the body of a loop they also follow from `passes`: the tensors that number each loop's passes.
    """

    key: str = ""
    passes: tuple[Any, ...] = ()
