"""Records SavedModels and frozen graphs, each with TensorFlow's outputs, in `recorded/saved_models.zip`.

It needs tensorflow, keras and tf-keras: `python tests/interop/tensorflow/record_saved_models.py`.
"""

import tempfile
import zipfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tensorflow.compat.v1 as v1
import tf_keras
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

random = np.random.default_rng(0)


def floats(*shape):
    return random.normal(size=shape).astype(np.float32)


def expect(folder, name, feeds, outputs):
    arrays = {f"feed/{key}": x for key, x in feeds.items()} | {
        f"output/{key}": x for key, x in outputs.items()
    }
    np.savez(folder / f"{name}.npz", **arrays)


def served(folder, name, feeds, signature="serving_default"):
    loaded = tf.saved_model.load(folder / name)
    expect(folder, f"{name}-{signature}", feeds, loaded.signatures[signature](**feeds))


def version_1(folder):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        raw = v1.placeholder(tf.float32, [None, 6, 6, 1], "raw")
        scaled = raw / 255
        kernel, weights = (
            v1.Variable(floats(3, 3, 1, 2), name="kernel"),
            v1.Variable(floats(72, 3), name="weights"),
        )
        hidden = tf.nn.relu(tf.nn.conv2d(scaled, kernel, 1, "SAME"), "hidden")
        logits = tf.reshape(hidden, [-1, 72]) @ weights + v1.Variable(floats(3), False, name="offset")
        outputs = {
            "scores": tf.nn.softmax(logits, name="softmax"),
            "classes": tf.argmax(logits, 1, name="best"),
        }
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(folder / "v1"), {"images": scaled}, outputs)
        images = floats(4, 6, 6, 1)
        expect(folder, "v1-serving_default", {"images": images}, session.run(outputs, {scaled: images}))
        expect(folder, "v1-hidden", {"images": images}, session.run({"hidden": hidden}, {scaled: images}))
        frozen = v1.graph_util.convert_variables_to_constants(
            session, graph.as_graph_def(), ["softmax", "best"]
        )
        tf.io.write_graph(frozen, str(folder), "frozen_v1.pb", as_text=False)
        tf.io.write_graph(frozen, str(folder), "frozen_v1.pbtxt")
        tf.io.write_graph(graph.as_graph_def(), str(folder), "not_frozen.pb", as_text=False)
        ends = {"softmax": outputs["scores"], "best": outputs["classes"]}
        expect(folder, "frozen_v1", {"raw": images}, session.run(ends, {raw: images}))


class Module(tf.Module):
    def __init__(self):
        self.parts = {"a.b": tf.Variable(floats(3, 2)), "shift": tf.Variable(floats(2), trainable=False)}

    @tf.function(input_signature=[tf.TensorSpec([None, 3]), tf.TensorSpec([])])
    def score(self, x, gain):
        y = tf.add(x @ self.parts["a.b"], self.parts["shift"], name="affine")
        return {"y": tf.cond(gain > 0, lambda: y * gain, lambda: -y), "top": tf.math.top_k(y).indices}

    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def total(self, rows):
        return {"sum": tf.reduce_sum(rows @ self.parts["a.b"], 1)}


def module(folder):
    model = Module()
    tf.saved_model.save(model, folder / "module", {"serving_default": model.score, "total": model.total})
    served(folder, "module", {"x": (x := floats(4, 3)), "gain": np.float32(2)})
    served(folder, "module", {"rows": floats(4, 3)}, "total")
    expect(folder, "module-affine", {"x": x}, {"affine": x @ model.parts["a.b"] + model.parts["shift"]})
    tf.saved_model.save(model, folder / "no_default", {"score": model.score, "total": model.total})


def network(library):
    layers = library.layers
    image, ids = library.Input((8, 8, 2), name="image"), library.Input((5,), dtype="int32", name="ids")
    seen = layers.BatchNormalization()(layers.Conv2D(3, 3, activation="gelu")(image))
    seen = layers.Flatten()(layers.MaxPooling2D()(layers.SeparableConv2D(2, 3, activation="swish")(seen)))
    words = layers.Embedding(9, 4, mask_zero=True)(ids)
    words = layers.LayerNormalization()(words + layers.MultiHeadAttention(2, 2)(words, words))
    both = layers.Dropout(0.5)(layers.Concatenate()([seen, layers.GlobalAveragePooling1D()(words)]))
    model = library.Model([image, ids], layers.Dense(3, "softmax", name="chance")(both))
    model.set_weights(
        [np.abs(floats(*each.shape)) / 2 if each.ndim == 1 else each for each in model.get_weights()]
    )
    return model


def networks(folder):
    feeds = {"image": floats(4, 8, 8, 2), "ids": np.array([[1, 2, 3, 0, 0], [4, 5, 6, 7, 8]] * 2, np.int32)}
    (model := network(keras)).export(folder / "keras_3", verbose=False)
    served(folder, "keras_3", feeds)
    network(tf_keras).save(folder / "keras_2")
    served(folder, "keras_2", feeds)
    specs = [tf.TensorSpec([None, *x.shape[1:]], x.dtype) for x in feeds.values()]
    frozen = convert_variables_to_constants_v2(
        tf.function(lambda image, ids: model([image, ids])).get_concrete_function(*specs)
    )
    tf.io.write_graph(frozen.graph.as_graph_def(), str(folder), "frozen_v2.pb", as_text=False)
    expect(folder, "frozen_v2", feeds, {"Identity": model(list(feeds.values()))})


class Loops(tf.Module):
    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def counted(self, x):
        total = x[0]
        for i in tf.range(tf.shape(x)[0]):
            total = tf.tanh(total) + x[i] * tf.cast(i, tf.float32)
        return {"total": total, "mapped": tf.map_fn(lambda row: row / tf.reduce_max(row), x)}

    @tf.function(input_signature=[tf.TensorSpec([])])
    def open_ended(self, x):
        return {"grown": tf.while_loop(lambda x: x < 9, lambda x: [x * 2], [x])[0]}

    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def cut_short(self, x):
        def write(i, rows):
            return i + 1, rows.write(i, x[i])

        start = 0, tf.TensorArray(tf.float32, 4, element_shape=[3])
        return {"rows": tf.while_loop(lambda i, _: i < 4, write, start, maximum_iterations=2)[1].stack()}


def loops(folder):
    model = Loops()
    others = {"open_ended": model.open_ended, "cut_short": model.cut_short}
    tf.saved_model.save(model, folder / "loops", {"serving_default": model.counted, **others})
    served(folder, "loops", {"x": (x := floats(4, 3))})
    frozen = convert_variables_to_constants_v2(
        model.counted.get_concrete_function(), lower_control_flow=False
    )
    tf.io.write_graph(frozen.graph.as_graph_def(), str(folder), "frozen_loops.pb", as_text=False)
    expect(
        folder,
        "frozen_loops",
        {"x": x},
        dict(zip(["Identity", "Identity_1"], frozen(tf.constant(x)), strict=True)),
    )
    ids = np.array([[1, 2, 3, 0, 0], [0, 5, 0, 7, 8]], np.int32)
    for name, library in {"recurrent_3": keras, "recurrent_2": tf_keras}.items():
        layers = library.layers
        x = layers.Embedding(9, 3, "glorot_normal", mask_zero=True)(
            given := library.Input([None], dtype="int32", name="ids")
        )
        x = layers.Bidirectional(layers.GRU(2, return_sequences=True))(x)
        model = library.Model(given, layers.LSTM(2)(x))
        model.export(str(folder / name))
        served(folder, name, {"ids": ids})


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    with tempfile.TemporaryDirectory() as name:
        for record in (version_1, module, networks, loops):
            record(Path(name))
        with zipfile.ZipFile(
            Path(__file__).parent / "recorded/saved_models.zip", "w", zipfile.ZIP_LZMA
        ) as archive:
            for path in sorted(Path(name).rglob("*")):
                if path.is_file() and path.name not in ("keras_metadata.pb", "fingerprint.pb"):
                    archive.write(path, path.relative_to(name))
