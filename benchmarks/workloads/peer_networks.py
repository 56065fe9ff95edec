"""The networks in JAX, PyTorch and TensorFlow, each in the fastest plain form found for it.

As a script, `PEER FOLDER STEPS` restores the small MLP, trains it, saves it and prints the last loss.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

LR = 1e-3
Arrays = dict[str, Any]


class Network(NamedTuple):
    """3x3 convolutions with 2x2 pooling, then dense layers. A measurement takes `epochs` epochs."""

    title: str
    image: tuple[int, ...]
    filters: tuple[int, ...]
    widths: tuple[int, ...]
    batch: int
    rows: int
    epochs: int

    @property
    def layers(self) -> int:
        return len(self.filters) + len(self.widths)

    @property
    def names(self) -> list[str]:
        return [f"{kind}{i}" for i in range(self.layers) for kind in "wb"]

    @property
    def steps(self) -> int:
        return self.epochs * self.rows // self.batch


class Trainer(NamedTuple):
    """`run` takes a row of indices for each step and gives the losses. `state` lists what to save."""

    run: Callable[[Any], Any]
    state: Callable[[], list[Any]]


def read_arrays(path: Path) -> Arrays:
    with h5py.File(path) as file:
        names: list[str] = []
        file.visit(names.append)
        return {name: file[name][()] for name in names if isinstance(file[name], h5py.Dataset)}


def _forward(
    net: Network, params: Any, h: Any, conv_pool: Callable[..., Any], dense: Callable[..., Any], relu: Any
) -> Any:
    for i in range(net.layers):
        w, b = params[2 * i], params[2 * i + 1]
        h = conv_pool(h, w, b) if i < len(net.filters) else dense(h, w, b)
        h = relu(h) if len(net.filters) <= i < net.layers - 1 else h
    return h


def _jax(net: Network, start: Arrays, data: Arrays) -> Trainer:
    import jax
    import optax

    def conv_pool(h: Any, w: Any, b: Any) -> Any:
        h = jax.lax.conv_general_dilated(h, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        return jax.lax.reduce_window(
            jax.nn.relu(h + b), -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"
        )

    def loss(params: Any, x: Any, y: Any) -> Any:
        logits = _forward(
            net, params, x, conv_pool, lambda h, w, b: h.reshape(len(h), -1) @ w + b, jax.nn.relu
        )
        return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()

    def step(state: Any, x: Any, y: Any, rows: Any) -> Any:
        value, gradients = jax.value_and_grad(loss)(state[0], x[rows], y[rows])
        updates, slots = adam.update(gradients, state[1])
        return (optax.apply_updates(state[0], updates), slots), value

    def scan(state: Any, x: Any, y: Any, batches: Any) -> Any:
        return jax.lax.scan(lambda carried, rows: step(carried, x, y, rows), state, batches)

    def run(batches: Any) -> Any:
        nonlocal state
        if not net.filters:
            state, losses = compiled(state, x, y, batches)
            return np.asarray(losses)
        losses = []  # Convolutions inside lax.scan take a slower path.
        for rows in batches:
            state, value = compiled(state, x, y, rows)
            losses.append(value)
        return np.asarray(losses)

    adam, compiled = optax.adam(LR), jax.jit(step if net.filters else scan, donate_argnums=0)
    params, x, y = jax.device_put(([start[name] for name in net.names], data["x"], data["y"]))
    state = params, adam.init(params)
    return Trainer(run, lambda: list(jax.tree.leaves(state)))


def _torch(net: Network, start: Arrays, data: Arrays) -> Trainer:
    import torch
    from torch.nn import functional

    def channels_first(array: Any, order: tuple[int, ...]) -> Any:
        tensor = torch.from_numpy(array)
        return (
            tensor.permute(order).contiguous(memory_format=torch.channels_last) if array.ndim == 4 else tensor
        )

    def conv_pool(h: Any, w: Any, b: Any) -> Any:
        return functional.max_pool2d(functional.conv2d(h, w, b, padding=1).relu_(), 2)

    def dense(h: Any, w: Any, b: Any) -> Any:
        return torch.addmm(b, h.permute(0, 2, 3, 1).flatten(1) if h.ndim == 4 else h, w)

    def run(batches: Any) -> Any:
        losses = []
        for rows in torch.from_numpy(batches):
            images = x[rows].permute(0, 3, 1, 2) if net.filters else x[rows]
            loss = functional.cross_entropy(
                _forward(net, params, images, conv_pool, dense, torch.relu), y[rows]
            )
            adam.zero_grad()
            loss.backward()
            adam.step()
            losses.append(loss.item())
        return losses

    params = [channels_first(start[name], (3, 2, 0, 1)).requires_grad_() for name in net.names]
    x, y = torch.from_numpy(data["x"]), torch.from_numpy(data["y"])
    adam = torch.optim.Adam(params, LR, fused=True)
    return Trainer(run, lambda: [t.detach() for p in params for t in (p, *adam.state[p].values())])


def _tensorflow(net: Network, start: Arrays, data: Arrays) -> Trainer:
    import tensorflow as tf

    def conv_pool(h: Any, w: Any, b: Any) -> Any:
        return tf.nn.max_pool2d(tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(h, w, 1, "SAME"), b)), 2, 2, "VALID")

    def dense(h: Any, w: Any, b: Any) -> Any:
        return tf.nn.bias_add(tf.reshape(h, [net.batch, -1]) @ w, b)

    def step(x: Any, y: Any, rows: Any) -> Any:
        with tf.GradientTape() as tape:
            logits = _forward(net, params, tf.gather(x, rows), conv_pool, dense, tf.nn.relu)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(tf.gather(y, rows), logits))
        t = count.assign_add(1.0)
        for p, m, v, g in zip(params, ms, vs, tape.gradient(loss, params), strict=True):
            handles = {"var": p.handle, "m": m.handle, "v": v.handle}
            powers = {"beta1_power": 0.9**t, "beta2_power": 0.999**t}
            tf.raw_ops.ResourceApplyAdam(
                **handles, **powers, lr=LR, beta1=0.9, beta2=0.999, epsilon=1e-8, grad=g
            )
        return loss

    def loop(x: Any, y: Any, batches: Any) -> Any:
        return tf.map_fn(
            lambda rows: step(x, y, rows), batches, fn_output_signature=tf.float32, parallel_iterations=1
        )

    # XLA wins on the dense networks, and loses on convolutions.
    compiled = tf.function(loop, jit_compile=not net.filters)
    params, ms, vs = (
        [tf.Variable(start[key.format(name)]) for name in net.names]
        for key in ("{}", "train/{}/m", "train/{}/v")
    )
    count, x, y = tf.Variable(0.0), tf.constant(data["x"]), tf.constant(data["y"])
    return Trainer(
        lambda batches: compiled(x, y, tf.constant(batches)).numpy(), lambda: [*params, *ms, *vs, count]
    )


PEERS = {"JAX": _jax, "PyTorch": _torch, "TensorFlow": _tensorflow}


def _restore_train_save(peer: str, folder: Path, steps: int) -> None:
    start, data = read_arrays(folder / "start.h5"), read_arrays(folder / "data.h5")
    net = Network("", (64,), (), (32, 10), batch=32, rows=len(data["y"]), epochs=0)
    trainer = PEERS[peer](net, start, data)
    losses = trainer.run(np.arange(steps * net.batch).reshape(steps, -1) % net.rows)
    with h5py.File(folder / "end.h5", "w") as file:
        for i, tensor in enumerate(trainer.state()):
            file[str(i)] = np.asarray(tensor)
    print(float(losses[-1]))


if __name__ == "__main__":
    _restore_train_save(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
