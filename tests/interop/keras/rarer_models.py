"""Models with arithmetic between their layers, and with the rarer layers."""

from functools import partial

import numpy as np

from tests.interop.keras import models
from tests.interop.keras.models import classes, floats

RARER = {}
recorded = partial(models.recorded, into=RARER)


def summed(k, L, x, parts):
    """Each value of each part has a weight of its own."""
    model = k.Model(x, L.Dense(1)(L.Concatenate()([L.Flatten()(part) for part in parts])))
    model.compile(k.optimizers.SGD(1e-3, 0.5), "mae")
    return model


@recorded("3.keras", "2.h5")
def operators(k, L):
    hidden = L.Dense(4)(x := k.Input([2, 3]))
    model = k.Model(x, ((2 * hidden[:, 0, 1:] - hidden[..., -1, :3]) / 4 + 1) * hidden[:, 1, ::2][:, :1])
    model.compile(k.optimizers.Lion(0.01), "mse")
    return model, floats(2, 3), floats(3)


@recorded("3.keras")
def operations(k, L):
    o, h = k.ops, L.Dense(4)(x := k.Input([3, 4]))
    parts = [
        *(o.swapaxes(h, 1, 2), o.moveaxis(h, -1, 1), o.flip(h, 1), o.roll(h, 1, 1), o.tile(h, [2, 1])),
        *(
            o.pad(h, [[0, 0], [1, 0], [0, 1]], constant_values=2),
            o.pad(h, [[0, 0], [1, 1], [0, 0]], "reflect"),
        ),
        *(o.repeat(h, 2, 1), o.take(h, [0, -1], 1), o.split(h, [1, 3], 2)[1], o.unstack(h, axis=1)[1]),
        *(o.std(h, 1), o.var(h, -1, True), o.logsumexp(h, 1), o.norm(h, axis=-1), o.average(h, 1)),
        *(o.normalize(h), o.softmax(h, 1), o.cumsum(h, 1), o.one_hot(o.argmax(h, -1), 4), o.mod(h, 0.7)),
        *(o.einsum("...ij,...kj->...ik", h, h), o.dot(h, np.arange(4, dtype=np.float32))),
        *(o.leaky_relu(h, 0.1), o.elu(h, 0.5), o.hard_sigmoid(h), o.arctan(h), o.ceil(h)),
    ]
    return summed(k, L, x, parts), floats(3, 4), floats(1)


@recorded("2.h5")
def functions(k, L):
    import tensorflow as tf

    h = L.Dense(4)(x := k.Input([3, 4]))
    parts = [
        *(tf.pad(h, [[0, 0], [1, 1], [0, 0]], "SYMMETRIC"), tf.tile(h, [1, 2, 1]), tf.reverse(h, [1])),
        *(tf.gather(h, [0, 2], axis=1), tf.split(h, [1, 3], 2)[1], tf.unstack(h, axis=1)[1], tf.cumsum(h, 1)),
        *(tf.matmul(h, h, transpose_b=True), tf.math.reduce_std(h, 1), tf.norm(h, axis=-1)),
        *(tf.nn.l2_normalize(h, -1), tf.nn.softmax(h, 1), tf.nn.leaky_relu(h, 0.1)),
        *(tf.math.squared_difference(h, x), tf.one_hot(tf.argmax(h, -1), 4)),
    ]
    return summed(k, L, x, parts), floats(3, 4), floats(1)


@recorded("3.keras", "2.h5")
def videos(k, L):
    frames = L.ConvLSTM2D(2, 2, return_sequences=True)(x := k.Input([3, 4, 4, 1]))
    image = L.ConvLSTM2D(2, 2, 2, "same", go_backwards=True)(frames)
    image = L.GroupNormalization(1, center=False)(L.MultiHeadAttention(2, 2)(image, image))
    cells = L.RNN([L.LSTMCell(2), L.GRUCell(3)], go_backwards=True)
    return summed(k, L, x, [image, cells(L.Reshape([3, -1])(frames))]), floats(3, 4, 4, 1), floats(1)


@recorded("3.keras")
def frames(k, L):
    each = k.Sequential(
        [k.Input([3, 2]), L.Conv1D(2, 2, activation="tanh"), L.BatchNormalization(momentum=0.7)]
    )
    return summed(k, L, x := k.Input([3, 3, 2]), [L.TimeDistributed(each)(x)]), floats(3, 3, 2), floats(1)


@recorded("3.keras")
def categories(k, L):
    ids, size = k.Input([1], dtype="int64"), k.Input([1])
    parts = [
        L.IntegerLookup(vocabulary=[3, 1, 7], output_mode="one_hot")(ids),
        L.Embedding(5, 2)(L.IntegerLookup(vocabulary=[5, 2, 1], num_oov_indices=2)(ids)),
        L.LayerNormalization(rms_scaling=True)(
            L.Discretization([-0.5, 0.0, 1.0], output_mode="one_hot")(size)
        ),
    ]
    return summed(k, L, [ids, size], parts), [classes(8, 1), floats(1).round(1)], floats(1)


@recorded("3.keras", "2.h5")
def augmented(k, L):
    """Both ends of each range are the same, which leaves nothing to chance."""
    layers = [
        L.RandomRotation((0.1, 0.1)),
        L.RandomRotation((0.3, 0.3), "nearest", "nearest"),
        L.RandomZoom((0.3, 0.3)),
        L.RandomZoom((0.3, 0.3), (-0.2, -0.2), "constant", fill_value=0.5),
        L.RandomTranslation((0.23, 0.23), (-0.3, -0.3), "wrap"),
        L.RandomBrightness((0.1, 0.1), (-1, 1)),
        *([L.RandomContrast((-0.2, 0.2))] if k.__name__ == "keras" else []),
    ]
    x = k.Input([6, 5, 2])
    return summed(k, L, x, [layer(x) for layer in layers]), floats(6, 5, 2), floats(1)
