"""The largest spec that is read. Past these, a spec is refused before it can exhaust the machine."""

MAX_BYTES = 8 << 20
MAX_DEPTH = 64
"""Nested YAML collections, and separately nested brackets and calls in one expression."""
MAX_VALUES = 500_000
"""YAML values once aliases are expanded. Text counts once more for each `TEXT_PER_VALUE` characters."""
TEXT_PER_VALUE = 32
MAX_NAMES = 50_000
"""Variables, feeds and ops, each."""
MAX_EXPRESSION = 100_000
"""Characters in one expression."""
