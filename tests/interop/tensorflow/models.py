"""The graphs that `record.py` builds with TensorFlow. Each function returns what to run and to feed."""

from dataclasses import dataclass, field

import numpy as np
import tensorflow.compat.v1 as tf
import tf_keras
from tf_keras import layers
from tf_keras.src.legacy_tf_layers import convolutional, core, normalization, pooling

STEPS = 4
ROWS = 6
MODELS = {}


@dataclass
class Case:
    """`batched` holds a batch for each step; `fixed` and `cut` hold one value for all."""

    targets: list
    fetch: list
    batched: dict = field(default_factory=dict)
    fixed: dict = field(default_factory=dict)
    cut: dict = field(default_factory=dict)
    saver: object = None


def model(*styles):
    """`ref` is TensorFlow 1's style; `resource` has resource variables; `v2` has `If` as well."""

    def register(function):
        MODELS.update({f"{function.__name__}_{style}": (function, style) for style in styles})
        return function

    return register


def data(rng, name, *shape, dtype="float32", below=None):
    size = (STEPS * ROWS, *shape)
    values = rng.normal(size=size) if below is None else rng.integers(below, size=size)
    return tf.placeholder(dtype, [None, *shape], name), values.astype(dtype)


def weights(rng, name, *shape, dtype="float32"):
    return tf.get_variable(name, initializer=(rng.normal(size=shape) / 2).astype(dtype))


def every_optimizer(step):
    train = tf.train
    return [
        train.GradientDescentOptimizer(0.1),
        train.ProximalGradientDescentOptimizer(0.1, 0.05, 0.1),
        train.MomentumOptimizer(0.1, 0.9),
        train.MomentumOptimizer(0.1, 0.9, use_nesterov=True),
        train.AdagradOptimizer(0.1),
        train.ProximalAdagradOptimizer(0.1, 0.1, 0.05, 0.1),
        train.AdagradDAOptimizer(0.1, step, 0.1, 0.01, 0.1),
        train.AdadeltaOptimizer(1.0, epsilon=1e-3),
        train.RMSPropOptimizer(0.1, momentum=0.5),
        train.RMSPropOptimizer(0.1, centered=True),
        train.FtrlOptimizer(0.1, l1_regularization_strength=0.01),
        train.FtrlOptimizer(0.1, l2_shrinkage_regularization_strength=0.1),
        train.AdamOptimizer(0.1),
    ]


def _with_every_optimizer(term):
    step = tf.train.get_or_create_global_step()
    optimizers = every_optimizer(step)
    pairs = [term(f"w{i}") for i in range(len(optimizers))]
    loss = tf.add_n([each for _, each in pairs], name="loss")
    updates = [o.minimize(each, var_list=[w]) for o, (w, each) in zip(optimizers, pairs, strict=True)]
    with tf.control_dependencies(updates):
        return [tf.assign_add(step, 1, name="train")], [loss]


@model("ref", "resource")
def dense_optimizers(rng):
    x = data(rng, "x", 3)

    def term(name):
        w = weights(rng, name, 3, 2)
        return w, tf.nn.l2_loss(tf.tanh(x[0] @ w) - 0.3)

    return Case(*_with_every_optimizer(term), dict([x]))


@model("ref", "resource")
def sparse_optimizers(rng):
    ids = data(rng, "ids", 2, dtype="int32", below=9)

    def term(name):
        w = weights(rng, name, 9, 2)
        return w, tf.nn.l2_loss(tf.nn.embedding_lookup(w, ids[0]) - 0.3)

    return Case(*_with_every_optimizer(term), dict([ids]))


def _batch_norm(rng, training, is_training):
    x, y = data(rng, "x", 6, 6, 2), data(rng, "y", dtype="int64", below=3)
    h = convolutional.conv2d(x[0], 3, 3, padding="same", use_bias=False)
    h = normalization.batch_normalization(h, momentum=0.8, training=training, fused=True)
    h = core.flatten(pooling.max_pooling2d(tf.nn.relu(h), 2, 2))
    h = normalization.batch_normalization(core.dense(h, 5, use_bias=False), training=training, fused=False)
    h = core.dropout(tf.nn.elu(h), 0.25, training=training)
    loss = tf.losses.sparse_softmax_cross_entropy(y[0], core.dense(h, 3))
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        train = tf.train.MomentumOptimizer(0.05, 0.9).minimize(loss, tf.train.get_or_create_global_step())
    draws = [op for op in tf.get_default_graph().get_operations() if op.type == "RandomUniform"]
    cut = {op.outputs[0]: rng.random((ROWS, 5), "float32") for op in draws if "dropout" in op.name}
    return Case([train], [loss], dict([x, y]), {} if training is True else {training: is_training}, cut)


@model("ref", "resource")
def batch_norm(rng):
    return _batch_norm(rng, True, True)


@model("ref")
def batch_norm_switched_on(rng):
    return _batch_norm(rng, tf.placeholder_with_default(False, [], "training"), True)


@model("resource", "v2")
def batch_norm_switched_off(rng):
    return _batch_norm(rng, tf.placeholder(tf.bool, [], "training"), False)


@model("ref", "resource", "v2")
def conditions(rng):
    """Nested branches that change from step to step, with gradients and updates inside."""
    x, step = data(rng, "x", 3), tf.train.get_or_create_global_step()
    w, v = weights(rng, "w", 3, 3), weights(rng, "v", 3)
    visits = tf.get_variable("visits", initializer=0, trainable=False)
    h = x[0] @ w

    def odd():
        with tf.control_dependencies([tf.assign_add(visits, 1)]):
            return tf.cond(step < 2, lambda: tf.sigmoid(h) * v, lambda: h)

    now = step + 0
    loss = tf.reduce_mean(tf.square(tf.cond(tf.equal(now % 2, 1), odd, lambda: tf.tanh(h + v))), name="loss")
    rate = tf.train.piecewise_constant(now, [0, 2], [0.3, 0.2, 0.1])
    return Case([tf.train.GradientDescentOptimizer(rate).minimize(loss, step)], [loss, rate], dict([x]))


@model("ref", "resource", "v2")
def branching_lookups(rng):
    """A numbered choice, one step out of range, between lookups whose gradients differ in length."""
    ids, step = data(rng, "ids", 2, dtype="int32", below=9), tf.train.get_or_create_global_step()
    table, w = weights(rng, "table", 9, 3), weights(rng, "w", 3)
    now = tf.cast(step, tf.int32)
    h = tf.cond(
        tf.equal(now % 2, 0),
        lambda: tf.nn.embedding_lookup(table, ids[0][:, 0]),
        lambda: tf.cond(
            now < 2,
            lambda: tf.reduce_sum(tf.nn.embedding_lookup(table, ids[0]), 1),
            lambda: tf.nn.embedding_lookup(table, ids[0][:, 1]) * tf.exp(w),
        ),
    )
    h = tf.switch_case(now, [lambda: h * w, lambda: tf.tanh(h + w), lambda: tf.sin(h) - w])
    loss = tf.reduce_mean(tf.square(h - 1), name="loss")
    return Case([tf.train.AdagradOptimizer(0.3).minimize(loss, step)], [loss], dict([ids]))


@model("ref", "v2")
def masks(rng):
    """Rows that the data chooses: reduced, reshaped, padded, tiled and weighted, with gradients."""
    x = data(rng, "x", 4)
    x[1][::ROWS, 0] = 1  # No step is empty.
    h = tf.boolean_mask(x[0] @ weights(rng, "w", 4, 6), x[0][:, 0] > 0)
    parts = [
        tf.reduce_sum(h, 1),
        tf.reduce_logsumexp(h, 0),
        tf.reshape(tf.transpose(h), [-1, 3]) @ weights(rng, "v", 3, 2),
        tf.cumsum(tf.pad(h, [[1, 2], [0, 1]]), 0),
        tf.tile(h, [1, 2]) * np.arange(12, dtype="float32"),
        tf.losses.mean_squared_error(h[:, :2], h[:, 2:4], tf.sigmoid(h[:, 4:5])),
    ]
    loss = tf.add_n([tf.reduce_mean(tf.sin(part)) for part in parts], name="loss")
    return Case([tf.train.GradientDescentOptimizer(0.05).minimize(loss)], [loss], dict([x]))


@model("ref", "v2")
def scalars(rng):
    """Placeholders of any shape, fed one number each."""
    x, y = tf.placeholder(tf.float32, name="x"), tf.placeholder(tf.float32, name="y")
    error = tf.square(x * tf.get_variable("w", initializer=0.5) + tf.get_variable("b", initializer=-1.0) - y)
    reductions = tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_prod, tf.reduce_logsumexp
    loss = tf.add_n([reduce(error) for reduce in reductions], name="loss")
    train = tf.train.GradientDescentOptimizer(0.01).minimize(loss)
    return Case([train], [loss], fixed={x: np.float32(1.5), y: np.float32(2)})


@model("ref", "resource")
def bookkeeping(rng):
    """Updates that no optimizer makes: slices, scatters, and a choice between two variables."""
    x, ids = data(rng, "x", 3), data(rng, "ids", dtype="int32", below=5)
    seen, recent = tf.get_variable("seen", initializer=np.zeros(5, "int32")), weights(rng, "recent", 4, 3)
    a, b = weights(rng, "a", 3), weights(rng, "b", 3)
    chosen = tf.cond(x[0][0, 0] > 0, lambda: tf.assign_add(a, x[0][1]), lambda: tf.assign_sub(b, x[0][2]))
    values, _, counts = tf.unique_with_counts(ids[0])
    targets = [tf.scatter_add(seen, values, counts), recent[1::2, ::-1].assign(x[0][:2])]
    return Case(targets, [tf.identity(chosen, "chosen")], dict([x, ids]))


@model("ref")
def matrices(rng):
    """Diagonals, patches, segments and distributions, with TensorFlow's gradients of them."""
    x, ids = data(rng, "x", 4), data(rng, "ids", dtype="int32", below=4)
    h = tf.matmul(x[0], weights(rng, "w", 4, 8), a_is_sparse=True)
    square, image = tf.linalg.diag(h[:, :2]) + tf.reshape(h[:, 4:], [-1, 2, 2]), tf.reshape(h, [-1, 2, 4, 1])
    shares = tf.SparseTensor([[0, 1], [2, 0]], h[0, :2], [3, 8])
    parts = [
        tf.linalg.trace(square @ tf.linalg.set_diag(square, h[:, 2:4])),
        tf.nn.max_pool_with_argmax(image, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")[0],
        tf.image.extract_image_patches(image, [1, 2, 2, 1], [1] * 4, [1] * 4, "VALID"),
        tf.maximum(tf.unsorted_segment_max(h, ids[0], 4), -9),
        tf.reverse_sequence(tf.roll(h, 3, 1), ids[0], 1) * h,
        tf.tensor_scatter_nd_update(h, [[1]], h[:1] * 2),
        tf.sparse.reduce_sum(shares * h[:3], 1),
        tf.distributions.Beta(tf.nn.softplus(h) + 1, 2.0).log_prob(0.3) + tf.asinh(h),
    ]
    loss = tf.add_n([tf.reduce_mean(tf.sin(part)) for part in parts], name="loss")
    return Case([tf.train.GradientDescentOptimizer(0.05).minimize(loss)], [loss], dict([x, ids]))


@model("ref", "resource")
def schedules(rng):
    """Decaying rates, clipping, moving averages, and metrics in local variables."""
    x, y, step = data(rng, "x", 4), data(rng, "y", 2), tf.train.get_or_create_global_step()
    guess = core.dense(core.dense(x[0], 5, tf.nn.softplus), 2)
    loss = tf.losses.mean_squared_error(y[0], guess)
    rates = [
        tf.train.exponential_decay(0.1, step, 2, 0.7, staircase=True),
        tf.train.polynomial_decay(0.1, step, 3, power=2.0, cycle=True),
        tf.train.natural_exp_decay(0.1, step, 3, 0.5),
        tf.train.inverse_time_decay(0.1, step, 2, 0.5),
        tf.train.cosine_decay(0.1, step, 5),
        tf.train.cosine_decay_restarts(0.1, step, 2),
        tf.train.linear_cosine_decay(0.1, step, 5),
    ]
    rate = tf.reduce_mean(rates, name="rate")
    variables = tf.trainable_variables()
    grads, norm = tf.clip_by_global_norm(tf.gradients(loss, variables), 0.8)
    grads = [tf.clip_by_norm(grads[0], 0.2), tf.clip_by_value(grads[1], -0.05, 0.05), *grads[2:]]
    train = tf.train.AdamOptimizer(rate).apply_gradients(zip(grads, variables, strict=True), step)
    with tf.control_dependencies([train]):
        average = tf.train.ExponentialMovingAverage(0.9, step, zero_debias=True).apply([*variables, loss])
    _, error = tf.metrics.mean_absolute_error(y[0], guess)
    return Case([average, error], [loss, norm, rate], dict([x, y]))


@model("ref", "v2")
def losses(rng):
    x, y = data(rng, "x", 4), data(rng, "y", dtype="int32", below=3)
    share = tf.placeholder(tf.float32, name="share")
    logits, hot = core.dense(x[0], 3, kernel_regularizer=tf.nn.l2_loss), tf.one_hot(y[0], 3)
    tf.losses.absolute_difference(hot, logits, share)
    tf.losses.cosine_distance(hot, tf.nn.l2_normalize(logits, 1), 1)
    tf.losses.hinge_loss(hot, logits)
    tf.losses.huber_loss(hot, logits, delta=0.5)
    tf.losses.log_loss(hot, tf.nn.softmax(logits), reduction=tf.losses.Reduction.MEAN)
    tf.losses.mean_pairwise_squared_error(hot, logits)
    tf.losses.sigmoid_cross_entropy(hot, logits, label_smoothing=0.1)
    tf.losses.softmax_cross_entropy(hot, logits, label_smoothing=0.1)
    tf.losses.add_loss(tf.reduce_mean(tf.nn.weighted_cross_entropy_with_logits(hot, logits, 2.0)))
    loss = tf.losses.get_total_loss()
    hits = tf.reduce_mean(tf.cast(tf.nn.in_top_k(logits, y[0], 2), tf.float32), name="hits")
    train = tf.train.GradientDescentOptimizer(0.05).minimize(loss)
    return Case([train], [loss, hits], dict([x, y]), {share: rng.random((ROWS, 1), "float32")})


@model("ref")
def convolutions(rng):
    x = data(rng, "x", 7, 6, 2)
    h = convolutional.conv2d(
        tf.pad(x[0], [[0, 0], [1, 0], [0, 1], [0, 0]]), 3, 3, 2, "same", activation="selu"
    )
    h = convolutional.conv2d_transpose(tf.nn.lrn(h, 1, 2.0, 0.3, 0.75), 2, 3, 2, activation=tf.nn.leaky_relu)
    h = convolutional.separable_conv2d(h, 3, 2, depth_multiplier=2, activation=tf.nn.relu6)
    h = tf.nn.atrous_conv2d(h, weights(rng, "atrous", 2, 2, 3, 2), 2, "SAME")
    h = tf.image.resize_bilinear(pooling.average_pooling2d(h, 3, 2, "same"), [5, 6])
    h = tf.image.resize_nearest_neighbor(tf.pad(h, [[0, 0], [1, 2], [0, 0], [0, 0]], "REFLECT"), [4, 8])
    h = convolutional.conv3d(tf.reshape(h, [-1, 4, 4, 2, 2]), 2, 2, padding="same", activation="softsign")
    h = pooling.average_pooling3d(pooling.max_pooling3d(h, 2, 1, "same"), 2, 1)
    h = pooling.max_pooling1d(convolutional.conv1d(tf.reshape(h, [-1, 9, 2]), 2, 3), 2, 2)
    loss = tf.reduce_mean(tf.square(h - 1), name="loss")
    return Case([tf.train.GradientDescentOptimizer(0.2).minimize(loss)], [loss], dict([x]))


@model("ref")
def tensors(rng):
    """Slices, joins and reductions with their gradients, in float64, and constants of every size."""
    x, w = data(rng, "x", 4, dtype="float64"), weights(rng, "w", 4, 6, dtype="float64")
    h = tf.nn.leaky_relu(x[0] @ w, 0.1)
    a, b, c = tf.split(h, 3, 1)
    cube = tf.transpose(tf.stack([a, b * c, tf.reverse(c, [1])], 1), [0, 2, 1])
    parts = [
        tf.concat([h[:, ::-2], h[:, 1, None], h[..., -1:]], 1) ** 3.0,
        tf.reduce_prod(cube, [1]) / tf.sqrt(1 + tf.square(tf.reduce_max(cube, 1))),
        tf.matmul(cube, cube, transpose_b=True),
        tf.einsum("bij,bkj->bik", cube, tf.tile(cube, [1, 2, 1])),
        tf.where(a > 0, tf.log1p(tf.abs(a)), tf.reciprocal(2 - tf.minimum(a, 0))),
        tf.reduce_logsumexp(h @ tf.constant(rng.normal(size=(6, 20))), 1),
        tf.cumsum(h, 1) * tf.constant([0.1, 0.2, 0.3, 0.4, 0.5, np.pi], tf.float64),
        tf.nn.top_k(h, 2).values - (tf.unstack(cube, axis=2)[1] - b),
        tf.gather(h, [4, 0, 4], axis=1) + tf.ones([200, 3], tf.float64)[:ROWS],
    ]
    loss = tf.add_n([tf.reduce_mean(tf.sin(part)) for part in parts], name="loss")
    return Case([tf.train.GradientDescentOptimizer(0.1).minimize(loss)], [loss], dict([x]))


@model("ref")
def exact_types(rng):
    """Where TensorFlow's integers and float32 constants differ from a spec's. No rounding is allowed."""
    small, whole = (
        data(rng, "small", 5, dtype="uint8", below=256),
        data(rng, "whole", 5, dtype="int32", below=50),
    )
    count = tf.get_variable("step", initializer=np.int32(0))
    signed = whole[0] - 25
    results = {
        "wrapped": small[0] * 3 + 200,
        "wrapped_sum": tf.reduce_sum(small[0], 1),
        "whole_mean": tf.reduce_mean(signed, 1),
        "towards_zero": tf.raw_ops.Div(x=signed, y=7),
        "truncated": tf.truncatediv(signed, 7),
        "whole_power": signed**3 + 2 ** (whole[0] % 9),
        "segment_mean": tf.segment_mean(signed, [0] * (ROWS - 2) + [1, 1]),
        "scattered": tf.scatter_nd(whole[0][:1, :1] % 3, tf.constant([7], tf.int64), [3]),
        "floored": signed // 7 * 100 + signed % 7,
        "absorbed": tf.constant(1e8) + tf.constant(1.0) - tf.constant(1e8),
        "widened": tf.cast(tf.constant(0.1), tf.float64),
        "negated": (-(tf.constant(2.0) ** tf.constant(2.0))) - tf.constant(-3.0) ** tf.constant(2.0),
        "inf": tf.minimum(tf.cast(signed, tf.float32), np.inf),
        "0/half": tf.cast(signed, tf.float16) * 0.1,
    }
    fetch = [tf.identity(value, name) for name, value in results.items()]
    return Case([tf.assign_add(count, 1)], fetch, dict([small, whole]))


@model("ref", "resource")
def embeddings(rng):
    """A partitioned table, bags of rows, and both sampled losses."""
    ids, y = data(rng, "ids", 2, dtype="int64", below=11), data(rng, "y", 1, dtype="int64", below=7)
    table = tf.get_variable("table", [11, 3], partitioner=tf.fixed_size_partitioner(2))
    bags, out, bias = weights(rng, "bags", 11, 3), weights(rng, "out", 7, 3), weights(rng, "bias", 7)
    places = tf.where(ids[0] > 4)
    sparse = tf.SparseTensor(places, tf.gather_nd(ids[0], places), tf.shape(ids[0], out_type=tf.int64))
    h = tf.reduce_sum(tf.nn.embedding_lookup(table, ids[0]), 1)
    h += tf.nn.safe_embedding_lookup_sparse(bags, sparse)
    sampled = tf.nn.log_uniform_candidate_sampler(y[0], 1, 3, True, 7, name="sampler")
    terms = [
        loss(out, bias, y[0], h, 3, 7, 1, sampled) for loss in (tf.nn.nce_loss, tf.nn.sampled_softmax_loss)
    ]
    loss = tf.reduce_mean(tf.add_n(terms), name="loss")
    draws = np.array([0, 4, 2]), rng.random((ROWS, 1), "float32"), rng.random(3, "float32")
    train = tf.train.AdagradOptimizer(0.3).minimize(loss)
    return Case([train], [loss], dict([ids, y]), cut=dict(zip(sampled, draws, strict=True)))


@model("ref")
def feature_columns(rng):
    """A wide and deep model."""
    x, ids, y = data(rng, "x", 1), data(rng, "ids", 2, dtype="int64", below=5), data(rng, "y", 1)
    columns, features = tf.feature_column, {"x": x[0], "ids": ids[0]}
    number, category = columns.numeric_column("x"), columns.categorical_column_with_identity("ids", 5)
    buckets = columns.bucketized_column(number, [-1.0, 0.0, 0.7])
    deep = [number, buckets, columns.embedding_column(category, 2), columns.indicator_column(category)]
    guess = core.dense(columns.input_layer(features, deep), 1) + columns.linear_model(
        features, [buckets, category]
    )
    loss = tf.losses.mean_squared_error(y[0], guess)
    return Case([tf.train.FtrlOptimizer(0.1).minimize(loss)], [loss], dict([x, ids, y]))


@model("ref", "resource")
def replicas(rng):
    """Recorded as two workers would run it: see `record.py`."""
    # TensorFlow's sparse accumulator is wrong unless a gradient's rows are sorted and distinct.
    rows = np.concatenate([np.sort(rng.permutation(9)[:ROWS]) for _ in range(STEPS)])
    ids, step = (tf.placeholder(tf.int64, [None], "ids"), rows), tf.train.get_or_create_global_step()
    h = tf.gather(weights(rng, "table", 9, 3), ids[0]) @ weights(rng, "w", 3, 2)
    loss = tf.reduce_mean(tf.square(h - 1), name="loss")
    averages = tf.train.ExponentialMovingAverage(0.5), tf.trainable_variables()
    optimizer = tf.train.SyncReplicasOptimizer(tf.train.MomentumOptimizer(0.1, 0.9), 2, 2, *averages)
    train = optimizer.minimize(loss, step)
    tf.add_to_collection("refill", optimizer.get_chief_queue_runner().enqueue_ops[0])
    return Case([train], [loss], dict([ids]))


@model("resource")
def races(rng):
    """Reads that edges put before, between and after updates, saved under other names."""
    a, b = tf.get_variable("a", initializer=1.0), tf.get_variable("b", initializer=10.0)
    before_a, before_b = a.read_value(), b.read_value()
    with tf.control_dependencies([before_a, before_b]):
        swap = [a.assign(before_b + 1, read_value=False), b.assign(before_a * 2, read_value=False)]
    with tf.control_dependencies(swap):
        between = a.read_value()
    with tf.control_dependencies([between]), tf.control_dependencies([a.assign_add(5.0, read_value=False)]):
        mixed = tf.stack([before_a, between, a.read_value()], name="mixed")
    return Case([mixed], [mixed], saver=tf.train.Saver({"first": a, "b": b}))


@model("v2")
def keras(rng):
    """An unrolled recurrent layer, attention and Keras's own optimizer."""
    ids, y = data(rng, "ids", 3, dtype="int32", below=8), data(rng, "y", dtype="int64", below=2)
    h = layers.GRU(4, unroll=True, return_sequences=True)(layers.Embedding(8, 3)(ids[0]))
    h = layers.LayerNormalization()(h + layers.Attention()([h, h]))
    guess = layers.Dense(2, "softmax")(layers.Activation("gelu")(layers.GlobalMaxPooling1D()(h)))
    loss = tf.reduce_mean(tf_keras.losses.sparse_categorical_crossentropy(y[0], guess), name="loss")
    optimizer = tf_keras.optimizers.legacy.Adam(0.01, epsilon=1e-3)
    train = tf.group(optimizer.get_updates(loss, tf.trainable_variables()), name="train")
    saver = tf.train.Saver(list(dict.fromkeys([*tf.global_variables(), *optimizer.variables()])))
    return Case([train], [loss], dict([ids, y]), saver=saver)


@model("ref")
def unsupported(rng):
    """Only imported, never run."""
    w = weights(rng, "w", 2)
    rows = tf.data.make_one_shot_iterator(tf.data.Dataset.from_tensors(np.ones(2, "float32"))).get_next()
    piped = tf.train.GradientDescentOptimizer(0.5, name="piped").minimize(tf.reduce_sum(rows * w))
    word = tf.placeholder(tf.string, [], "word")
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1.0]), 0.0)
    pieces = [
        tf.while_loop(lambda x: x < 9, lambda x: x * 2, [1.0], name="loop"),
        tf.py_func(lambda: np.float32(1), [], tf.float32, name="callback"),
        tf.strings.to_number(tf.read_file(word, name="reader"), name="parsed"),
        table.lookup(word),
        tf.linalg.det(tf.eye(2) * w, name="determinant"),
    ]
    tf.assign_add(w, tf.stack([tf.add_n(pieces)] * 2), name="everything")
    with tf.control_dependencies([tf.write_file("written.txt", "text", name="writer")]):
        tf.assign_add(w, [1.0, 1.0], name="after_writing")
    with tf.control_dependencies([tf.assert_less(w, 100.0), tf.print(w)]):
        tf.assign_add(w, [60.0, 60.0], name="checked")
    flag = tf.get_variable("flag", initializer=True)

    def branch(new_flag, amount):
        with tf.control_dependencies([tf.assign(flag, new_flag)]):
            return tf.assign_add(w, tf.fill([2], amount))

    tf.cond(tf.identity(flag), lambda: branch(False, 1.0), lambda: branch(True, 10.0), name="toggle")
    return Case([], [piped])
