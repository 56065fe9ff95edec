"""Adds models of Keras 1.2.2 or 2.2.4, whichever is installed, to `recorded.tar.xz`.

Those versions were made for TensorFlow 1, and run here on its emulation in TensorFlow 2.
"""

import collections.abc
import inspect
import os
import sys

import numpy as np

from tests.interop.keras.archive import record_all
from tests.interop.keras.models import ROWS, STEPS, WARM_UP, classes, floats, one_hot, padded_ids

os.environ["TF_USE_LEGACY_KERAS"] = "1"
import tensorflow.compat.v1 as tf
from tensorflow.python.framework import ops
from tensorflow.python.ops import control_flow_ops
from tensorflow.python.ops.resource_variable_ops import BaseResourceVariable

tf.disable_v2_behavior()
# With the older kind of variable, an update races with the gradients that read it.
tf.enable_resource_variables()
BaseResourceVariable.__imul__ = lambda variable, factor: variable * factor
BaseResourceVariable.__bool__ = lambda variable: True
sys.modules["tensorflow"] = tf
control_flow_ops.while_loop = tf.while_loop
collections.Iterable = collections.abc.Iterable
inspect.getargspec = lambda function: collections.namedtuple("Spec", "args varargs keywords defaults")(
    *inspect.getfullargspec(function)[:4]
)
ops._TensorLike, ops.is_dense_tensor_like = tf.Tensor, lambda x: isinstance(x, (tf.Tensor, tf.Variable))

import keras as k  # noqa: E402
from keras import layers as L  # noqa: E402


def compiled(layers, *arguments, **options):
    model = k.models.Sequential(layers)
    model.compile(*arguments, **options)
    return model


def images_1():
    layers = [
        L.Convolution2D(3, 2, 3, dim_ordering="th", activation="tanh", input_shape=(2, 6, 6), bias=False),
        L.BatchNormalization(axis=1, momentum=0.5),
        L.MaxPooling2D(dim_ordering="th"),
        L.ZeroPadding2D((1, 0)),
        L.Convolution2D(2, 2, 2, subsample=(2, 1), border_mode="same", W_regularizer=k.regularizers.l2(0.1)),
        L.Flatten(),
        L.Dense(3, activation="softmax", W_constraint=k.constraints.maxnorm(0.5)),
    ]
    model = compiled(
        layers,
        k.optimizers.SGD(0.05, 0.9, nesterov=True, clipnorm=1.0),  # Its `decay` would race with its count.
        "categorical_crossentropy",
        metrics=["accuracy"],
    )
    return model, floats(2, 6, 6), one_hot(3)


def recurrent_1():
    x = L.Embedding(6, 3)(ids := L.Input((5,), dtype="int32"))
    x = L.Convolution1D(3, 2, activation="tanh")(x)
    x = L.merge([L.LSTM(2)(x), L.GRU(2, go_backwards=True)(x)], mode="concat")
    model = k.models.Model(ids, L.Dense(1, activation="sigmoid")(x))
    model.compile(k.optimizers.Adadelta(epsilon=1e-3), "binary_crossentropy")
    return model, padded_ids(), classes(2, 1)


def recurrent_classic():
    layers = [
        L.Embedding(6, 3, mask_zero=True, input_length=5),
        L.Bidirectional(L.LSTM(2, return_sequences=True)),
        L.GRU(2, return_sequences=True),
        L.TimeDistributed(L.Dense(3, activation="softmax", activity_regularizer=k.regularizers.l2(0.01))),
    ]
    model = compiled(layers, k.optimizers.RMSprop(0.01, epsilon=1e-3), "sparse_categorical_crossentropy")
    return model, padded_ids(), classes(3, 5, 1)


def nested_classic():
    x = L.Dense(4, activation="tanh", trainable=False)(first := L.Input((3,)))
    inner = k.models.Model(first, L.Dense(3, activity_regularizer=k.regularizers.l2(0.01))(x))
    model = k.models.Model(x := L.Input((3,)), L.Dense(2)(inner(x)))
    model.compile(k.optimizers.Nadam(0.02), "mse")
    return model, floats(3), floats(2)


def record(build, path):
    np.random.seed(0)
    model, x, y = build()
    batches = [(x[i * ROWS :][:ROWS], y[i * ROWS :][:ROWS]) for i in range(WARM_UP + STEPS)]
    for batch in batches[:WARM_UP]:
        model.train_on_batch(*batch)
    model.save(str(path))
    x, y = x[WARM_UP * ROWS :], y[WARM_UP * ROWS :]
    arrays = {"x/0": x, "y/0": y, "prediction/0": model.predict(x, ROWS)}
    arrays["log/loss"] = [np.ravel(model.train_on_batch(*batch))[0] for batch in batches[WARM_UP:]]
    model.save(str(path.with_name(f"after_{path.name}")))
    np.savez(f"{path}.npz", **arrays)


if __name__ == "__main__":
    builds = [images_1, recurrent_1] if k.__version__ < "2" else [recurrent_classic, nested_classic]
    record_all({f"{build.__name__}.h5": build for build in builds}, record)
