"""What stands in for each of the classes and functions that a PyTorch checkpoint may name."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from trainops.base import dtypes
from trainops.base.dtypes import Array
from trainops.checkpoint.pytorch.unpickling import Name, Stateful, key_text

_STORAGES = {
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Float": "float32",
    "Double": "float64",
    "Char": "int8",
    "Short": "int16",
    "Int": "int32",
    "Long": "int64",
    "Byte": "uint8",
    "Bool": "bool",
    "ComplexFloat": "complex64",
    "ComplexDouble": "complex128",
    "QInt8": "int8",
    "QUInt8": "uint8",
    "QInt32": "int32",
    "QUInt4x2": "uint8",
    "QUInt2x4": "uint8",
}
_STORAGE_DTYPES = {
    **{
        f"{module}.{kind}Storage": name
        for kind, name in _STORAGES.items()
        for module in ("torch", "torch.cuda")
    },
    "torch.storage.UntypedStorage": "uint8",
}
_CONSTANTS = (
    *(
        *dtypes.NAMES,
        *dtypes.FLOAT8_NAMES,
        "complex32",
        "float4_e2m1fn_x2",
        "qint8",
        "quint8",
        "qint32",
        "Tensor",
    ),
    *(
        "per_tensor_affine",
        "per_channel_affine",
        "per_channel_affine_float_qparams",
        "nn.parameter.Parameter",
    ),
)


@dataclass(frozen=True)
class Storage:
    """`start` is where an old view of a storage begins in it, in elements."""

    key: str
    dtype: str
    nbytes: int
    start: int = 0


@dataclass(frozen=True)
class View:
    """A tensor. `start` and `strides` count elements."""

    storage: Storage
    dtype: str
    start: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    conjugated: bool
    negated: bool


@dataclass(frozen=True)
class Unread:
    kind: str


def storage_of(record: Any) -> Storage:
    tag, kind, key, _device, count, *view = record
    if tag != "storage" or not isinstance(kind, Name):
        raise ValueError("its pickle refers to something other than a storage")
    dtype, start = _STORAGE_DTYPES[kind.text], view[0][1] if view and view[0] else 0
    count, start = _counts((count, start))
    return Storage(key_text(key), dtype, count * dtypes.named(dtype).itemsize, start)


def _counts(values: Any) -> tuple[int, ...]:
    if len(values) > 64 or not all(isinstance(each, int) and 0 <= each < 1 << 63 for each in values):
        raise ValueError("a size in it is not a count")
    return tuple(values)


def _view(storage: Any, start: Any, shape: Any, strides: Any, flags: Any = None, dtype: Any = None) -> View:
    if not (
        isinstance(storage, Storage) and isinstance(flags, dict | None) and isinstance(dtype, Name | None)
    ):
        raise ValueError("a tensor in it has no storage")
    if len(shape) != len(strides):
        raise ValueError("a tensor in it has the wrong number of strides")
    name = dtype.text.removeprefix("torch.") if dtype else storage.dtype
    conjugated, negated = (bool(flags and flags.get(flag)) for flag in ("conj", "neg"))
    first = storage.start + _counts([start])[0]
    return View(storage, name, first, _counts(shape), _counts(strides), conjugated, negated)


def _tensor_v2(storage: Any, start: Any, shape: Any, strides: Any, *rest: Any) -> View:
    """The rest are `requires_grad`, the hooks and the flags."""
    return _view(storage, start, shape, strides, *rest[2:3])


def _tensor_v3(storage: Any, start: Any, shape: Any, strides: Any, *rest: Any) -> View:
    return _view(storage, start, shape, strides, rest[3] if rest[3:] else None, rest[2])


def _tensor_with_attributes(function: Any, _class: Any, arguments: Any, _attributes: Any) -> Any:
    if not (isinstance(function, Name) and function.text.startswith("torch._utils.")):
        raise ValueError("a tensor in it is not built as tensors are")
    return BUILDERS[function.text](*arguments)


def _dict(pairs: Any = ()) -> dict[str, Any]:
    return {key_text(key): value for key, value in (pairs.items() if isinstance(pairs, dict) else pairs)}


class Namespace(dict[str, Any], Stateful):
    def set_state(self, state: Any) -> None:
        self.update(_dict(state))


class NumpyType(Stateful):
    def __init__(self, code: Any, *_flags: Any) -> None:
        self.code = code if isinstance(code, str) and re.fullmatch(r"[biufc]\d\d?", code) else None
        self.byte_order = "="

    def set_state(self, state: Any) -> None:
        self.byte_order = ">" if state[1] == ">" else "<"


class NumpyArray(Stateful):
    """Its `value` is None unless it holds numbers."""

    value: Array | None = None

    def set_state(self, state: Any) -> None:
        shape, kind, is_fortran, data = state[-4:]
        if isinstance(kind, NumpyType) and kind.code:
            flat = np.frombuffer(_bytes(data), kind.byte_order + kind.code)
            self.value = flat.reshape(_counts(shape), order="F" if is_fortran else "C")


def _numpy_array(data: Any, kind: Any, shape: Any = (), order: Any = "C") -> NumpyArray:
    (array := NumpyArray()).set_state((shape, kind, order == "F", data))
    return array


def _numpy_scalar(kind: Any, data: Any) -> NumpyArray:
    return _numpy_array(data, kind)


def _bytes(data: Any = b"", _encoding: Any = None) -> bytes | bytearray:
    """Pickle's older protocols write bytes as Latin-1 text."""
    return data if isinstance(data, bytes | bytearray) else str.encode(data, "latin-1")


def _only_a_name(*_arguments: Any) -> NoReturn:
    raise ValueError("its pickle calls what is only a type")


def _unread(kind: str) -> Callable[..., Unread]:
    return lambda *_arguments: Unread(kind)


def _first(value: Any = (), *_rest: Any) -> Any:
    return value


_BUILT_IN: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("set", "frozenset", "list", "tuple"), _first),
    **dict.fromkeys(("int", "long", "float"), _only_a_name),
    **dict.fromkeys(("range", "xrange", "slice"), _unread("a range")),
    "bytes": _bytes,
    "bytearray": _bytes,
    "dict": _dict,
    "complex": complex,
}
_NUMPY: dict[str, Callable[..., Any]] = {
    "multiarray._reconstruct": lambda *_arguments: NumpyArray(),
    "multiarray.scalar": _numpy_scalar,
    "numeric._frombuffer": _numpy_array,
}

BUILDERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(
        (*_STORAGE_DTYPES, *(f"torch.{name}" for name in _CONSTANTS), "numpy.ndarray"), _only_a_name
    ),
    **{
        f"{module}.{name}": build
        for name, build in _BUILT_IN.items()
        for module in ("builtins", "__builtin__")
    },
    **{f"numpy.{module}.{name}": build for name, build in _NUMPY.items() for module in ("core", "_core")},
    "numpy.dtype": NumpyType,
    "_codecs.encode": _bytes,
    "argparse.Namespace": Namespace,
    "collections.OrderedDict": _dict,
    "collections.Counter": _dict,
    "collections.defaultdict": lambda *_factory: {},
    "collections.deque": lambda *_items_and_length: [],
    "pathlib.PosixPath": _unread("text"),
    "pathlib.WindowsPath": _unread("text"),
    "torch.Size": _first,
    "torch.device": _unread("text"),
    "torch.torch_version.TorchVersion": _unread("text"),
    "torch.serialization._get_layout": _unread("text"),
    "torch._tensor._rebuild_from_type_v2": _tensor_with_attributes,
    "torch._utils._rebuild_tensor": _tensor_v2,
    "torch._utils._rebuild_tensor_v2": _tensor_v2,
    "torch._utils._rebuild_tensor_v3": _tensor_v3,
    "torch._utils._rebuild_parameter": _first,
    "torch._utils._rebuild_parameter_with_state": _first,
    "torch._utils._rebuild_meta_tensor_no_storage": _unread("no data"),
    "torch._utils._rebuild_qtensor": _unread("quantised"),
    "torch._utils._rebuild_sparse_tensor": _unread("sparse"),
}
