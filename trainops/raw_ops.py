"""Every op as a function on NumPy arrays: `raw_ops.ResourceApplyAdam(var=w, m=m, v=v, ...)`.

An argument that is a variable must be an array, and is updated in place. Python numbers and lists
take the dtype that they meet. A call that fails changes nothing.
"""

import inspect
import itertools
import typing
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from trainops.base import dtypes
from trainops.base.dtypes import Array, DType
from trainops.base.memory import require_memory
from trainops.compiler.executable import Executable
from trainops.compiler.graph.dataflow import Graph
from trainops.compiler.graph.elementwise import literal
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.graph.state import State
from trainops.data.loaded import CONSTANT_SIZE
from trainops.errors import InputError, RunError, did_you_mean, log
from trainops.ops.registry import Op
from trainops.ops.values import Value
from trainops.optim.accumulation import Accumulator
from trainops.session.tapes import Tapes, field_of
from trainops.spec import reading
from trainops.spec.catalogue import OPS
from trainops.spec.document import from_python
from trainops.tracing.evaluator import Evaluator

_Any: typing.TypeAlias = typing.Any  # The plain name is an op.

# These need a spec: the graph that made a tensor, a key, or a place to keep slots.
_SPEC_ONLY = ("Gradient", "Minimize", "ApplyGradients", "KeyMatches", "Scan")
# Below this many elements, NumPy is done before a kernel could be compiled.
_WORTH_COMPILING = 1 << 16


class AccumulatorHandle:
    """An accumulator's state between calls."""

    def __init__(self, made: Accumulator) -> None:
        self._last = made
        self._arrays: dict[str, Array] = {}

    def _revive(self) -> Accumulator:
        last = self._last
        accumulator = type(last)(last.name, last.dtype, last.shape, last.reduction)
        if last.parts and self._arrays.get(last.count.key):
            first = last.parts[0]
            accumulator.settle(first.dtype, first.shape[1:] if first.length else first.shape)
        else:  # An empty accumulator takes any shape that its declaration allows.
            for part in last.parts:
                self._arrays.pop(part.key, None)
        return accumulator


class _Call:
    def __init__(self, op: Op, seed: int) -> None:
        self._op, self.graph = op, Graph(seed=seed)
        self._arrays: dict[str, Array] = {}
        self._variables: dict[str, Array] = {}
        self._handle: tuple[AccumulatorHandle, Accumulator] | None = None

    def run(self, given: Mapping[str, _Any]) -> list[_Any]:
        op = self._op
        ordered = sorted(given, key=lambda name: op.parameters[name].kind is not State)
        with self.graph.building():
            arguments = {
                name: self._argument(name, given[name], op.parameters[name].kind) for name in ordered
            }
            results = list(Evaluator(self.graph).call(op, arguments).values.values())
        audits = (audit(self._arrays) for audit in self.graph.audits)
        for warning in filter(None, (*self.graph.warnings, *audits)):
            log.warning("%s", warning)
        if results and isinstance(results[0], Accumulator):
            return [AccumulatorHandle(results[0])]
        if self._variables and op.stateful:
            self._execute([])
            return [next(iter(self._variables.values()))][: len(results)]
        values = iter(
            self._execute([x for each in results for x in (each if isinstance(each, list) else [each])])
        )
        return [[next(values) for _ in each] if isinstance(each, list) else next(values) for each in results]

    def _argument(self, name: str, value: _Any, kind: _Any) -> Value:
        if kind is State:
            return self._variable(name, value)
        if kind is DType and value is not None:
            return value if isinstance(value, str) else _dtype_name(name, value)
        if isinstance(value, AccumulatorHandle):
            self._handle = value, value._revive()
            return self._handle[1]
        if value is None or isinstance(value, str):
            return value
        if isinstance(value, list | tuple) and kind in (list[Tensor], list[int | None]):
            return [self._argument(f"{name}/{i}", item, Tensor) for i, item in enumerate(value)]
        array = reading.array(from_python(value, f"'{name}'"), "it")
        if isinstance(value, int | float | complex | list | tuple):
            return literal(array)
        if array.size <= CONSTANT_SIZE:
            return self.graph.constant(array.copy())
        shared = any(np.may_share_memory(array, variable) for variable in self._variables.values())
        self._arrays[name] = array.copy() if shared or not array.flags.aligned else array
        return self.graph.input(name, array.dtype, array.shape)

    def _variable(self, name: str, array: _Any) -> State:
        if not isinstance(array, np.ndarray) or array.dtype.name not in dtypes.NAMES:
            raise InputError(f"'{name}' is a variable, so it must be a NumPy array of numbers")
        if self._op.stateful and not array.flags.writeable:
            raise InputError(f"'{name}' is updated in place, but this array is read-only")
        for other, earlier in self._variables.items():
            if np.shares_memory(array, earlier):
                raise InputError(
                    f"'{name}' and '{other}' share memory; a variable and its slots must all differ"
                )
        self._variables[name] = array
        self._arrays[name] = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
        return self.graph.declare(State(name, self._arrays[name].dtype, array.shape, name=name))

    def _execute(self, results: list[Tensor]) -> list[_Any]:
        graph, outputs = self.graph, {str(i): x for i, x in enumerate(results)}
        if self._handle:
            handle, handle._last = self._handle[0], self._handle[1]
            for key, state in graph.states.items():
                self._arrays[key] = handle._arrays.setdefault(key, np.zeros(state.shape, state.dtype))
        tapes = Tapes([field_of(name, [x]) for name, x in outputs.items()], 1)
        tapes.attach([outputs], [graph])
        large = any(array.size >= _WORTH_COMPILING for array in self._arrays.values())
        executable = Executable([graph.effects])
        require_memory(executable.scratch_bytes + tapes.nbytes, self._op.name)
        executable.bind({**self._arrays, **tapes.allocate()}, "native" if large else "numpy")
        try:
            executable.run(executable.ticks(1, recorded=True))
        except RunError as error:
            raise InputError(str(error)) from None
        for name, array in self._variables.items():
            if self._op.stateful and self._arrays[name] is not array:
                array[...] = self._arrays[name]
        columns = tapes.columns(np.zeros(1, int))
        return [columns[name].values[0] if name in columns else None for name in outputs]


def _dtype_name(argument: str, value: _Any) -> str:
    try:
        return str(np.dtype(value).name)
    except (TypeError, ValueError):
        raise InputError(f"'{argument}' must be a dtype or its name") from None


def _function(op: Op, seeds: Iterator[int]) -> Callable[..., _Any]:
    bundle = namedtuple(op.name, op.outputs)  # type: ignore[misc]

    def function(*args: _Any, name: str | None = None, **kwargs: _Any) -> _Any:
        results = _Call(op, next(seeds)).run(op.match(args, kwargs))
        return bundle(*results) if len(results) > 1 else next(iter(results), None)

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(each.name, kind, default=each.default) for each in op.parameters.values()]
    vars(function)["__signature__"] = inspect.Signature(parameters)
    function.__name__ = function.__qualname__ = op.name
    function.__doc__ = op.doc
    return function


# As in TensorFlow, each call draws afresh, and a program draws the same each time that it runs.
_SEEDS = itertools.count(1)


def __getattr__(name: str) -> Callable[..., _Any]:
    if name not in __all__:
        hint = "; it works only in a spec" if name in _SPEC_ONLY else did_you_mean(name, __all__)
        raise AttributeError(f"trainops.raw_ops has no op '{name}'{hint}")
    function = globals()[name] = _function(OPS[name], _SEEDS)
    return function


def __dir__() -> list[str]:
    return list(__all__)


__all__ = [name for name in OPS if name not in _SPEC_ONLY]
