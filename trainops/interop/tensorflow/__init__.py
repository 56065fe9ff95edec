"""Turning a TensorFlow graph and its checkpoint into a spec and an HDF5 checkpoint.

metagraph, saved_model (read) -> functions, rewrites, optionals, replicas, cuts (reshape the graph)
-> flow (aliases and conditions) -> selection (what is needed, what is refused) -> ordering
-> translation, calls (entries) -> importing (the spec) and variables (the checkpoint).
"""

from trainops.interop.tensorflow.importing import import_tf

__all__ = ["import_tf"]
