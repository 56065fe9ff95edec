"""The models that `record.py` records. Each is built with `keras` (version 3) or `tf_keras` (version 2)."""

from functools import partial

import numpy as np

ROWS, WARM_UP, STEPS = 4, 2, 5
COUNT = ROWS * (WARM_UP + STEPS)

# By file name: the major version of Keras, and a function that gives a compiled model, x and y.
MODELS = {}


def recorded(*files, into=MODELS):
    """Each of `files` is the version of Keras and a suffix, as in `3.keras`."""

    def register(build):
        for file in files:
            into[f"{build.__name__}_{file}"] = int(file[0]), build
        return build

    return register


def floats(*shape):
    return np.random.normal(size=(COUNT, *shape)).astype(np.float32)


def classes(count, *shape):
    return np.random.randint(count, size=(COUNT, *shape))


def one_hot(count, *shape):
    return np.eye(count, dtype=np.float32)[classes(count, *shape)]


def padded_ids(length=5):
    """Zeros lead, trail and interrupt, and ids repeat within a batch."""
    ids = classes(6, length)
    ids[::2, -2:], ids[1::4, :2], ids[:, 2] = 0, 0, 1 + classes(5)
    return ids


def chain(k, shape, layers, *arguments, **options):
    model = k.Sequential([k.Input(shape), *layers])
    model.compile(*arguments, **options)
    return model


@recorded("3.keras", "3.h5", "2.keras", "2.h5")
def dense(k, L):
    R, C = k.regularizers, k.constraints
    layers = [
        L.Dense(5, "tanh", kernel_regularizer=R.L2(0.1), activity_regularizer=R.L1(0.05), name="first"),
        L.Dense(4, "hard_sigmoid", bias_regularizer=R.L1L2(0.1, 0.2), kernel_constraint=C.MaxNorm(0.5)),
        L.Dense(4, "gelu", trainable=False, name="frozen-layer"),
        L.PReLU("ones"),
        L.Dense(3, "softmax", use_bias=False),
    ]
    model = chain(
        k,
        [3],
        layers,
        k.optimizers.Adam(0.02, epsilon=1e-3),
        "categorical_crossentropy",
        metrics=["accuracy"],
    )
    return model, floats(3), one_hot(3)


@recorded("3.keras")
def activations(k, L):
    names = (
        "relu relu6 elu selu softplus softsign silu mish exponential hard_silu leaky_relu log_softmax celu"
    )
    names += " hard_tanh hard_shrink log_sigmoid soft_shrink squareplus tanh_shrink sparse_plus sigmoid"
    hidden = L.Dense(4)(x := k.Input([3]))
    layers = [
        *map(L.Activation, names.split()),
        L.LeakyReLU(0.1),
        L.ELU(0.5),
        L.ReLU(1, 0.1, 0.2),
        L.Softmax(),
    ]
    model = k.Model(x, L.Dense(2)(L.Concatenate()([layer(hidden) for layer in layers])))
    model.compile(
        k.optimizers.SGD(0.02), k.losses.Huber(0.5), metrics=["mae", k.metrics.RootMeanSquaredError()]
    )
    return model, floats(3), floats(2)


@recorded("3.keras", "2.h5")
def images(k, L):
    layers = [
        L.Rescaling(0.5, 0.1),
        L.ZeroPadding2D(((1, 0), (0, 1))),
        L.Conv2D(4, 3, 2, "same", use_bias=False),
        L.BatchNormalization(momentum=0.8),
        L.ReLU(6),
        L.DepthwiseConv2D(2, padding="same", depth_multiplier=2, activation="tanh"),
        L.MaxPooling2D(2, 1, "same"),
        L.UpSampling2D((2, 1)),
        L.SeparableConv2D(3, 2, dilation_rate=2),
        L.Conv2DTranspose(2, 3, 2, "same"),
        L.Cropping2D(((1, 1), (0, 1))),
        L.UpSampling2D(2, interpolation="bilinear"),
        L.AveragePooling2D(3, padding="same"),
        L.Flatten(),
        L.Dense(3),
    ]
    loss = k.losses.SparseCategoricalCrossentropy(from_logits=True)
    metrics = ["accuracy", k.metrics.SparseTopKCategoricalAccuracy(2, name="top_2")]
    model = chain(k, [7, 7, 2], layers, k.optimizers.SGD(0.05, 0.9, True), loss, metrics=metrics)
    return model, floats(7, 7, 2), classes(3)


@recorded("3.keras")
def signals(k, L):
    layers = [
        L.Conv1D(4, 3, padding="causal", dilation_rate=2, activation="elu"),
        L.Conv1D(4, 2, groups=2),
        L.GroupNormalization(2),
        L.ZeroPadding1D(1),
        L.MaxPooling1D(),
        L.Conv1DTranspose(3, 2, 2),
        L.SeparableConv1D(3, 2, 2, "same"),
        L.UpSampling1D(),
        L.DepthwiseConv1D(2),
        L.AveragePooling1D(2, 1),
        L.Cropping1D((1, 0)),
        L.Permute((2, 1)),
        L.GlobalMaxPooling1D(),
        L.Dense(1, "sigmoid"),
    ]
    metrics = [
        "accuracy",
        k.metrics.Precision(name="precision"),
        k.metrics.Recall(0.4, name="recall"),
        k.metrics.AUC(name="auc"),
    ]
    model = chain(
        k, [8, 2], layers, k.optimizers.RMSprop(0.01, epsilon=1e-4), "binary_crossentropy", metrics=metrics
    )
    return model, floats(8, 2), classes(2)


@recorded("3.keras")
def volumes(k, L):
    layers = [
        L.Conv3D(2, 2, padding="same", activation="tanh"),
        L.MaxPooling3D(2),
        L.Conv3DTranspose(2, 2),
        L.UpSampling3D((1, 2, 1)),
        L.AveragePooling3D(2, 1),
        L.GlobalAveragePooling3D(keepdims=True),
        L.Reshape([-1]),
    ]
    return (
        chain(k, [4, 4, 4, 1], layers, k.optimizers.Adadelta(1.0, epsilon=1e-3), "log_cosh"),
        floats(4, 4, 4, 1),
        floats(2),
    )


@recorded("3.keras")
def channels_first(k, L):
    first = {"data_format": "channels_first"}
    layers = [
        L.ZeroPadding2D(1, **first),
        L.Conv2D(3, 3, activation="tanh", use_bias=False, **first),
        L.BatchNormalization(1, scale=False),
        L.AveragePooling2D(2, **first),
        L.Flatten(**first),
        L.Dense(2),
    ]
    return chain(k, [2, 4, 4], layers, k.optimizers.Adamax(0.02), "mse"), floats(2, 4, 4), floats(2)


@recorded("3.keras", "2.h5")
def norms(k, L):
    (adapted := L.Normalization()).adapt(floats(3, 4) * 2 + 1)
    layers = [
        adapted,
        L.Normalization(mean=[1, 2, 3, 4], variance=[1, 4, 9, 1]),
        L.Dense(4, "tanh"),
        L.LayerNormalization([1, 2], epsilon=0.01),
        L.BatchNormalization(trainable=False),
        L.LayerNormalization(center=False),
        L.BatchNormalization(center=False),
        L.UnitNormalization(),
        *([L.RMSNormalization()] if hasattr(L, "RMSNormalization") else []),
        L.EinsumDense("abc,cd->abd", (3, 2), bias_axes="d"),
    ]
    return (
        chain(k, [3, 4], layers, k.optimizers.AdamW(0.02, 0.3, amsgrad=True), "cosine_similarity"),
        floats(3, 4),
        floats(3, 2),
    )


@recorded("3.keras", "2.h5")
def recurrent(k, L):
    layers = [
        L.Embedding(6, 3, mask_zero=True),
        L.LSTM(3, return_sequences=True),
        L.GRU(3, return_sequences=True, reset_after=False, recurrent_activation="hard_sigmoid"),
        L.SimpleRNN(3, "softsign", return_sequences=True),
        L.GRU(2, go_backwards=True),
        L.Dense(1),
    ]
    model = chain(k, [5], layers, k.optimizers.Adam(0.02), k.losses.BinaryCrossentropy(True, 0.1))
    return model, padded_ids(), classes(2, 1)


@recorded("3.keras", "3.h5", "2.keras")
def bidirectional(k, L):
    layers = [
        L.Embedding(6, 3, mask_zero=True),
        L.Bidirectional(L.LSTM(2, return_sequences=True)),
        L.Bidirectional(L.GRU(2, use_bias=False), "ave"),
        L.RepeatVector(2),
        L.TimeDistributed(L.Dense(3, "softmax")),
    ]
    return (
        chain(k, [5], layers, k.optimizers.RMSprop(0.01), "sparse_categorical_crossentropy"),
        padded_ids(),
        classes(3, 2),
    )


@recorded("3.keras", "2.h5")
def translator(k, L):
    source, target = k.Input([4, 2], name="source"), k.Input([None], name="target")
    seen, *state = L.LSTM(3, return_sequences=True, return_state=True)(L.Masking()(source))
    said = L.LSTM(3, return_sequences=True)(L.Embedding(6, 2, mask_zero=True)(target), initial_state=state)
    looked = [L.Attention(use_scale=True)([said, seen]), L.AdditiveAttention()([said, seen])]
    model = k.Model([source, target], L.Dense(3, "softmax")(L.Concatenate()([said, *looked])))
    model.compile(
        k.optimizers.Adagrad(0.1, epsilon=0.01), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    steps = floats(4, 2)
    steps[::2, -1] = 0
    return model, [steps, padded_ids()], classes(3, 5)


@recorded("3.keras", "2.keras", "2.h5")
def transformer(k, L):
    x = L.Embedding(6, 4, mask_zero=True)(ids := k.Input([5], dtype="int32"))
    x = L.LayerNormalization()(L.Add()([x, L.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True)]))
    keys = L.Dense(3)(x)
    x = L.MultiHeadAttention(1, 2, value_dim=3, output_shape=2, use_bias=False)(x, x, keys)
    model = k.Model(ids, L.Dense(2)(L.GlobalAveragePooling1D()(x)))
    model.compile(k.optimizers.Adam(0.02, epsilon=1e-4), "mae")
    return model, padded_ids(), floats(2)


@recorded("3.keras")
def masked_batch_norm(k, L):
    layers = [L.Embedding(6, 3, mask_zero=True), L.BatchNormalization(momentum=0.5), L.Dense(3)]
    loss = k.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=0)
    return chain(k, [5], layers, k.optimizers.SGD(0.1, 0.5), loss), padded_ids(), classes(3, 5)


@recorded("3.keras", "2.h5")
def merges(k, L):
    left, right = k.Input([3], name="left"), k.Input([3], name="right")
    shared = L.Dense(4, "tanh")
    pair = [shared(left), shared(right)]
    kinds = L.Add, L.Subtract, L.Multiply, L.Average, L.Maximum, L.Minimum, partial(L.Dot, 1, normalize=True)
    merged = L.Concatenate()([kind()(pair) for kind in kinds])
    outputs = [L.Dense(2, name="size")(merged), L.Dense(1, "sigmoid", name="same")(merged)]
    model = k.Model([left, right], outputs)
    losses, weights = {"size": "mse", "same": "binary_crossentropy"}, {"size": 0.3, "same": 2.0}
    model.compile(k.optimizers.Adamax(0.02), losses, loss_weights=weights, metrics={"same": ["accuracy"]})
    return model, [floats(3), floats(3)], [floats(2), classes(2, 1)]


@recorded("3.keras", "3.h5", "2.keras", "2.h5")
def nested(k, L):
    x = k.Input([3])
    base = k.Model(x, L.Dense(4, "tanh")(L.BatchNormalization()(L.Dense(4)(x))), name="base")
    base.layers[1].trainable = False
    head = k.Sequential(
        [k.Input([4]), L.Dense(4, use_bias=False), L.BatchNormalization(), L.Dense(4, "tanh")], name="head"
    )
    frozen = k.Sequential([k.Input([4]), L.BatchNormalization(), L.Dense(2)], name="frozen")
    frozen.trainable = False
    model = k.Model(x := k.Input([3]), frozen(head(head(base(x, training=False)))))
    model.compile(k.optimizers.Adam(k.optimizers.schedules.CosineDecay(0.05, 6, 0.1), epsilon=1e-3), "mse")
    return model, floats(3), floats(2)


@recorded("3.keras")
def tied(k, L):
    shared = L.Dense(3, "tanh")
    inner = k.Sequential([k.Input([3]), shared, L.Dense(3)])
    model = k.Model(x := k.Input([3]), L.Dense(2)(inner(shared(x))))
    model.compile(k.optimizers.Adafactor(0.05), "mse")
    return model, floats(3), floats(2)


@recorded("3.keras")
def applications(k, L):
    from keras.src.applications import convnext, inception_resnet_v2

    scaled = convnext.LayerScale(0.5, 3)(x := k.Input([3]))
    model = k.Model(x, inception_resnet_v2.CustomScaleLayer(0.2)([x, scaled]))
    model.compile(k.optimizers.SGD(0.5), "mse")
    return model, floats(3), floats(3)


@recorded("3.keras")
def noisy(k, L):
    layers = [
        L.GaussianNoise(0.5),
        L.SpatialDropout1D(0.5),
        L.LSTM(3, dropout=0.5, recurrent_dropout=0.5),
        L.GaussianDropout(0.5),
        L.AlphaDropout(0.5),
        L.Dropout(0.5),
    ]
    model = k.Model(x := k.Input([3, 2]), k.Sequential(layers[:5])(x))
    return k.Model(x, layers[5](model(x))), floats(3, 2), None


@recorded("3.keras")
def unsupported(k, L):
    @k.saving.register_keras_serializable("mine")
    class Dense(L.Layer):
        def call(self, x):
            return x

    layers = [
        L.Lambda(lambda x: x, name="function"),
        Dense(name="own"),
        L.LSTM(1, stateful=True, name="memory"),
    ]
    model = k.Sequential([k.Input([2, 2], batch_size=COUNT), *layers, L.Dense(1, lambda x: x, name="last")])
    return model, floats(2, 2), None


@recorded("3.keras")
def losses(k, L):
    kinds = [
        *[
            "mape",
            "msle",
            "poisson",
            "kl_divergence",
            "hinge",
            "squared_hinge",
            "categorical_hinge",
            "binary_crossentropy",
        ],
        *["categorical_crossentropy", "binary_focal_crossentropy", "categorical_focal_crossentropy"],
        k.losses.CategoricalCrossentropy(True, 0.2, reduction="sum"),
    ]
    chances = L.Rescaling(0.8, 0.1)(L.Dense(3, "sigmoid")(x := k.Input([3])))
    model = k.Model(x, [L.Identity(name=f"out{i}")(chances) for i in range(len(kinds))])
    model.compile(k.optimizers.SGD(0.01), kinds)
    return model, floats(3), [1 + floats(3) ** 2, *(one_hot(3) for _ in kinds[1:])]
