"""The text of the spec."""

import math
import shlex
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from trainops.checkpoint import TensorType
from trainops.errors import printable
from trainops.interop.tensorflow.model import Node
from trainops.interop.tensorflow.terms import plain
from trainops.interop.tensorflow.translation import Sections, Translated


def run_command(sections: Sections, spec: Path, save: Path) -> str:
    words = ["trainops", "run-n", str(spec), "--restore", str(save)]
    for name, node in sections.feeds.items():
        if "value" not in node.attrs:
            is_flag = node.dtypes == ["bool"] and not node.attrs["shape"]
            value = "true" if is_flag else "VALUE" if node.attrs["shape"] == [] else "@FILE"
            words += ["--feed", f"{name}={value}"]
    return shlex.join(words)


def spec_text(
    sections: Sections, header: Collection[str], stored: Mapping[str, TensorType], trainable: Collection[str]
) -> str:
    # Shapes are only comments, so that a run without the checkpoint fails instead of starting from zeros.
    variables = [
        f"{_line(name, {'key': node.name} | ({} if node.name in trainable else {'trainable': False}))}"
        f"  # {'constant ' * (node.op == 'Const')}{stored[node.name]}"
        for name, node in sections.variables.items()
    ]
    outputs = [_entry(name, entry) for name, entry in sections.outputs.items()]
    blocks = [
        [f"# {printable(line)}".replace("\n", "\\n").rstrip() for line in header],
        _section("variables", variables),
        _section("feeds", [_line(name, _feed(node)) for name, node in sections.feeds.items()]),
        list(_batch_hint(sections.feeds)),
        _section("ops", [_entry(name, entry) for name, entry in sections.ops.items()]),
        _section("outputs", outputs),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _section(title: str, lines: list[str]) -> list[str]:
    return [f"{title}:", *lines] if lines else []


def _yaml(value: Any, *, flow: bool) -> str:
    return yaml.safe_dump(value, default_flow_style=flow, sort_keys=False, width=math.inf).strip()


def _line(name: str, value: str | dict[str, Any]) -> str:
    # PyYAML would spread a long key over two lines.
    text = _yaml([value], flow=False)[2:] if isinstance(value, str) else _yaml(value, flow=True)
    return f"  {name}: {text}"


def _entry(name: str, entry: Translated) -> str:
    return _line(name, entry._asdict() if entry.when else entry.value)


def _feed(node: Node) -> dict[str, Any]:
    settings: dict[str, Any] = {"dtype": node.dtypes[0]}
    if node.attrs["shape"] is not None:
        settings["shape"] = node.attrs["shape"]
    if "value" in node.attrs:
        settings["value"] = plain(node.attrs["value"])
    return settings


def _batch_hint(feeds: Mapping[str, Node]) -> Iterator[str]:
    """For the feeds whose first axis is free, or else as long as that of the first feed."""
    rows = {name: node.attrs["shape"][0] for name, node in feeds.items() if node.attrs["shape"]}
    size = None if None in rows.values() else next(iter(rows.values()), None)
    unknown = [name for name, x in feeds.items() if x.attrs["shape"] is None and x.dtypes != ["bool"]]
    if names := [name for name in feeds if name in unknown or (name in rows and rows[name] == size)]:
        fixed = f"{size}, drop_remainder: true" if size else "32"
        yield "# Every step sees the whole of each feed. To go through their rows in batches, uncomment this:"
        yield f"# batch: {{feeds: [{', '.join(names)}], size: {fixed}, shuffle: true}}"
