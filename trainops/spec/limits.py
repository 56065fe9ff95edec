"""The largest spec that is read. Past these, a spec is refused before it can exhaust the machine."""

MAX_BYTES = 8 << 20
MAX_DEPTH = 64
"""Nested YAML collections, and separately nested brackets and calls in one expression."""
MAX_VALUES = 300_000
"""YAML values once aliases are expanded. Text counts once more for each `TEXT_PER_VALUE` characters."""
TEXT_PER_VALUE = 8
"""This is what bounds the number of operators and calls in all of a spec's expressions."""
MAX_NAMES = 25_000
"""Variables, feeds and ops, each."""
MAX_EXPRESSION = 100_000
"""Characters in one expression."""
MAX_CALL_DEPTH = 32
"""Functions that call functions, and separately files that include files."""
MAX_EXPANDED = 1_000_000
"""Names, numbers and calls, once every call of a function and every `repeat` is written out."""
MAX_SHARDS = 1024
"""Shards of a batch. Each has its own copy of the step in the plan."""
