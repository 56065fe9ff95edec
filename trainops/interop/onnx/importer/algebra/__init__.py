"""Expressions of a spec that know their dtype and shape, and that simplify themselves as they are built."""
