"""How far a job goes, and when it saves on the way."""

import re
import time
from dataclasses import dataclass

from trainops.base.arguments import LAST_STEP, check_count
from trainops.errors import InputError
from trainops.session.order import Order
from trainops.spec.model import Spec

_UNITS = {"s": 1, "m": 60, "h": 3600}


@dataclass
class Goal:
    """`n` more steps, `epochs` more epochs, or a total of either. With none of them, one step."""

    n: int | None
    epochs: int | None
    until: int | None
    until_epoch: int | None

    def __post_init__(self) -> None:
        flags = {
            "-n": self.n,
            "--epochs": self.epochs,
            "--until": self.until,
            "--until-epoch": self.until_epoch,
        }
        given = {flag: count for flag, count in flags.items() if count is not None}
        if len(given) > 1:
            raise InputError(f"give only one of {' and '.join(given)}")
        for flag, count in given.items():
            check_count(flag, count, 0)

    @property
    def is_total(self) -> bool:
        return self.until is not None or self.until_epoch is not None

    def check(self, spec: Spec) -> None:
        for flag, count in (("--epochs", self.epochs), ("--until-epoch", self.until_epoch)):
            if count is not None and spec.batch is None:
                raise InputError(f"{flag} needs a 'batch' in {spec.label}")

    def last_step(self, first: int, order: Order | None) -> int:
        """Epochs are counted from where the batches of this data began."""
        began, per_epoch = (order.began, order.per_epoch) if order else (0, 0)
        if self.until is not None:
            return self.until
        if self.until_epoch is not None:
            return min(began + self.until_epoch * per_epoch, LAST_STEP)
        if self.epochs is not None:
            return min(first + self.epochs * per_epoch, LAST_STEP)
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
