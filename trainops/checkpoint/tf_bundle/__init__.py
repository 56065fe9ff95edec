"""TensorFlow's checkpoint bundles: `PREFIX.index` says where each tensor lies in `PREFIX.data-*`."""

from trainops.checkpoint.tf_bundle.reader import BundleCheckpoint, latest_index

__all__ = ["BundleCheckpoint", "latest_index"]
