"""Settling each variable's key, shape, dtype and start, from the spec and the checkpoint."""

from typing import NamedTuple

import numpy as np

from trainops.base.dtypes import BOOL, INT64, Array, DType, is_float
from trainops.checkpoint import Checkpoint, TensorType
from trainops.compiler.graph import layout
from trainops.compiler.graph.builder import LIMITS, current, is_past_limits
from trainops.compiler.graph.nodes import Tensor, show
from trainops.compiler.graph.sites import Scope, Site
from trainops.compiler.graph.state import State
from trainops.errors import InputError
from trainops.ops.shapes import valid_shape
from trainops.ops.values import CONVERTERS, Ints, Slots, to_tensor
from trainops.spec.model import Draw, Variable
from trainops.spec.variables import check_draw, check_variable_key
from trainops.tracing import initialisers
from trainops.tracing.evaluator import Evaluator, Located
from trainops.tracing.restoring import mismatch_error


class Shapeless(Located):
    """Only the checkpoint, which lacks the variable, could tell its shape."""


class _Drawn(NamedTuple):
    name: str
    numbers: list[float]


_Init = Array | _Drawn | State | Tensor


class Variables:
    """The variables of one step."""

    def __init__(self, checkpoint: Checkpoint | None) -> None:
        self._checkpoint = checkpoint
        self._owned: dict[str, tuple[State, Site]] = {}

    def declare(
        self,
        variable: Variable,
        key: str,
        evaluator: Evaluator,
        float_dtype: DType,
        caller: Site | None,
        slots: Slots | None,
    ) -> State:
        """A variable of the spec, or of the call at `caller`. Calls share those of equal keys."""
        check_variable_key(key)
        name = key if caller else variable.name
        with current().within(Scope(name)):
            state = self._state(variable, key, name, evaluator, float_dtype, slots)
        if caller is None or slots:
            return current().declare(state)
        if key not in self._owned:
            self._owned[key] = current().declare(state), caller
        shared, first = self._owned[key]
        if first is not caller or shared is not state:
            self._check_shared(state, shared, first, caller)
        return shared

    @staticmethod
    def _check_shared(state: State, shared: State, first: Site, caller: Site) -> None:
        if first is caller:
            raise InputError(f"{caller.op} has two variables with this key")
        own, other = (TensorType(each.shape, each.dtype) for each in (state, shared))
        if own != other:
            raise InputError(
                f"it is {own} here, but {other} in the call of {first.op} at {first.place}. "
                "Calls with equal keys share their variables, so give one of them another key"
            )

    def _state(
        self,
        variable: Variable,
        key: str,
        name: str,
        evaluator: Evaluator,
        float_dtype: DType,
        slots: Slots | None,
    ) -> State:
        # A slot that does not fit is another optimizer's, and must not decide this one's type.
        stored = self._checkpoint.entries.get(key) if self._checkpoint and not slots else None
        init = _evaluated_init(variable, evaluator)
        shape = self._shape(variable, key, init, stored, evaluator, is_slot=slots is not None)
        if is_past_limits(shape):
            raise InputError(
                f"shape {show(shape)} needs more memory or axes than any tensor may have: {LIMITS}"
            )
        dtype = _dtype(variable, stored or (init if isinstance(init, State) else None), init, float_dtype)
        initial = _initial(init, dtype, shape, needed=stored is None)
        if slots:
            owner = slots.owner._replace(adopted=variable.name in slots.keys)
            return State(key, dtype, shape, initial, name, owner=owner, flushed=True)
        trainable = variable.trainable is None or evaluator.decide(variable.trainable, "'trainable'")
        return State(key, dtype, shape, initial, name, trainable and is_float(dtype))

    def _shape(
        self,
        variable: Variable,
        key: str,
        init: _Init,
        stored: TensorType | None,
        evaluator: Evaluator,
        *,
        is_slot: bool,
    ) -> tuple[int, ...]:
        if variable.shape is not None:
            return tuple(map(layout.fixed, valid_shape(CONVERTERS[Ints](evaluator.value(variable.shape)))))
        if (
            known := stored
            if isinstance(init, _Drawn)
            else TensorType(tuple(map(layout.fixed, init.shape)), init.dtype)
        ):
            return known.shape
        if self._checkpoint and not is_slot:
            raise Shapeless(str(mismatch_error(self._checkpoint, current().states.values(), [key])))
        if variable.key != variable.name or init not in (_Drawn("zeros", []), _Drawn("ones", [])):
            raise InputError("it needs a 'shape', or a checkpoint to take one from (--restore)")
        return ()


def _evaluated_init(variable: Variable, evaluator: Evaluator) -> _Init:
    init = variable.init
    if isinstance(init, np.ndarray):
        return init
    if isinstance(init, Draw):
        numbers = [CONVERTERS[float](evaluator.value(number)) for number in init.numbers]
        if numbers:
            check_draw(init.name, numbers)
        return _Drawn(init.name, numbers)
    if isinstance(value := evaluator.value(init), State):
        return value
    return x if (x := to_tensor(value)).value is None else x.value


def _dtype(variable: Variable, known: TensorType | State | None, init: _Init, float_dtype: DType) -> DType:
    if variable.dtype is not None:
        return variable.dtype
    if known:
        return known.dtype
    default = INT64 if variable.counter else float_dtype
    kind = "f" if isinstance(init, _Drawn) else init.dtype.kind
    if kind == "c":
        return np.result_type(default, np.complex64)
    return BOOL if kind == "b" else default


def _initial(
    init: _Init, dtype: DType, shape: tuple[int, ...], *, needed: bool
) -> State | initialisers.Start:
    if isinstance(init, _Drawn):
        return initialisers.from_draw(*init, dtype, shape)
    if isinstance(init, State):
        if init.shape != shape:
            raise InputError(f"it has shape {show(shape)}, and its init '{init.name}' has {show(init.shape)}")
        if not _holds_kind(dtype, init.dtype):
            raise InputError(
                f"it is {dtype.name}, which cannot hold its init '{init.name}' ({init.dtype.name})"
            )
        return init
    if init.shape not in ((), shape):
        raise InputError(f"its init has shape {show(init.shape)}, not {show(shape)}")
    if isinstance(init, np.ndarray):
        return initialisers.from_array(init, dtype, needed=needed)
    if not _holds_kind(dtype, init.dtype):
        raise InputError(f"it is {dtype.name}, which cannot hold its init ({init.dtype.name})")
    return initialisers.from_tensor(init, dtype)


def _holds_kind(dtype: DType, other: DType) -> bool:
    """Whether a copy loses no more than precision."""
    return bool(np.can_cast(other, dtype)) or dtype.kind == "c" or (is_float(dtype) and other.kind != "c")
