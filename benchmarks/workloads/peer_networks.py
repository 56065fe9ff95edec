"""The networks in JAX, PyTorch and TensorFlow, each in the fastest plain form found for it.

As a script, `PEER FOLDER STEPS` restores the small MLP, trains it, saves it and prints the last loss.
"""

import functools
import math
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

LR = 1e-3
Arrays = dict[str, Any]
Loss = Callable[[Arrays, Any, Any], Any]
"""Of the parameters, a batch and its labels."""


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

    @property
    def operations(self) -> int:
        """Each layer has three products, but the first needs no gradient of its input."""
        layers, places, width = [], math.prod(self.image[:-1]), self.image[-1]
        for filters in self.filters:
            layers.append(places * 9 * width * filters)
            places, width = places // 4, filters
        for units in self.widths:
            layers.append(places * width * units)
            places, width = 1, units
        return 2 * self.batch * (3 * sum(layers) - layers[0])


SMALL_MLP = Network("MLP 64-32-10, batch 32", (64,), (), (32, 10), batch=32, rows=1792, epochs=100)


class Trainer(NamedTuple):
    """`run` takes a row of indices for each step and gives the losses. `state` lists what to save."""

    run: Callable[[Any], Any]
    state: Callable[[], list[Any]]


def read_arrays(path: Path) -> Arrays:
    with h5py.File(path) as file:
        names: list[str] = []
        file.visit(names.append)
        return {name: file[name][()] for name in names if isinstance(file[name], h5py.Dataset)}


def jax_trainer(loss: Loss, start: Arrays, data: Arrays, *, in_one_scan: bool) -> Trainer:
    import jax
    import optax

    def step(state: Any, x: Any, y: Any, rows: Any) -> Any:
        value, gradients = jax.value_and_grad(loss)(state[0], x[rows], y[rows])
        updates, slots = adam.update(gradients, state[1])
        return (optax.apply_updates(state[0], updates), slots), value

    def scan(state: Any, x: Any, y: Any, batches: Any) -> Any:
        return jax.lax.scan(lambda carried, rows: step(carried, x, y, rows), state, batches)

    def run(batches: Any) -> Any:
        nonlocal state
        if in_one_scan:
            state, losses = compiled(state, x, y, batches)
            return np.asarray(losses)
        losses = []
        for rows in batches:
            state, value = compiled(state, x, y, rows)
            losses.append(value)
        return np.asarray(losses)

    adam, compiled = optax.adam(LR), jax.jit(scan if in_one_scan else step, donate_argnums=0)
    params, x, y = jax.device_put((start, data["x"], data["y"]))
    state = params, adam.init(params)
    return Trainer(run, lambda: list(jax.tree.leaves(state)))


def torch_parameters(start: Arrays) -> Arrays:
    """Images stay channels-last in memory, and so do the kernels of convolutions."""
    import torch

    def laid_out(tensor: Any) -> Any:
        if tensor.ndim < 4:
            return tensor
        return tensor.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)

    return {name: laid_out(torch.from_numpy(array)).requires_grad_() for name, array in start.items()}


def torch_trainer(loss: Loss, params: Arrays, data: Arrays, *, compiled: bool) -> Trainer:
    import torch

    def run(batches: Any) -> Any:
        losses = []
        for rows in torch.from_numpy(batches):
            value = forward(params, x[rows].permute(0, 3, 1, 2) if x.ndim == 4 else x[rows], y[rows])
            value.backward()
            adam.step()
            adam.zero_grad()
            losses.append(value.item())
        return losses

    x, y = torch.from_numpy(data["x"]), torch.from_numpy(data["y"])
    forward = torch.compile(loss) if compiled else loss
    adam = torch.optim.Adam(params.values(), LR, fused=True)
    return Trainer(run, lambda: [t.detach() for p in params.values() for t in (p, *adam.state[p].values())])


def tensorflow_trainer(loss: Loss, start: Arrays, data: Arrays, *, with_xla: bool) -> Trainer:
    import tensorflow as tf

    def step(x: Any, y: Any, rows: Any) -> Any:
        with tf.GradientTape() as tape:
            value = loss(params, tf.gather(x, rows), tf.gather(y, rows))
        t = count.assign_add(1.0)
        for name, gradient in tape.gradient(value, params).items():
            handles = {"var": params[name].handle, "m": ms[name].handle, "v": vs[name].handle}
            powers = {"beta1_power": 0.9**t, "beta2_power": 0.999**t}
            tf.raw_ops.ResourceApplyAdam(
                **handles,
                **powers,
                lr=LR,
                beta1=0.9,
                beta2=0.999,
                epsilon=1e-8,
                grad=tf.convert_to_tensor(gradient),
            )
        return value

    def loop(x: Any, y: Any, batches: Any) -> Any:
        return tf.map_fn(
            lambda rows: step(x, y, rows), batches, fn_output_signature=tf.float32, parallel_iterations=1
        )

    compiled = tf.function(loop, jit_compile=with_xla, autograph=False)
    params = {name: tf.Variable(array) for name, array in start.items()}
    ms, vs = ({name: tf.Variable(np.zeros_like(array)) for name, array in start.items()} for _ in "mv")
    count, x, y = tf.Variable(0.0), tf.constant(data["x"]), tf.constant(data["y"])
    return Trainer(
        lambda batches: compiled(x, y, tf.constant(batches)).numpy(),
        lambda: [*params.values(), *ms.values(), *vs.values(), count],
    )


def _forward(
    net: Network, params: Any, h: Any, conv_pool: Callable[..., Any], dense: Callable[..., Any], relu: Any
) -> Any:
    for i in range(net.layers):
        w, b = params[f"w{i}"], params[f"b{i}"]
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

    # Convolutions inside lax.scan take a slower path.
    return jax_trainer(loss, start, data, in_one_scan=not net.filters)


def _torch(net: Network, start: Arrays, data: Arrays, compiled: bool = False) -> Trainer:
    import torch
    from torch.nn import functional

    def conv_pool(h: Any, w: Any, b: Any) -> Any:
        return functional.max_pool2d(functional.conv2d(h, w, b, padding=1).relu_(), 2)

    def dense(h: Any, w: Any, b: Any) -> Any:
        return torch.addmm(b, h.permute(0, 2, 3, 1).flatten(1) if h.ndim == 4 else h, w)

    def loss(params: Any, x: Any, y: Any) -> Any:
        return functional.cross_entropy(_forward(net, params, x, conv_pool, dense, torch.relu), y)

    return torch_trainer(loss, torch_parameters(start), data, compiled=compiled)


def _tensorflow(net: Network, start: Arrays, data: Arrays) -> Trainer:
    import tensorflow as tf

    def conv_pool(h: Any, w: Any, b: Any) -> Any:
        return tf.nn.max_pool2d(tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(h, w, 1, "SAME"), b)), 2, 2, "VALID")

    def dense(h: Any, w: Any, b: Any) -> Any:
        return tf.nn.bias_add(tf.reshape(h, [net.batch, -1]) @ w, b)

    def loss(params: Any, x: Any, y: Any) -> Any:
        logits = _forward(net, params, x, conv_pool, dense, tf.nn.relu)
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits))

    # XLA wins on the dense networks, and loses on convolutions.
    return tensorflow_trainer(loss, start, data, with_xla=not net.filters)


PEERS = {
    "PyTorch": _torch,
    "torch.compile": functools.partial(_torch, compiled=True),
    "JAX": _jax,
    "TensorFlow": _tensorflow,
}


def make_trainer(peer: Callable[[Arrays, Arrays], Trainer], folder: Path) -> Trainer:
    """Only the weights are passed on: Adam's slots start at zero, and moving averages are not trained."""
    saved = read_arrays(folder / "start.h5")
    start = {key: x for key, x in saved.items() if not re.match(r"train/|_|.*/moving_", key)}
    return peer(start, read_arrays(folder / "data.h5"))


def _restore_train_save(peer: str, folder: Path, steps: int) -> None:
    trainer = make_trainer(functools.partial(PEERS[peer], SMALL_MLP), folder)
    losses = trainer.run(np.arange(steps * SMALL_MLP.batch).reshape(steps, -1) % SMALL_MLP.rows)
    with h5py.File(folder / "end-of-peer.h5", "w") as file:
        for i, tensor in enumerate(trainer.state()):
            file[str(i)] = np.asarray(tensor)
    print(float(losses[-1]))


if __name__ == "__main__":
    _restore_train_save(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
