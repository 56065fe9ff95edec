"""Trains the models of training.py in TensorFlow. A result is the losses, then each variable."""

import numpy as np

from tests.reference import training, updates
from tests.reference.case import F32, F64
from tests.reference.session import new_session, tf

train, nn = tf.compat.v1.train, tf.nn

_KEYWORDS = {
    "lr": "learning_rate",
    "lr_power": "learning_rate_power",
    **{name: f"{name}_regularization_strength" for name in ("l1", "l2", "l2_shrinkage")},
}


def lookup(table, w, ids, y):
    return tf.reduce_mean((tf.linalg.matvec(tf.gather(table, ids), w) - y) ** 2)


def mlp(w1, b1, w2, b2, x, y):
    return tf.reduce_mean(nn.sparse_softmax_cross_entropy_with_logits(y, nn.relu(x @ w1 + b1) @ w2 + b2))


def conv(k1, b, k2, x, y):
    pooled = nn.max_pool2d(nn.relu(nn.bias_add(nn.conv2d(x, k1, 1, "SAME"), b)), 3, 2, "SAME")
    logits = tf.reduce_mean(nn.conv2d(pooled, k2, 2, "VALID"), [1, 2])
    return tf.reduce_mean(nn.sparse_softmax_cross_entropy_with_logits(y, logits))


def embedding(words, bias, u, v, y):
    logits = tf.reduce_sum(tf.gather(words, u) * tf.reduce_mean(tf.gather(words, v), 1), 1)
    return tf.reduce_mean(nn.sigmoid_cross_entropy_with_logits(y, logits + tf.gather(bias, u)))


class RawOptimizer(train.Optimizer):
    """For the families that tf.compat.v1.train lacks."""

    def __init__(self, family, settings, step):
        super().__init__(False, family)
        number = tf.cast(step + 1, F64)
        betas = {"AdaMax": ["beta1"], "AdamWithAmsgrad": ["beta1", "beta2"]}.get(family, [])
        self.settings = {name: np.float64(x) for name, x in settings.items()}
        self.settings |= {f"{beta}_power": settings[beta] ** number for beta in betas}

    def _slots_of(self, var):
        start = tf.fill(var.shape, tf.constant(0.1 if self._name == "AdagradV2" else 0, F64))
        names = updates.FAMILIES[self._name][0].split()
        return {name: self._get_or_make_slot(var, start, name, name).handle for name in names}

    def _apply(self, kind, var, **arguments):
        op = getattr(tf.raw_ops, f"Resource{kind}Apply{self._name}")
        return op(var=var.handle, **self._slots_of(var), **self.settings, **arguments)

    def _create_slots(self, var_list):
        for var in var_list:
            self._slots_of(var)

    def _resource_apply_dense(self, grad, var):
        return self._apply("", var, grad=grad)

    def _resource_apply_sparse(self, grad, var, indices):
        if self._name in updates.DENSE_ONLY:
            return self._apply("", var, grad=tf.scatter_nd(indices[:, None], grad, var.shape))
        return self._apply("Sparse", var, grad=grad, indices=indices)


def make_optimizer(step, optimizer, **settings):
    name = {"CenteredRMSProp": "RMSProp", "FtrlV2": "Ftrl"}.get(optimizer, optimizer)
    if not hasattr(train, f"{name}Optimizer"):
        return RawOptimizer(optimizer, settings, step)
    keywords = _KEYWORDS | ({"rho": "decay"} if name == "RMSProp" else {})
    extra = {"CenteredRMSProp": {"centered": True}, "AdagradDA": {"global_step": step}}.get(optimizer, {})
    return getattr(train, f"{name}Optimizer")(**{keywords.get(k, k): x for k, x in settings.items()}, **extra)


def trajectory(model, loss_of, settings, steps, dtype=F64, clip_norm=None):
    with new_session() as session:
        step = tf.compat.v1.placeholder(tf.int64, [])
        variables = {name: tf.Variable(x.astype(dtype)) for name, x in model["variables"].items()}
        data = {
            k: tf.constant(x.astype(dtype) if x.dtype == F64 else x)[step] for k, x in model["data"].items()
        }
        loss = loss_of(**variables, **data)
        gradients = tf.gradients(loss, list(variables.values()))
        if clip_norm:  # Made dense first, or the norm would count repeated rows apart.
            gradients, _ = tf.clip_by_global_norm(list(map(tf.convert_to_tensor, gradients)), clip_norm)
        if settings["optimizer"].startswith("Proximal"):  # These two do not convert their settings.
            settings = {"l1": 0, "l2": 0} | settings
            settings = {k: x if k == "optimizer" else dtype.type(x) for k, x in settings.items()}
        optimizer = make_optimizer(step, **settings)
        with tf.control_dependencies([loss, *(getattr(g, "values", g) for g in gradients)]):
            update = optimizer.apply_gradients(zip(gradients, variables.values(), strict=True))
        session.run(tf.compat.v1.global_variables_initializer())
        losses = [session.run([loss, update], {step: i})[0] for i in range(steps)]
        return [np.array(losses), *session.run(list(variables.values()))]


def results():
    found, steps = {}, training.OPTIMIZER_STEPS
    for title, table, dtype in (("set", training.OPTIMIZERS, F64), ("default", training.REQUIRED, F32)):
        for name, settings in table.items():
            found[f"{title}/{name}"] = trajectory(
                training.LOOKUP, lookup, {"optimizer": name, **settings}, steps, dtype
            )
    adam = {"optimizer": "Adam", **training.OPTIMIZERS["Adam"]}
    found["clipped"] = trajectory(training.LOOKUP, lookup, adam, steps, clip_norm=6.0)
    for function in (mlp, conv, embedding):
        model = training.MODELS[function.__name__]
        for dtype in (F32, F64):
            found[f"{function.__name__}/{dtype}"] = trajectory(
                model, function, model["train"], training.STEPS, dtype
            )
    return found
