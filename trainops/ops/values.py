"""What expressions evaluate to, and how such a value becomes the argument that an op declares."""

import typing
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from trainops.base import dtypes
from trainops.base.dtypes import BOOL, Array, DType
from trainops.compiler.graph import layout
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.elementwise import literal, promote
from trainops.compiler.graph.nodes import Dim, Extent, Tensor, show
from trainops.compiler.graph.rows import SparseRows
from trainops.compiler.graph.state import Owner, State
from trainops.errors import InputError
from trainops.ops.lengths import lengths_in
from trainops.ops.registry import Op, Signature

Value: TypeAlias = Any
"""A tensor, variable, accumulator, sparse matrix, `Outputs`, string, list, mapping or None."""

Dims: TypeAlias = list[Dim]


@dataclass
class Outputs:
    """The named results of a call. Used bare, it stands for the first.

    `members` can be asked for by name too, but are no results: a function's variables and entries, say.
    """

    op: str
    values: dict[str, Value]
    members: dict[str, Value] = field(default_factory=dict)


class Texts(NamedTuple):
    """Texts of a vocabulary, which a step computes as their `codes`."""

    codes: Tensor
    vocabulary: tuple[str, ...]


class Slots(NamedTuple):
    """The variables of an optimizer's function are slots of `owner`, unless `keys` adopts others by name."""

    owner: Owner
    keys: Mapping[str, str]


class Subroutine(ABC):
    """A function or an op, as the argument of an op that calls it."""

    callee: Signature

    @abstractmethod
    def __call__(
        self, arguments: Mapping[str, Value], key: str | None = None, slots: Slots | None = None
    ) -> Outputs:
        """`key` is as a spec would give it to this call."""

    @abstractmethod
    def default(self, argument: str) -> Value: ...


Optimizer: TypeAlias = str | Subroutine
Selection: TypeAlias = list[State | str]
"""Variables, and patterns of their keys."""
Targets: TypeAlias = Tensor | State | list[Tensor | State]
Groups: TypeAlias = list[dict[str, Value]]


def bare(value: Value) -> Value:
    while isinstance(value, Outputs):
        if not value.values:
            raise InputError(f"{value.op} gives no value")
        value = next(iter(value.values.values()))
    return value


def _describe(value: Value) -> str:
    if isinstance(value, str):
        return f"the text '{value}'"
    if isinstance(value, SparseRows):
        return "a sparse matrix, which can only stand to the left of '@', or be scaled, squared or summed"
    if isinstance(value, Texts):
        return "texts, which can only be indexed or be an output"
    if isinstance(value, Subroutine):
        return f"the function {value.callee.name}"
    names = {Tensor: "a tensor", State: "a variable", dict: "a mapping", list: "a list", type(None): "null"}
    return names.get(type(value), "an accumulator")


def to_tensor(value: Value) -> Tensor:
    value = bare(value)
    if isinstance(value, Tensor):
        return value
    if isinstance(value, State):
        return current().read(value)
    if isinstance(value, list):
        return stack([to_tensor(item) for item in value]) if value else literal(np.zeros(0, int))
    raise InputError(f"expected a number or a tensor, not {_describe(value)}")


def stack(tensors: list[Tensor], axis: int = 0) -> Tensor:
    if len({x.rank for x in tensors}) > 1:
        raise InputError(f"cannot stack shapes {', '.join(show(x.shape) for x in tensors)}")
    axis = layout.axis_of(axis, tensors[0].rank + 1)
    return layout.concat([layout.expand(x, axis) for x in promote(*tensors)], axis)


def spanning(x: Tensor, rank: int) -> Tensor:
    """`x` with trailing axes of length 1, so that it broadcasts along the leading axes of a tensor."""
    return layout.reshape(x, [*x.shape, *[1] * (rank - x.rank)])


def as_scalar(x: Tensor, name: str) -> Tensor:
    if x.shape:
        raise InputError(f"'{name}' must be a scalar, not of shape {show(x.shape)}")
    return x


def distinct_axes(axes: typing.Sequence[int], x: Tensor) -> list[int]:
    chosen = [layout.axis_of(axis, x.rank) for axis in axes]
    if len(set(chosen)) < len(chosen):
        raise InputError(f"{list(axes)} names an axis of shape {show(x.shape)} twice")
    return chosen


def to_constant(value: Value) -> Array:
    if (known := to_tensor(value).value) is None:
        raise InputError("its value must be known before step 1: use numbers, shapes or a constant feed")
    return known


def _to_whole(value: Value) -> Array:
    x = to_tensor(value)
    # What is made from a shape may be constant though the shape is not.
    dims = lengths_in(x) if x.value is None else None
    is_fixed = dims is not None and all(isinstance(dim, int) for dim in dims.flat)
    known = np.array(dims, np.int64) if is_fixed else to_constant(x)
    if known.dtype.kind == "c" or not np.array_equal(whole := known.astype(np.int64), known):
        raise InputError(f"expected whole numbers, not {known.tolist()}")
    return whole


def _one(array: Array) -> Any:
    if array.size != 1 or array.dtype.kind == "c":
        raise InputError(f"expected one real number, not {array.dtype.name}{show(array.shape)}")
    return array.item()


def _to_bool(value: Value) -> bool:
    if (flag := _one(to_constant(value))) not in (0, 1):
        raise InputError(f"expected true or false, not {flag}")
    return bool(flag)


def _to_dims(value: Value) -> list[Dim]:
    """Lengths, which may be those of axes that depend on the data."""
    x = to_tensor(value)
    if x.value is None and (dims := lengths_in(x)) is not None:
        return list(dims.flat)
    return list(_to_whole(x).ravel().tolist())


def to_dim(value: Value) -> Dim:
    if len(dims := _to_dims(value)) != 1:
        raise InputError(f"expected one length, not {len(dims)}")
    return dims[0]


def _to_partial_shape(value: Value) -> list[int | None]:
    items = value if isinstance(value, list) else map(literal, _to_whole(value).ravel())
    sizes = [-1 if item is None else _one(_to_whole(item)) for item in items]
    return [None if size < 0 else size for size in sizes]


def _instance(kind: Any, wanted: str) -> Callable[[Value], Any]:
    def convert(value: Value) -> Any:
        if not isinstance(value := bare(value), kind):
            raise InputError(f"expected {wanted}, not {_describe(value)}")
        return value

    return convert


def _items(value: Value) -> list[Value]:
    value = bare(value)
    if value == []:
        raise InputError("the list is empty")
    return value if isinstance(value, list) else [value]


_to_text = _instance(str, "text in quotes")
_to_state = _instance(State, "the name of a variable")
_to_mapping = _instance(dict, "a mapping")


def _to_selection(value: Value) -> Selection:
    def selector(item: Value) -> State | str:
        if isinstance(item, Outputs) and item.members:
            raise InputError(f"for the variables of a call of {item.op}, give a pattern such as 'NAME/*'")
        return item if isinstance(item, str) else _to_state(item)

    return [
        selector(item)
        for item in ([value] if isinstance(value, Outputs) and value.members else _items(value))
    ]


def _to_targets(value: Value) -> Targets:
    def target(item: Value) -> Tensor | State:
        return item if isinstance(item, State) else to_tensor(item)

    return [target(item) for item in _items(value)] if isinstance(bare(value), list) else target(value)


CONVERTERS: dict[Any, Callable[[Value], Any]] = {
    Any: lambda value: value,
    Subroutine: _instance(Subroutine, "the name of a function"),
    Optimizer: _instance(Optimizer, "the name of an optimizer"),
    Selection: _to_selection,
    Groups: lambda value: [_to_mapping(item) for item in _items(value)],
    Tensor: to_tensor,
    State: _to_state,
    Targets: _to_targets,
    Tensor | State: lambda value: value if isinstance(value, State) else to_tensor(value),
    Tensor | SparseRows: lambda value: x if isinstance(x := bare(value), SparseRows) else to_tensor(x),
    list[Tensor]: lambda value: [to_tensor(item) for item in _items(value)],
    list[State]: lambda value: [_to_state(item) for item in _items(value)],
    dict[State, Tensor]: lambda value: {_to_state(k): to_tensor(v) for k, v in _to_mapping(value).items()},
    dict[State, dict[str, str]]: lambda value: {
        _to_state(variable): {slot: _to_text(key) for slot, key in _to_mapping(keys).items()}
        for variable, keys in _to_mapping(value).items()
    },
    bool: _to_bool,
    int: lambda value: _one(_to_whole(value)),
    float: lambda value: float(_one(to_constant(value))),
    typing.Sequence[int]: lambda value: _to_whole(value).ravel().tolist(),
    list[int | None]: _to_partial_shape,
    int | Extent: to_dim,
    Dims: _to_dims,
    str: _to_text,
    DType: lambda value: dtypes.named(_instance(str, "a dtype")(value)),
}

Ints: TypeAlias = typing.Sequence[int]


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def convert_arguments(op: Op, given: Mapping[str, Value]) -> dict[str, Any]:
    arguments = {}
    for name, value in given.items():
        parameter = op.parameters[name]
        if value is None and parameter.default is None:
            continue
        convert = CONVERTERS.get(parameter.kind) or _instance(parameter.kind, "an accumulator")
        try:
            arguments[name] = convert(value)
        except InputError as error:
            raise InputError(f"argument '{name}': {error}") from None
    return arguments


def guard_of_call(op: Op, arguments: Mapping[str, Any]) -> frozenset[Tensor]:
    """When a call runs: under its `when`, and only if all of its inputs have values."""
    graph = current()
    guard = graph.guard
    if not op.merging:
        guard = guard.union(*(x.guard for x in tensors_in(list(arguments.values()))))
    return guard | {graph.never} if op.stateful and not graph.training else guard


def to_condition(value: Value) -> Tensor:
    condition = to_tensor(value)
    if condition.dtype != BOOL or condition.shape:
        raise InputError(f"a condition must be one true or false, such as 'step % 4 == 0', not {condition}")
    return condition
