"""What to tell someone whose spec has one of the usual slips. Each is the end of an error message."""

import re
from collections.abc import Collection

from trainops.errors import did_you_mean
from trainops.spec.catalogue import OPS

QUOTE_IT = "YAML cuts an expression at commas and brackets inside {...} and [...]: put it in quotes"

_OPERATORS = {
    "^": "'**'",
    "&": "'and'",
    "|": "'or'",
    "!": "'not'",
    "~": "'not'",
    "=": "'=='",
}
# Other tools' words for keys, which spelling alone would not find.
_KEYS = {
    "learning_rate": "lr",
    "batch_size": "size",
    "initializer": "init",
    "path": "file",
    "if": "when",
    "dim": "axis",
}


def for_yaml(line: str, *, inline: bool) -> str:
    """For a line that YAML rejects, `inline` if that was within {...} or [...]."""
    value = line.partition(":")[2].strip() or line.strip()
    if "\t" in line[: len(line) - len(line.lstrip())]:
        return "\n  indent with spaces, not tabs"
    if odd := re.search(r"[^\S \t\r\n]|[\u200b-\u200f]", line):
        return f"\n  it holds the invisible character U+{ord(odd[0]):04X}; type an ordinary space instead"
    if line.startswith("```"):
        return "\n  remove the Markdown fences around the spec"
    if inline:
        return f"\n  {QUOTE_IT}"
    if value.startswith(tuple("[{-*@%'\"")):
        return "\n  an expression that starts with a bracket, a quote or an operator must be in quotes"
    if ": " in value:
        return "\n  a value that holds ': ' must be in quotes"
    return "\n  check the indentation, and that each key has a colon and a space after it"


def for_key(key: str, keys: Collection[str]) -> str:
    if ":" in key:
        return "; put a space after the colon"
    meant = _KEYS[key] if _KEYS.get(key) in keys else key
    return did_you_mean(meant, keys) or f" (it takes: {', '.join(keys)})"


def for_operator(word: str) -> str:
    return f"; use {_OPERATORS[word]}" if word in _OPERATORS else ""


def for_op(name: str, others: Collection[str] = ()) -> str:
    """Also knows the ops by their names in Python libraries, such as `tf.math.reduce_mean`."""
    plain = re.sub(r"(?i).*\.(?=.)|\breduce|_", "", name[:100])
    layers = [other for other in others if other.endswith(f".{name}")]
    own = did_you_mean(name, others) if name.startswith("nn.") else ""
    return (
        own
        or did_you_mean("".join(layers[:1]) or plain, [*others, *OPS])
        or "; `trainops ops` lists them all"
    )
