"""A spec that is about to be written. Names are identifiers, and expressions are text."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from trainops.base.dtypes import Array

Entry: TypeAlias = str | dict[str, Any]
"""An expression, or a long form such as `{"op": "Minimize", ...}` or `{"value": ..., "when": ...}`."""


class Variable(NamedTuple):
    """It has no shape, so that a run without the checkpoint fails instead of starting from zeros."""

    key: str
    trainable: bool = True
    comment: str = ""


class Feed(NamedTuple):
    """`origin` is its name in the model, and a length of None is free."""

    origin: str
    dtype: str | None = None
    shape: list[int | None] | None = None
    value: Array | None = None


@dataclass
class Function:
    """The long form of a value of `define`."""

    returns: str | dict[str, str]
    variables: dict[str, Variable] = field(default_factory=dict)
    ops: dict[str, Entry] = field(default_factory=dict)
    doc: str = ""


@dataclass
class Draft:
    """`define` is keyed by signature, and `copied` has more functions, as they are written in another spec.

    `settings` holds other keys of the spec, such as `dtype`. `watched` are the outputs worth printing at
    each step, if not all are.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    define: dict[str, str | Function] = field(default_factory=dict)
    copied: list[str] = field(default_factory=list)
    variables: dict[str, Variable] = field(default_factory=dict)
    feeds: dict[str, Feed] = field(default_factory=dict)
    ops: dict[str, Entry] = field(default_factory=dict)
    outputs: list[str] | dict[str, Entry] = field(default_factory=list)
    watched: list[str] = field(default_factory=list)
