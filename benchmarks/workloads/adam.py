"""One Adam update of 32M float32 values, which is bound by memory."""

import ctypes
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Trial, Workload, timed
from benchmarks.workloads import ours

_SIZE = 32 << 20
_STEPS = 20
_SAMPLES = slice(0, 8)

_PLAIN_PASS = """
void pass(long n, float *restrict w, float *restrict m, float *restrict v, const float *restrict g) {
    #pragma omp parallel for simd
    for (long i = 0; i < n; i++) { w[i] += g[i]; m[i] += g[i]; v[i] += g[i]; }
}
"""


def _prepare(folder: Path) -> None:
    gradient = np.lib.format.open_memmap(folder / "g.npy", "w+", np.float32, (_SIZE,))
    gradient.reshape(32, -1)[...] = np.random.default_rng(0).uniform(0.5, 1.5, _SIZE // 32)
    (folder / "pass.c").write_text(_PLAIN_PASS)
    flags = ["-O3", "-march=native", "-fopenmp", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, "pass.c", "-o", "pass.so"], cwd=folder, check=True)


def _trainops(folder: Path) -> Trial:
    import trainops

    spec = {
        "variables": {name: {"shape": [_SIZE]} for name in "wmv"},
        "feeds": {"g": {"file": folder / "g.npy"}},
        "ops": {"train": "ResourceApplyAdam(w, m, v, 0.9 ** step, 0.999 ** step, 1e-3, 0.9, 0.999, 1e-8, g)"},
        "outputs": {"first": f"w[:{_SAMPLES.stop}]"},
    }
    result = trainops.Run(trainops.load_spec(spec)).step(_STEPS)[-1]["first"]
    return Trial(result, ours.stepping(spec, folder, _STEPS))


def _repeated(step: Any, read: Any) -> Trial:
    measure = timed(lambda: [step() for _ in range(_STEPS)], _STEPS)
    measure()
    return Trial(read(), measure)


def _torch(folder: Path) -> Trial:
    import torch

    w = torch.zeros(_SIZE, requires_grad=True)
    w.grad = torch.from_numpy(np.load(folder / "g.npy"))
    return _repeated(torch.optim.Adam([w], 1e-3, fused=True).step, lambda: w.detach()[_SAMPLES].tolist())


def _tensorflow(folder: Path) -> Trial:
    import tensorflow as tf

    w, m, v = (tf.Variable(tf.zeros(_SIZE)) for _ in "wmv")
    count, g = tf.Variable(0.0), tf.constant(np.load(folder / "g.npy"))

    def step(g: Any) -> None:
        t = count.assign_add(1.0)
        state = {
            "var": w.handle,
            "m": m.handle,
            "v": v.handle,
            "beta1_power": 0.9**t,
            "beta2_power": 0.999**t,
        }
        tf.raw_ops.ResourceApplyAdam(**state, lr=1e-3, beta1=0.9, beta2=0.999, epsilon=1e-8, grad=g)

    compiled = tf.function(step)
    return _repeated(lambda: compiled(g), lambda: w[_SAMPLES].numpy())


def _jax(folder: Path) -> Trial:
    import jax
    import optax

    def update(w: Any, slots: Any, g: Any) -> Any:
        change, slots = adam.update(g, slots)
        return w + change, slots

    def step() -> None:
        state[:] = jax.block_until_ready(compiled(*state, g))

    adam, g = optax.adam(1e-3), jax.device_put(np.load(folder / "g.npy"))
    state, compiled = [jax.numpy.zeros(_SIZE), adam.init(g)], jax.jit(update, donate_argnums=(0, 1))
    return _repeated(step, lambda: state[0][_SAMPLES].tolist())


def _plain_pass(folder: Path) -> Trial:
    """The same reads and writes with next to no arithmetic, in C on every core, laid out as ours."""
    from trainops.base.memory import aligned_empty

    arrays = [aligned_empty((_SIZE,), np.dtype(np.float32)) for _ in "wmvg"]
    for array in arrays:
        array[...] = 1
    run = ctypes.CDLL(str(folder / "pass.so"))["pass"]
    return _repeated(lambda: run(ctypes.c_long(_SIZE), *(array.ctypes for array in arrays)), list)


WORKLOAD = Workload(
    "Adam on 32M values",
    _prepare,
    {
        "trainops": _trainops,
        "PyTorch": _torch,
        "JAX": _jax,
        "TensorFlow": _tensorflow,
        "plain pass": _plain_pass,
    },
)
