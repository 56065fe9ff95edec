"""Settling each variable's shape, dtype and initial value, from the spec and the checkpoint."""

import math
from collections.abc import Callable

import numpy as np

from trainops.base.dtypes import BOOL, INT64, Array, DType, is_float, is_inexact
from trainops.checkpoint import TensorType
from trainops.compiler.graph import layout
from trainops.compiler.graph.builder import MAX_ELEMENTS, MAX_RANK, current
from trainops.compiler.graph.nodes import Tensor, show
from trainops.compiler.graph.random import Stream
from trainops.compiler.graph.state import State
from trainops.errors import InputError
from trainops.ops.shapes import valid_shape
from trainops.ops.values import CONVERTERS, Ints
from trainops.spec.model import Draw, Variable
from trainops.tracing.evaluator import Evaluator

# The standard deviation of a standard normal that is cut off at 2.
_TRUNCATED_DEVIATION = 0.87962566103423978


def make_state(
    variable: Variable, stored: TensorType | None, evaluator: Evaluator, restoring: bool
) -> State | None:
    """The variable's state, or None if only the checkpoint, which lacks it, could tell its shape."""
    init = variable.init
    original: State | None = evaluator.names[init] if isinstance(init, str) else None
    if variable.shape is not None:
        shape = tuple(map(layout.fixed, valid_shape(CONVERTERS[Ints](evaluator.value(variable.shape)))))
    elif isinstance(init, np.ndarray):
        shape = init.shape
    elif known := original or stored:
        shape = known.shape
    elif restoring:
        return None
    elif variable.key != variable.name or init not in (Draw("zeros"), Draw("ones")):
        raise InputError("it needs a 'shape', or a checkpoint to take one from (--restore)")
    else:
        shape = ()
    if len(shape) > MAX_RANK or math.prod(shape) > MAX_ELEMENTS:
        raise InputError(f"shape {show(shape)} needs more memory or axes than any tensor may have")
    dtype = _dtype(variable, stored or original)
    if original and original.shape != shape:
        raise InputError(f"it has shape {show(shape)}, and its init '{init}' has {show(original.shape)}")
    if original and not _holds_kind(dtype, original.dtype):
        raise InputError(f"it is {dtype.name}, which cannot hold its init '{init}' ({original.dtype.name})")
    initial = original or _initial(variable, dtype, shape, needed=stored is None)
    return State(variable.key, dtype, shape, initial, variable.name, variable.trainable and is_float(dtype))


def _holds_kind(dtype: DType, other: DType) -> bool:
    """Whether a copy loses no more than precision."""
    return bool(np.can_cast(other, dtype)) or dtype.kind == "c" or (is_float(dtype) and other.kind != "c")


def _dtype(variable: Variable, known: TensorType | State | None) -> DType:
    if variable.dtype is not None:
        return variable.dtype
    if known:
        return known.dtype
    default = INT64 if variable.counter else current().float_dtype
    kind = variable.init.dtype.kind if isinstance(variable.init, np.ndarray) else "f"
    if kind == "c":
        return np.result_type(default, np.complex64)
    return BOOL if kind == "b" else default


def _initial(
    variable: Variable, dtype: DType, shape: tuple[int, ...], *, needed: bool
) -> float | Callable[[], Tensor]:
    init = variable.init
    assert not isinstance(init, str)
    if isinstance(init, np.ndarray):
        if init.shape not in ((), shape):
            raise InputError(f"its init has shape {show(init.shape)}, not {show(shape)}")
        if needed:
            _check_holds(init, dtype)
        return lambda: current().constant(init, weak=True).cast(dtype)
    if init.name in ("zeros", "ones"):
        return int(init.name == "ones")
    if not is_inexact(dtype):
        raise InputError(f"'{init.name}' gives floats, not {dtype.name}")
    return lambda: _draw(init, np.result_type(np.float32, np.zeros((), dtype).real.dtype), shape).cast(dtype)


def _check_holds(init: Array, dtype: DType) -> None:
    """Floats may round, but not overflow; other types must be exact."""
    held = (init if dtype.kind == "c" else init.real).astype(dtype)
    wrong = np.isinf(held) > np.isinf(init) if is_inexact(dtype) else held != init
    if dtype.kind != "c":
        wrong = wrong | (init.imag != 0)
    if wrong.any():
        raise InputError(f"it is {dtype.name}, which cannot hold its init {init[wrong].flat[0]}")


def _draw(draw: Draw, dtype: DType, shape: tuple[int, ...]) -> Tensor:
    stream = Stream(fixed=True)
    # As in Keras: the last two axes are inputs and outputs, and any others a filter's extent.
    fan_in, fan_out = (max(1, math.prod(shape[:-2]) * size) for size in (shape * 2 or (1, 1))[-2:])
    if draw.name == "normal":
        return stream.normal(shape, dtype) * draw.numbers[0]
    if draw.name == "he_normal":
        return stream.truncated_normal(shape, dtype) * (math.sqrt(2 / fan_in) / _TRUNCATED_DEVIATION)
    limit = math.sqrt(6 / (fan_in + fan_out))
    low, high = draw.numbers or (-limit, limit)
    return stream.uniform(shape, dtype) * (high - low) + low
