"""Reading a spec: YAML with line numbers, expressions, overrides, and every check that needs no data."""

from trainops.spec.loader import load_spec
from trainops.spec.model import Handle, Spec

__all__ = ["Handle", "Spec", "load_spec"]
