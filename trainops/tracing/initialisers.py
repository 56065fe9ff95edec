"""How a variable starts. Each start is a function that adds to whichever graph will compute it."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from trainops.base.dtypes import FLOAT64, Array, DType, is_inexact
from trainops.compiler.graph import layout, routines
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import TICK, Type, current
from trainops.compiler.graph.nodes import Tensor, show
from trainops.compiler.graph.random import Stream
from trainops.compiler.plan.fusion import prune
from trainops.errors import InputError
from trainops.tracing.orthogonal import orthonormalised

Start = float | Callable[[], Tensor]

# The standard deviation of a standard normal that is cut off at 2.
_TRUNCATED_DEVIATION = 0.87962566103423978


def from_array(init: Array, dtype: DType, *, needed: bool) -> Start:
    if needed:
        _check_holds(init, dtype)
    return lambda: current().constant(init, weak=True).cast(dtype)


def _check_holds(init: Array, dtype: DType) -> None:
    """Floats may round, but not overflow; other types must be exact."""
    held = (init if dtype.kind == "c" else init.real).astype(dtype)
    wrong = np.isinf(held) > np.isinf(init) if is_inexact(dtype) else held != init
    if dtype.kind != "c":
        wrong = wrong | (init.imag != 0)
    if wrong.any():
        raise InputError(f"it is {dtype.name}, which cannot hold its init {init[wrong].flat[0]}")


def from_tensor(x: Tensor, dtype: DType) -> Start:
    """The nodes that `x` is made of, again. Random ops among them draw as they would at step 0."""
    nodes = prune([x.node])
    for node in nodes:
        is_data = isinstance(node.primitive, p.Input) and node.primitive.name != f"{TICK}step"
        if (
            is_data
            or isinstance(node.primitive, p.Stored | p.Update)
            or node.guard
            or node.outputs[0].counts()
        ):
            raise InputError(
                "its init may be computed from numbers, shapes and random ops, but not from data or variables"
            )

    def start() -> Tensor:
        graph, copies = current(), dict[Tensor, Tensor]()
        for node in nodes:
            inputs = [
                copies[y] if y.value is None else graph.constant(y.value, weak=y.weak) for y in node.inputs
            ]
            copy = graph.add(node.primitive, inputs, *(Type(y.dtype, y.shape, y.weak) for y in node.outputs))
            copies.update(zip(node.outputs, copy.outputs, strict=True))
        return copies[x].cast(dtype)

    return start


def from_draw(name: str, numbers: Sequence[float], dtype: DType, shape: tuple[int, ...]) -> Start:
    if name in ("zeros", "ones"):
        return int(name == "ones")
    if not is_inexact(dtype):
        raise InputError(f"'{name}' gives floats, not {dtype.name}")
    if name == "orthogonal" and len(shape) < 2:
        raise InputError(f"'orthogonal' needs at least 2 axes, not shape {show(shape)}")
    wide = np.result_type(np.float32, np.zeros((), dtype).real.dtype)
    return lambda: _draw(name, numbers, wide, shape).cast(dtype)


def _draw(name: str, numbers: Sequence[float], dtype: DType, shape: tuple[int, ...]) -> Tensor:
    stream = Stream(fixed=True)
    if name == "orthogonal":
        normal = stream.normal((math.prod(shape[:-1]), shape[-1]), FLOAT64)
        return layout.reshape(routines.call(orthonormalised, [normal], Type(FLOAT64, normal.shape))[0], shape)
    # As in Keras: the last two axes are inputs and outputs, and any others a filter's extent.
    fan_in, fan_out = (max(1, math.prod(shape[:-2]) * size) for size in (shape * 2 or (1, 1))[-2:])
    fans = fan_in if name.startswith("he_") else fan_in + fan_out
    if name == "normal":
        return stream.normal(shape, dtype) * numbers[0]
    if name.endswith("normal"):
        return stream.truncated_normal(shape, dtype) * (
            numbers[0] if numbers else math.sqrt(2 / fans) / _TRUNCATED_DEVIATION
        )
    low, high = numbers or (-math.sqrt(6 / fans), math.sqrt(6 / fans))
    return stream.uniform(shape, dtype) * (high - low) + low
