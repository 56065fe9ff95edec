"""Record Keras's values for `keras_cases`. It needs Keras 3 and TensorFlow."""

import keras
import numpy as np
import tensorflow as tf

from tests.functions import keras_cases as cases

KERAS_NAMES = {"lr": "learning_rate", "clip_norm": "global_clipnorm", "ema": "ema_momentum"}


def called(title, layer, x):
    if "attention" in title:
        context = 2 * x[:, ::-1] if "context" in title else x
        mask = cases.KEYS[:, None, :].repeat(4, 1) if "keys" in title else None
        return layer(x, context, attention_mask=mask, use_causal_mask="causal" in title)
    if "lengths" in title:
        y = layer(x, mask=tf.sequence_mask(cases.LENGTHS, 5))
        return y[:, ::-1] if "reverse" in title else y
    if title == "embedding":
        return layer(tf.cast(tf.abs(x), tf.int32))
    return layer(x, training=True) if title == "batch" else layer(x)


def record_layer(title, case):
    layer = getattr(keras.layers, case.keras)(**case.settings)
    x = tf.constant(np.float32(cases.normal(case.shape, title)))
    called(title, layer, x)
    weights = dict(zip(case.weights.split(), layer.weights, strict=True))
    for name, weight in weights.items():
        value = cases.normal(weight.shape, title, name) / 2
        weight.assign(np.abs(value) if name == "moving_variance" else value)
        yield f"before/{name}", weight.numpy()
    if title == "batch":
        yield "inferred", layer(x, training=False).numpy()
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = called(title, layer, x)
        loss = tf.reduce_sum(tf.sin(y))
    yield "y", y.numpy()
    sources = {"x": x} | {name: weight for name, weight in weights.items() if weight.trainable}
    for name, g in tape.gradient(loss, sources).items():
        if g is not None:
            yield f"gradient/{name}", tf.convert_to_tensor(g).numpy()
    yield from ((f"after/{name}", x.numpy()) for name, x in weights.items() if name.startswith("moving"))


def record_optimizer(title, settings):
    named = {KERAS_NAMES.get(k, k).replace("beta", "beta_"): x for k, x in settings.items()}
    named |= {"rms_rate": None} if settings.get("rms_rate") == 0 else {}
    optimizer = getattr(keras.optimizers, title.split()[0])(**named, use_ema="ema" in settings)
    variables = [keras.Variable(cases.start(name), name=name) for name in cases.VARIABLES]
    for step in range(1, cases.STEPS + 1):
        optimizer.apply([2 * (x - step * cases.target(x.name)) for x in variables], variables)
    yield from ((x.name, x.numpy()) for x in variables)
    if "ema" in settings:
        optimizer.finalize_variable_values(variables)
        yield from ((f"train/{x.name}/ema", x.numpy()) for x in variables)


if __name__ == "__main__":
    tables = [(cases.LAYERS, record_layer), (cases.OPTIMIZERS, record_optimizer)]
    recorded = {
        f"{title}:{key}": value
        for table, record in tables
        for title, case in table.items()
        for key, value in record(title, case)
    }
    np.savez_compressed(cases.RECORDED, **recorded)
