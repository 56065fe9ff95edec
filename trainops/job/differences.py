"""Telling a resumed job how its spec differs from the one that wrote the checkpoint."""

import json
from collections.abc import Iterator
from typing import Any

from trainops.checkpoint import Checkpoint
from trainops.errors import log
from trainops.spec.model import Spec

_LISTED = 20
_WIDTH = 80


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
    if value is None:
        return "(not set)"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False).replace('"', "")
    return text if len(text) <= _WIDTH else f"{text[: _WIDTH - 3]}..."
