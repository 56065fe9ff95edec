"""What the registry of ops says about itself: help text, the reference page and an editor schema."""

from trainops.help.pages import describe_ops
from trainops.help.schema import spec_schema

__all__ = ["describe_ops", "spec_schema"]
