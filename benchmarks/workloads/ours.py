"""Timing trainops through its real runner, with batches drawn and a record written at every step."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any


def stepping(
    spec: Mapping[str, Any], folder: Path, steps: int, restore: Path | None = None
) -> Callable[[], float]:
    """Seconds a step. Loading and compiling are left out, as they are for the peers."""
    import trainops

    loaded = trainops.load_spec(spec)
    return lambda: (
        trainops.train(loaded, n=steps, restore=restore, out=folder / "records.jsonl").seconds / steps
    )
