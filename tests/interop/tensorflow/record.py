"""Builds the graphs of `models.py`, trains them, and records each in `recorded/NAME.zip`.

It needs tensorflow and tf-keras, which the tests do not:
`python tests/interop/tensorflow/record.py [NAME ...]`.
"""

import io
import json
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from models import MODELS, ROWS, STEPS

RECORDED = Path(__file__).parent / "recorded"


def run_step(session, case, step):
    feeds = {x: values[step * ROWS : (step + 1) * ROWS] for x, values in case.batched.items()}
    feeds |= case.fixed | case.cut
    if not (refill := tf.get_collection("refill")):
        return session.run([case.targets, case.fetch], feeds)[1]
    # Each step is one of two workers. After the second, the chief updates and both take a token.
    pushes = [op for op in session.graph.get_operations() if op.type.endswith("AccumulatorApplyGradient")]
    fetched = session.run([pushes, case.fetch], feeds)[1]
    if step % 2:
        session.run(refill)
        local_step, global_step = tf.local_variables()[0], tf.train.get_global_step()
        session.run(local_step.assign(global_step))
    return fetched


def record(name, folder):
    build, style = MODELS[name]
    (tf.disable_resource_variables if style == "ref" else tf.enable_resource_variables)()
    (tf.enable_control_flow_v2 if style == "v2" else tf.disable_control_flow_v2)()
    tf.set_random_seed(1)
    case = build(np.random.default_rng(0))
    variables = tf.global_variables() + tf.local_variables()
    saver = case.saver or tf.train.Saver()
    one_thread = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    with tf.Session(config=one_thread) as session:
        session.run(tf.global_variables_initializer())
        session.run(tf.local_variables_initializer())
        saver.save(session, str(folder / "model"), write_state=False)
        steps = [run_step(session, case, step) for step in range(STEPS * bool(case.targets))]
        arrays = {f"variable/{v.op.name}": session.run(v) for v in variables}
    arrays |= {f"fetch/{i}": np.array(values) for i, values in enumerate(zip(*steps, strict=True))}
    for kind in ("batched", "fixed", "cut"):
        arrays |= {f"{kind}/{x.name.removesuffix(':0')}": value for x, value in getattr(case, kind).items()}
    np.savez(buffer := io.BytesIO(), **arrays)
    names = {
        kind: [getattr(x, "op", x).name for x in getattr(case, kind)] for kind in ("targets", "fetch", "cut")
    }
    with zipfile.ZipFile(RECORDED / f"{name}.zip", "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr("case.json", json.dumps({**names, "steps": STEPS, "rows": ROWS}))
        archive.writestr("arrays.npz", buffer.getvalue())
        for path in sorted(folder.iterdir()):
            archive.write(path, path.name)


if __name__ == "__main__":
    tf.disable_eager_execution()
    RECORDED.mkdir(exist_ok=True)
    for name in sys.argv[1:] or MODELS:
        with tempfile.TemporaryDirectory() as folder, tf.Graph().as_default():
            record(name, Path(folder))
