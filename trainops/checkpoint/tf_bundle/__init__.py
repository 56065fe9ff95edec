"""TensorFlow's checkpoints: bundles of `PREFIX.index` and `PREFIX.data-*`, and the older single files."""

from trainops.checkpoint.tf_bundle.finding import open_latest, open_prefix, open_tensorflow, prefix_of

__all__ = ["open_latest", "open_prefix", "open_tensorflow", "prefix_of"]
