"""Write the checkpoints in recorded/ with TensorFlow.

python -m tests.checkpoint.tf_bundle.record      (needs tensorflow-cpu and pyarrow, and not trainops)
"""

import os
import shutil
import struct
from pathlib import Path

import ml_dtypes
import numpy as np

RECORDED = Path(__file__).parent / "recorded"

DTYPES = [
    *("float16", ml_dtypes.bfloat16, "float32", "float64", "complex64", "complex128", "bool"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
]
PLAIN = {
    **{
        f"typed/{np.dtype(dtype).name}": np.array([[0, 1, 2], [3, 100, 127]]).astype(dtype)
        for dtype in DTYPES
    },
    "global_step": np.array(7, np.int64),
    "empty": np.zeros((0, 3), np.float32),
}
IN_A_SINGLE_FILE = {
    **{key: x for key, x in PLAIN.items() if x.dtype.name not in ("bfloat16", "uint32", "uint64")},
    "negative": np.array([-1, -128], np.int8),
}
# The long one has slice bounds of one, two and three bytes.
PARTITIONED = {
    "rows": (np.arange(15, dtype=np.float32).reshape(5, 3), [2, 1]),
    "columns": (np.arange(12, dtype=np.int64).reshape(2, 6), [1, 3]),
    "long": ((np.arange(8400) % 101).astype(np.int8), [50]),
}
SHARDED = {"first": np.array([1.5, -2.5], np.float32), "second": np.array([[3.25]], np.float64)}
KERNEL = np.array([[0.5, -1.0], [2.0, 4.0]], np.float32)


def record_graph_checkpoints(tf, plain, version, whole, sharded):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        for name, value in plain.items():
            v1.Variable(value, name=name)
        v1.Variable(["cat", "dog"], name="vocabulary")
        for name, (value, parts) in PARTITIONED.items():

            def initial(shape, dtype, partition_info, value=value):
                corner = partition_info.var_offset
                return value[tuple(slice(start, start + n) for start, n in zip(corner, shape, strict=True))]

            v1.get_variable(
                name,
                value.shape,
                tf.as_dtype(value.dtype),
                initial,
                trainable=False,
                partitioner=lambda shape, dtype, parts=parts: parts,
            )
        session.run(v1.global_variables_initializer())
        saver = v1.train.Saver(save_relative_paths=True, write_version=version)
        saver.save(session, f"{whole}/model.ckpt", 7, write_meta_graph=False)

    with tf.Graph().as_default(), v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})) as session:
        for device, (name, value) in enumerate(SHARDED.items()):
            with tf.device(f"/cpu:{device}"):
                v1.Variable(value, name=name)
        session.run(v1.global_variables_initializer())
        saver = v1.train.Saver(sharded=True, save_relative_paths=True, write_version=version)
        saver.save(session, f"{sharded}/model", write_meta_graph=False, write_state=version == 1)


def record_object_checkpoint(tf):
    layer = tf.Module()
    layer.kernel = tf.Variable(KERNEL)
    tf.train.Checkpoint(layer=layer).save("v2/ckpt")


def masked_crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def record_compressed_index(tf):
    """TensorFlow reads an index that is compressed with Snappy, but no longer writes one."""
    import pyarrow
    from google.protobuf.internal.decoder import _DecodeVarint
    from google.protobuf.internal.encoder import _VarintBytes

    def varints(*numbers):
        return b"".join(_VarintBytes(number) for number in numbers)

    def add_block(contents):
        stored = pyarrow.compress(contents, "snappy", asbytes=True) + b"\1"
        handle = varints(len(table), len(stored) - 1)
        table.extend(stored + struct.pack("<I", masked_crc32c(stored)))
        return handle

    shutil.copytree("sharded", "snappy")
    plain, table, restarts = Path("sharded/model.index").read_bytes(), bytearray(), struct.pack("<II", 0, 1)
    data = add_block(plain[: _DecodeVarint(plain[-48:], 0)[0] - 5])
    handles = add_block(restarts) + add_block(varints(0, 1, len(data)) + b"\xff" + data + restarts)
    Path("snappy/model.index").write_bytes(table + handles.ljust(40, b"\0") + plain[-8:])
    assert tf.train.load_variable("snappy/model", "first").tolist() == SHARDED["first"].tolist()


if __name__ == "__main__":
    import tensorflow

    shutil.rmtree(RECORDED, ignore_errors=True)
    for folder in ("v1", "sharded", "v2", "single", "single_sharded"):
        (RECORDED / folder).mkdir(parents=True)
    os.chdir(RECORDED)
    record_graph_checkpoints(tensorflow, PLAIN, 2, "v1", "sharded")
    record_graph_checkpoints(tensorflow, IN_A_SINGLE_FILE, 1, "single", "single_sharded")
    record_compressed_index(tensorflow)
    record_object_checkpoint(tensorflow)
