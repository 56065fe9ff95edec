"""The values of TensorFlow's protocol buffers as Python values, and a NodeDef as a node."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from trainops.base import dtypes
from trainops.base.dtypes import Array
from trainops.base.memory import require_memory
from trainops.checkpoint.tf_bundle.messages import dtype_name
from trainops.interop.tensorflow.model import Node, Slot

_NAME = re.compile(r"[\w.][\w./>-]*", re.ASCII)
_REF_TYPES = 100  # A reference to a type has that type's number plus this.
_KINDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}
_FIELDS = {
    "float16": "half_val",
    "bfloat16": "half_val",
    "float32": "float_val",
    "float64": "double_val",
    "complex64": "scomplex_val",
    "complex128": "dcomplex_val",
    "int64": "int64_val",
    "uint32": "uint32_val",
    "uint64": "uint64_val",
    "bool": "bool_val",
}


def _dtype(number: int) -> str:
    return dtype_name(number % _REF_TYPES)


def shape_of(proto: Any) -> list[int | None] | None:
    return None if proto.unknown_rank else [None if dim.size < 0 else dim.size for dim in proto.dim]


def _tensor(proto: Any) -> Array | list[str] | None:
    """Numbers as an array, and text as a flat list."""
    name, shape = _dtype(proto.dtype), [dim.size for dim in proto.tensor_shape.dim]
    if name not in dtypes.NAMES:
        return [*map(_text, proto.string_val)] if name == "string" else None
    dtype = dtypes.named(name)
    if proto.tensor_content:
        return np.frombuffer(proto.tensor_content, dtype).reshape(shape)
    listed = list(getattr(proto, _FIELDS.get(name, "int_val")))
    stored = "uint16" if dtypes.is_half(dtype) else np.zeros((), dtype).real.dtype
    values = np.array(listed).astype(stored).view(dtype) if listed else np.zeros(1, dtype)
    # The last value stands for all that are left out.
    if values.size == 1:
        return np.broadcast_to(values[0], shape)
    require_memory(math.prod(shape) * dtype.itemsize, "a constant")
    return np.pad(values, (0, math.prod(shape) - values.size), "edge").reshape(shape)


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


_DECODERS: Mapping[str, Any] = {
    "s": _text,
    "i": int,
    "f": np.float32,
    "b": bool,
    "type": _dtype,
    "shape": shape_of,
    "tensor": _tensor,
    "func": lambda function: function.name,
}


def _attribute(proto: Any) -> Any:
    kind = proto.WhichOneof("value")
    if kind == "list":
        return [decode(item) for kind, decode in _DECODERS.items() for item in getattr(proto.list, kind)]
    return _DECODERS[kind](getattr(proto, kind)) if kind in _DECODERS else None


def _check_attributes(name: str, proto: Any, definition: Any) -> None:
    for each in definition.attr:
        kind = "list" if each.type.startswith("list") else _KINDS.get(each.type, each.type)
        if each.name in proto.attr and proto.attr[each.name].WhichOneof("value") != kind:
            raise ValueError(f"the attribute '{each.name}' of '{name}' is no {each.type}")
    if proto.op == "Const" and proto.attr["value"].tensor.dtype != proto.attr["dtype"].type:
        raise ValueError(f"the constant '{name}' is not of its own dtype")


def _slot(argument: Any, attrs: Mapping[str, Any]) -> Slot:
    if argument.type_list_attr:
        return Slot(tuple(attrs[argument.type_list_attr]), True, argument.is_ref, argument.name)
    dtype = attrs[argument.type_attr] if argument.type_attr else _dtype(argument.type)
    count = attrs[argument.number_attr] if argument.number_attr else 1
    require_memory(count * 8, "a list of tensors")
    return Slot(
        (dtype,) * count, bool(argument.number_attr), argument.is_ref, argument.name, argument.type_attr
    )


def unconnected_node(proto: Any, definition: Any, name: str, position: tuple[int, ...]) -> Node:
    """A NodeDef, read with its OpDef. Its inputs are left to the caller."""
    if not _NAME.fullmatch(name):
        raise ValueError(f"{name[:80]!r} cannot be the name of a node")
    _check_attributes(name, proto, definition)
    defaults = {
        each.name: _attribute(each.default_value)
        for each in definition.attr
        if each.HasField("default_value")
    }
    attrs = defaults | {key: _attribute(value) for key, value in proto.attr.items()}
    implied = {
        attr
        for each in definition.input_arg
        for attr in (each.type_attr, each.type_list_attr, each.number_attr)
    }
    return Node(
        name,
        proto.op,
        position,
        inputs=[],
        arguments=[_slot(each, attrs) for each in definition.input_arg],
        results=[_slot(each, attrs) for each in definition.output_arg],
        attrs={each.name: attrs[each.name] for each in definition.attr} | attrs,
        defaults=defaults,
        settings=[each.name for each in definition.attr if each.name not in implied],
        # An op that takes a reference variable may change it, though TensorFlow does not call that state.
        stateful=definition.is_stateful or any(each.is_ref for each in definition.input_arg),
    )
