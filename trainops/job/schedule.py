"""How far a job goes, and when it saves on the way."""

import re
import time
from dataclasses import dataclass

from trainops.base.arguments import LAST_STEP, check_count
from trainops.errors import InputError

_UNITS = {"s": 1, "m": 60, "h": 3600}


@dataclass
class Goal:
    """`n` more steps, `epochs` more epochs, or steps `until` a total. With none of them, one step."""

    n: int | None
    epochs: int | None
    until: int | None

    def __post_init__(self) -> None:
        flags = {"-n": self.n, "--epochs": self.epochs, "--until": self.until}
        given = {flag: count for flag, count in flags.items() if count is not None}
        if len(given) > 1:
            raise InputError(f"give only one of {' and '.join(given)}")
        for flag, count in given.items():
            check_count(flag, count, 0)

    def last_step(self, first: int, steps_per_epoch: int) -> int:
        if self.until is not None:
            return self.until
        if self.epochs is not None:
            return min(first + self.epochs * steps_per_epoch, LAST_STEP)
        return min(first + (1 if self.n is None else self.n), LAST_STEP)


@dataclass
class Cadence:
    """When the next save is due: at each multiple of `steps`, or `seconds` after the last."""

    steps: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        self.restart()

    @classmethod
    def parse(cls, text: int | str) -> "Cadence":
        found = re.fullmatch(r"([0-9]{1,18})|([0-9]*\.?[0-9]+) ?([smh])", str(text).strip())
        if not found or not float(found[1] or found[2]):
            raise InputError(
                f"--save-every takes a number of steps, or a time such as 90s, 10m or 2h, not '{text}'"
            )
        return cls(steps=int(found[1])) if found[1] else cls(seconds=float(found[2]) * _UNITS[found[3]])

    def restart(self) -> None:
        self._since = time.monotonic()

    def next_step(self, step: int) -> int | None:
        return self.steps and step - step % self.steps + self.steps

    def is_due(self, step: int) -> bool:
        if self.steps:
            return step % self.steps == 0
        return self.seconds is not None and time.monotonic() - self._since >= self.seconds
