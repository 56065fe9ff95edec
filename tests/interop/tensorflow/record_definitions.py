"""Writes the signatures of TensorFlow's ops to `trainops/interop/tensorflow/op_definitions.pb.xz`.

It needs tensorflow: `python tests/interop/tensorflow/record_definitions.py`.
"""

import lzma
from pathlib import Path

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.framework import op_def_registry

TARGET = Path(__file__).parents[3] / "trainops" / "interop" / "tensorflow" / "op_definitions.pb.xz"

if __name__ == "__main__":
    signatures = op_def_pb2.OpList()
    for name in sorted(dir(tf.raw_ops)):
        if not name.startswith("_") and (definition := op_def_registry.get(name)):
            signatures.op.append(definition)
            for attribute in signatures.op[-1].attr:
                attribute.ClearField("allowed_values")
    TARGET.write_bytes(lzma.compress(signatures.SerializeToString(deterministic=True)))
