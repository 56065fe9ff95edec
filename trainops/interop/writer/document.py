"""The text of a spec."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import yaml

from trainops.errors import printable
from trainops.interop.writer.draft import Draft, Entry, Feed, Function, Variable
from trainops.interop.writer.terms import plain


def spec_text(draft: Draft, header: Iterable[str]) -> str:
    outputs = draft.outputs
    functions = [line for item in draft.define.items() for line in _definition(*item)]
    functions += [line.removeprefix("  ") for source in draft.copied for line in source.splitlines()]
    blocks = [
        [_comment(line) for line in header],
        _entries(draft.settings),
        _section("define", functions),
        _section("variables", _variables(draft.variables)),
        _section("feeds", [_line(name, _feed(feed)) for name, feed in draft.feeds.items()]),
        list(_batch_hint(draft.feeds)),
        _section("ops", _entries(draft.ops)),
        _section("outputs", _entries(outputs)) if isinstance(outputs, dict) else [_line("outputs", outputs)],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _comment(text: str) -> str:
    return f"# {printable(text)}".replace("\n", "\\n").rstrip()


def _section(title: str, lines: list[str]) -> list[str]:
    return [f"{title}:", *(f"  {line}".rstrip() for line in lines)] if lines else []


def _yaml(value: Any) -> str:
    """On one line. Text is dumped as an item, since PyYAML would spread a long key over two lines."""
    is_nested = isinstance(value, dict | list)
    options: dict[str, Any] = {"default_flow_style": is_nested, "sort_keys": False, "width": math.inf}
    return str(yaml.safe_dump(value if is_nested else [value], **options)).strip().removeprefix("- ")


def _line(name: str, value: Any) -> str:
    return f"{name}: {_yaml(value)}"


def _entries(entries: Mapping[str, Entry]) -> list[str]:
    return [_line(name, entry) for name, entry in entries.items()]


def _variables(variables: Mapping[str, Variable]) -> list[str]:
    return [
        _line(name, {"key": key} | ({} if trainable else {"trainable": False}))
        + (f"  {_comment(comment)}" if comment else "")
        for name, (key, trainable, comment) in variables.items()
    ]


def _definition(signature: str, body: str | Function) -> list[str]:
    if isinstance(body, str):
        return [_line(_yaml(signature), body)]
    lines = [
        *([_line("doc", body.doc)] if body.doc else []),
        *_section("variables", _variables(body.variables)),
        *_section("ops", _entries(body.ops)),
        _line("returns", body.returns),
    ]
    return _section(_yaml(signature), lines)


def _feed(feed: Feed) -> dict[str, Any]:
    value = None if feed.value is None else plain(feed.value)
    settings = {"dtype": feed.dtype, "shape": feed.shape, "value": value}
    return {name: setting for name, setting in settings.items() if setting is not None}


def _batch_hint(feeds: Mapping[str, Feed]) -> Iterator[str]:
    """For the feeds whose first axis is free, or else as long as that of the first feed."""
    rows = {name: feed.shape[0] for name, feed in feeds.items() if feed.shape}
    size = None if None in rows.values() else next(iter(rows.values()), None)
    unknown = [name for name, feed in feeds.items() if feed.shape is None and feed.dtype != "bool"]
    if names := [name for name in feeds if name in unknown or (name in rows and rows[name] == size)]:
        fixed = f"{size}, drop_remainder: true" if size else "32"
        yield "# Every step sees the whole of each feed. To go through their rows in batches, uncomment this:"
        yield f"# batch: {{feeds: [{', '.join(names)}], size: {fixed}, shuffle: true}}"
