"""The 18 update rules behind the Apply ops, each written once for a single element.

A rule's parameters are its dense op's, in order. Its brackets are TensorFlow's: they decide the
last bit. A prime marks a new value, and soft(x, c) = sign(x) * max(|x| - c, 0).
"""

from collections.abc import Sequence
from typing import TypeAlias

from trainops.compiler.scalar.algebra import equal, exp, maximum, rsqrt, sign, sqrt, where
from trainops.compiler.scalar.formula import Scalar
from trainops.optim.family import Family

S: TypeAlias = Scalar


def _soft(x: S, threshold: S) -> S:
    return where(threshold > 0, sign(x) * maximum(abs(x) - threshold, 0), x)


def _larger(x: S, y: S) -> S:
    """Eigen's max, which keeps `x` when `y` is NaN."""
    return where(x < y, y, x)


_UNREGULARISED = {"l1": 0.0, "l2": 0.0}
_ADAM = {"lr": 0.001, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8}
_RMSPROP = {"rho": 0.9, "momentum": 0.0, "epsilon": 1e-10}
_FTRL = {**_UNREGULARISED, "lr_power": -0.5}
_PROXIMAL_LIMITS = {"lr": ">", "l1": ">=", "l2": ">="}
_FTRL_LIMITS = {**_PROXIMAL_LIMITS, "lr_power": "<="}


@Family({})
def GradientDescent(var: S, alpha: S, delta: S) -> Sequence[S]:
    """Plain descent: var' = var - delta * alpha."""
    return [var - delta * alpha]


@Family({}, _UNREGULARISED, sparse=True, complex=False)
def ProximalGradientDescent(var: S, alpha: S, l1: S, l2: S, delta: S) -> Sequence[S]:
    """Descent with L1 and L2 shrinkage (FOBOS).

    var' = soft(var - grad * alpha, alpha * l1) / (1 + l2 * alpha)
    """
    return [_soft(var - delta * alpha, where(l1 > 0, alpha * l1, 0)) / (1 + l2 * alpha)]


@Family({"accum": 0}, sparse=True)
def Momentum(var: S, accum: S, lr: S, grad: S, momentum: S, *, use_nesterov: bool = False) -> Sequence[S]:
    """Descent with momentum.

    accum' = accum * momentum + grad
    var'   = var - accum' * lr, or with use_nesterov var - (grad * lr + accum' * momentum * lr)
    """
    accum = accum * momentum + grad
    return var - (grad * lr + accum * momentum * lr if use_nesterov else accum * lr), accum


@Family({"accum": 0}, sparse=True, ref=False)
def KerasMomentum(
    var: S, accum: S, lr: S, grad: S, momentum: S, *, use_nesterov: bool = False
) -> Sequence[S]:
    """Momentum with the learning rate inside the velocity.

    accum' = accum * momentum - grad * lr
    var'   = var + accum', or with use_nesterov var + (accum' * momentum - grad * lr)
    """
    accum = accum * momentum - grad * lr
    return var + (accum * momentum - grad * lr if use_nesterov else accum), accum


@Family({"accum": 0.1}, sparse=True)
def Adagrad(var: S, accum: S, lr: S, grad: S, *, update_slots: bool = True) -> Sequence[S]:
    """Adagrad without an epsilon.

    accum' = accum + grad^2, unless update_slots is false
    var'   = var - grad * lr / sqrt(accum')
    """
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr * rsqrt(accum), accum


@Family({"accum": 0.1}, {"epsilon": 1e-7}, sparse=True)
def AdagradV2(var: S, accum: S, lr: S, epsilon: S, grad: S, *, update_slots: bool = True) -> Sequence[S]:
    """Adagrad with an epsilon outside the root.

    accum' = accum + grad^2, unless update_slots is false
    var'   = var - grad * lr / (sqrt(accum') + epsilon)
    """
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr / (sqrt(accum) + epsilon), accum


@Family({"accum": 0.1}, _UNREGULARISED, sparse=True, limits=_PROXIMAL_LIMITS, complex=False)
def ProximalAdagrad(var: S, accum: S, lr: S, l1: S, l2: S, grad: S) -> Sequence[S]:
    """Adagrad with L1 and L2 shrinkage.

    accum' = accum + grad^2;  k = lr / sqrt(accum')
    var'   = soft(var - grad * k, k * l1) / (1 + l2 * k)
    """
    accum = accum + grad * grad
    rate = lr * rsqrt(accum)
    return _soft(var - grad * rate, rate * l1) / (1 + l2 * rate), accum


@Family(
    {"gradient_accumulator": 0, "gradient_squared_accumulator": 0.1},
    _UNREGULARISED,
    sparse=True,
    complex=False,
    rebuilds_from="gradient_accumulator",
)
def AdagradDA(
    var: S,
    gradient_accumulator: S,
    gradient_squared_accumulator: S,
    grad: S,
    lr: S,
    l1: S,
    l2: S,
    global_step: S,
) -> Sequence[S]:
    """Adagrad by dual averaging, which rebuilds var from its two accumulators s and q.

    s'   = s + grad;  q' = q + grad^2;  t = global_step
    var' = -lr * soft(s', t * l1) / (l2 * t * lr + sqrt(q'))
    """
    summed, squared = gradient_accumulator + grad, gradient_squared_accumulator + grad * grad
    shrunk = _soft(summed, global_step * l1)
    return -lr * shrunk / (l2 * (global_step * lr) + sqrt(squared)), summed, squared


@Family({"accum": 0, "accum_update": 0}, {"lr": 0.001, "rho": 0.95, "epsilon": 1e-8}, sparse=True)
def Adadelta(var: S, accum: S, accum_update: S, lr: S, rho: S, epsilon: S, grad: S) -> Sequence[S]:
    """Adadelta, scaled by lr.

    accum'        = accum * rho + grad^2 * (1 - rho)
    d             = sqrt(accum_update + epsilon) / sqrt(accum' + epsilon) * grad
    var'          = var - d * lr
    accum_update' = accum_update * rho + d^2 * (1 - rho)
    """
    accum = accum * rho + grad * grad * (1 - rho)
    change = sqrt(accum_update + epsilon) * rsqrt(accum + epsilon) * grad
    return var - change * lr, accum, accum_update * rho + change * change * (1 - rho)


@Family({"ms": 1, "mom": 0}, _RMSPROP, sparse=True)
def RMSProp(var: S, ms: S, mom: S, lr: S, rho: S, momentum: S, epsilon: S, grad: S) -> Sequence[S]:
    """RMSProp with momentum, and epsilon inside the root.

    ms'  = ms + (grad^2 - ms) * (1 - rho)
    mom' = mom * momentum + grad * lr / sqrt(ms' + epsilon)
    var' = var - mom'
    """
    ms = ms + (grad * grad - ms) * (1 - rho)
    mom = mom * momentum + grad * lr / sqrt(ms + epsilon)
    return var - mom, ms, mom


@Family({"mg": 0, "ms": 1, "mom": 0}, _RMSPROP, sparse=True)
def CenteredRMSProp(
    var: S, mg: S, ms: S, mom: S, lr: S, rho: S, momentum: S, epsilon: S, grad: S
) -> Sequence[S]:
    """RMSProp that divides by the gradient's standard deviation.

    mg'  = mg + (grad - mg) * (1 - rho);  ms' = ms + (grad^2 - ms) * (1 - rho)
    mom' = mom * momentum + grad * lr / sqrt(ms' - mg'^2 + epsilon)
    var' = var - mom'
    """
    mg = mg + (grad - mg) * (1 - rho)
    ms = ms + (grad * grad - ms) * (1 - rho)
    mom = mom * momentum + grad * lr / sqrt((ms - mg * mg) + epsilon)
    return var - mom, mg, ms, mom


def _ftrl(
    var: S, accum: S, linear: S, grad: S, pull: S, lr: S, l1: S, l2: S, lr_power: S, scaled: bool
) -> Sequence[S]:
    def power(x: S) -> S:
        return where(equal(lr_power, -0.5), sqrt(x), x**-lr_power)

    grown = accum + grad * grad
    if scaled:
        linear = linear + (pull * lr - (power(grown) - power(accum)) * var)
        l1, quadratic = l1 * lr, power(grown) + 2 * l2 * lr
    else:
        linear = linear + (pull - (power(grown) - power(accum)) / lr * var)
        quadratic = power(grown) / lr + 2 * l2
    return where(abs(linear) > l1, (l1 * sign(linear) - linear) / quadratic, 0), grown, linear


@Family(
    {"accum": 0.1, "linear": 0},
    _FTRL,
    sparse=True,
    limits=_FTRL_LIMITS,
    complex=False,
    rebuilds_from="linear",
)
def Ftrl(
    var: S,
    accum: S,
    linear: S,
    grad: S,
    lr: S,
    l1: S,
    l2: S,
    lr_power: S,
    *,
    multiply_linear_by_lr: bool = False,
) -> Sequence[S]:
    """Follow the regularised leader, which rebuilds var from its slots. P(x) = x^-lr_power.

    accum'  = accum + grad^2
    linear' = linear + grad - (P(accum') - P(accum)) / lr * var
    var'    = -soft(linear', l1) / (P(accum') / lr + 2 * l2)

    With multiply_linear_by_lr, linear is stored times lr.
    """
    return _ftrl(var, accum, linear, grad, grad, lr, l1, l2, lr_power, multiply_linear_by_lr)


@Family(
    {"accum": 0.1, "linear": 0},
    {**_FTRL, "l2_shrinkage": 0.0},
    sparse=True,
    limits={**_FTRL_LIMITS, "l2_shrinkage": ">="},
    complex=False,
    rebuilds_from="linear",
)
def FtrlV2(
    var: S,
    accum: S,
    linear: S,
    grad: S,
    lr: S,
    l1: S,
    l2: S,
    l2_shrinkage: S,
    lr_power: S,
    *,
    multiply_linear_by_lr: bool = False,
) -> Sequence[S]:
    """Ftrl in which linear, but not accum, sees grad + 2 * l2_shrinkage * var."""
    pull = grad + 2 * l2_shrinkage * var
    return _ftrl(var, accum, linear, grad, pull, lr, l1, l2, lr_power, multiply_linear_by_lr)


@Family({"m": 0, "v": 0}, _ADAM)
def Adam(
    var: S,
    m: S,
    v: S,
    beta1_power: S,
    beta2_power: S,
    lr: S,
    beta1: S,
    beta2: S,
    epsilon: S,
    grad: S,
    *,
    use_nesterov: bool = False,
) -> Sequence[S]:
    """Adam, with epsilon added before bias correction; PyTorch and optax add it after.

    alpha = lr * sqrt(1 - beta2_power) / (1 - beta1_power)
    m'    = m + (grad - m) * (1 - beta1);  v' = v + (grad^2 - v) * (1 - beta2)
    var'  = var - m' * alpha / (sqrt(v') + epsilon)

    With use_nesterov, the last m' is grad * (1 - beta1) + beta1 * m'.
    """
    alpha = lr * sqrt(1 - beta2_power) / (1 - beta1_power)
    m = m + (grad - m) * (1 - beta1)
    v = v + (grad * grad - v) * (1 - beta2)
    direction = grad * (1 - beta1) + beta1 * m if use_nesterov else m
    return var - direction * alpha / (sqrt(v) + epsilon), m, v


@Family({"m": 0, "v": 0, "vhat": 0}, _ADAM, ref=False, complex=False)
def AdamWithAmsgrad(
    var: S,
    m: S,
    v: S,
    vhat: S,
    beta1_power: S,
    beta2_power: S,
    lr: S,
    beta1: S,
    beta2: S,
    epsilon: S,
    grad: S,
) -> Sequence[S]:
    """Adam that divides by sqrt(vhat') + epsilon, where vhat' = max(vhat, v')."""
    alpha = lr * sqrt(1 - beta2_power) / (1 - beta1_power)
    m = m + (grad - m) * (1 - beta1)
    v = v + (grad * grad - v) * (1 - beta2)
    vhat = _larger(vhat, v)
    return var - m * alpha / (sqrt(vhat) + epsilon), m, v, vhat


@Family({"m": 0, "v": 0}, _ADAM, complex=False)
def AdaMax(var: S, m: S, v: S, beta1_power: S, lr: S, beta1: S, beta2: S, epsilon: S, grad: S) -> Sequence[S]:
    """Adam with the infinity norm.

    m'   = m + (grad - m) * (1 - beta1);  v' = max(beta2 * v, |grad|)
    var' = var - lr / (1 - beta1_power) * m' / (v' + epsilon)
    """
    m = m + (grad - m) * (1 - beta1)
    v = _larger(beta2 * v, abs(grad))
    return var - lr / (1 - beta1_power) * (m / (v + epsilon)), m, v


@Family({"m": 0}, {"lr": 0.1, "alpha": 1.0, "sign_decay": 1.0, "beta": 0.9}, complex=False)
def AddSign(var: S, m: S, lr: S, alpha: S, sign_decay: S, beta: S, grad: S) -> Sequence[S]:
    """Descent that goes further where the gradient agrees with its average.

    m'   = m * beta + grad * (1 - beta)
    var' = var - lr * (alpha + sign_decay * sign(grad) * sign(m')) * grad
    """
    m = m * beta + grad * (1 - beta)
    return var - lr * (alpha + sign_decay * (sign(grad) * sign(m))) * grad, m


@Family({"m": 0}, {"lr": 0.1, "logbase": 1.0, "sign_decay": 1.0, "beta": 0.9}, complex=False)
def PowerSign(var: S, m: S, lr: S, logbase: S, sign_decay: S, beta: S, grad: S) -> Sequence[S]:
    """AddSign with an exponential scale.

    m'   = m * beta + grad * (1 - beta)
    var' = var - lr * exp(logbase * sign_decay * sign(grad) * sign(m')) * grad
    """
    m = m * beta + grad * (1 - beta)
    return var - lr * exp(logbase * sign_decay * (sign(grad) * sign(m))) * grad, m
