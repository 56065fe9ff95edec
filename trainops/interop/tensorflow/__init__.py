"""Turning a TensorFlow 1 graph and its checkpoint into a spec and an HDF5 checkpoint.

metagraph (read) -> functions, rewrites, optionals, replicas, cuts (reshape the graph)
-> flow (aliases and conditions) -> selection (what is needed, what is refused) -> ordering
-> translation, calls (entries) -> document (the spec) and variables (the checkpoint).
"""

from trainops.interop.tensorflow.importing import Imported, import_tf

__all__ = ["Imported", "import_tf"]
