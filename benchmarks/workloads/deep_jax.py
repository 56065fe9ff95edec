"""The deep networks in JAX, each step compiled whole. The batch norms keep no moving averages."""

from typing import Any

from benchmarks.workloads.peer_networks import Arrays, Trainer, jax_trainer
from benchmarks.workloads.resnet import resnet


def _dense(w: Arrays, h: Any, name: str) -> Any:
    return h @ w[f"{name}/kernel"].reshape(h.shape[-1], -1) + w[f"{name}/bias"].ravel()


def _norm(w: Arrays, h: Any, name: str, axes: tuple[int, ...] = (-1,)) -> Any:
    import jax

    return jax.nn.standardize(h, axes, epsilon=1e-3) * w[f"{name}/gamma"] + w[f"{name}/beta"]


def _resnet(w: Arrays, x: Any) -> Any:
    import jax

    def normed(h: Any, name: str, stride: int) -> Any:
        kernel, layouts = w[f"{name}/conv/kernel"], ("NHWC", "HWIO", "NHWC")
        h = jax.lax.conv_general_dilated(h, kernel, (stride, stride), "SAME", dimension_numbers=layouts)
        return _norm(w, h, f"{name}/norm", (0, 1, 2))

    return _dense(w, resnet(x, normed, jax.nn.relu).mean((1, 2)), "logits")


def _lstm(w: Arrays, x: Any) -> Any:
    import jax
    from jax import numpy as jnp

    def cell(state: Any, inputs: Any) -> Any:
        i, f, g, o = jnp.split(inputs + state[0] @ recurrent, 4, 1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    recurrent = w["memory/recurrent_kernel"]
    zeros = jnp.zeros((len(x), len(recurrent)))
    _, states = jax.lax.scan(cell, (zeros, zeros), _dense(w, x.swapaxes(0, 1), "memory"))
    return _dense(w, states, "logits").swapaxes(0, 1)


def _transformer(w: Arrays, x: Any) -> Any:
    import jax

    h = (w["tokens/embeddings"][x] + w["places"]).reshape(x.size, -1)
    for name in (f"body/{i}" for i in range(4)):
        before = _norm(w, h, f"{name}/before")
        qkv = [_dense(w, before, f"{name}/seen/{each}") for each in ("query", "key", "value")]
        seen = jax.nn.dot_product_attention(*(each.reshape(*x.shape, 4, -1) for each in qkv), is_causal=True)
        h = h + _dense(w, seen.reshape(h.shape), f"{name}/seen/output")
        up = _dense(w, _norm(w, h, f"{name}/between"), f"{name}/up")
        h = h + _dense(w, jax.nn.gelu(up, approximate=False), f"{name}/down")
    return _dense(w, _norm(w, h, "norm"), "logits").reshape(*x.shape, -1)


def trainer(model: str, start: Arrays, data: Arrays) -> Trainer:
    import optax

    def loss(w: Arrays, x: Any, y: Any) -> Any:
        return optax.softmax_cross_entropy_with_integer_labels(logits(w, x), y).mean()

    logits = {"resnet": _resnet, "lstm": _lstm, "transformer": _transformer}[model]
    return jax_trainer(loss, start, data, in_one_scan=False)
