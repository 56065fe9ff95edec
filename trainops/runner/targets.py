"""Where a job writes: checked before step 1, and written in the order that loses nothing."""

import json
import os
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainops.checkpoint import Checkpoint
from trainops.errors import InputError, log
from trainops.spec.model import Spec

_UNITS = {"s": 1, "m": 60, "h": 3600}
_LISTED = 20


def refuse_overwrites(spec: Spec, outputs: Mapping[str, Path | None], restore: Path | None) -> None:
    """An output may not land on an input or on another output. Only `--save` may replace `--restore`."""
    feeds = [*spec.feeds.values(), *(spec.validation.feeds.values() if spec.validation else ())]
    taken = [("the spec", spec.path), *((f"the data of feed '{feed.name}'", feed.file) for feed in feeds)]
    for flag, path in outputs.items():
        rivals = taken if flag == "--save" else [*taken, ("the checkpoint to restore", restore)]
        for what, other in rivals:
            if path and other and _same_file(path, other):
                raise InputError(f"{flag} {path} would overwrite {what}")
        taken.append((f"the file of {flag}", path))


def _same_file(a: Path, b: Path) -> bool:
    try:
        return os.path.samefile(a, b)
    except OSError:
        return os.path.realpath(a) == os.path.realpath(b)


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


def report_differences(spec: Spec, checkpoint: Checkpoint) -> None:
    """Say how the spec and overrides differ from those that wrote the checkpoint."""
    try:
        saved = json.loads(checkpoint.notes["spec"])
    except (KeyError, ValueError):
        return
    if lines := list(_differences(saved, spec.settings, "")):
        shown = lines if len(lines) <= _LISTED else [*lines[:_LISTED], f"and {len(lines) - _LISTED} more"]
        log.warning("the spec differs from the one that wrote %s:\n  %s", checkpoint.path, "\n  ".join(shown))


def _differences(old: Any, new: Any, path: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _differences(old.get(key), new.get(key), f"{path}.{key}" if path else key)
        if path == "ops" and [key for key in old if key in new] != [key for key in new if key in old]:
            yield "ops: their order"
    elif old != new:
        yield f"{path}: {_brief(old)} -> {_brief(new)}"


def _brief(value: Any) -> str:
    text = (
        "(not set)"
        if value is None
        else value
        if isinstance(value, str)
        else json.dumps(value).replace('"', "")
    )
    return text if len(text) <= 80 else f"{text[:77]}..."
