"""The protocol buffers of a checkpoint. tensorboard ships shapes and dtypes; the rest are declared here."""

import functools
from types import ModuleType
from typing import Any

from trainops.errors import import_extra

_SCHEMA = """
name: "trainops/tf_bundle.proto"
package: "trainops.tf_bundle"
dependency: "tensorboard/compat/proto/tensor_shape.proto"
message_type {
  name: "Header"
  field { number: 1 name: "num_shards" type: TYPE_INT32 }
  field { number: 2 name: "big_endian" type: TYPE_BOOL }
}
message_type {
  name: "Entry"
  field { number: 1 name: "dtype" type: TYPE_INT32 }
  field { number: 2 name: "shape" type_name: ".tensorboard.TensorShapeProto" }
  field { number: 3 name: "shard_id" type: TYPE_INT32 }
  field { number: 4 name: "offset" type: TYPE_INT64 }
  field { number: 5 name: "size" type: TYPE_INT64 }
  field { number: 6 name: "crc32c" type: TYPE_FIXED32 }
  field { number: 7 name: "slices" type_name: "Slice" label: LABEL_REPEATED }
}
message_type {
  name: "Slice"
  field { number: 1 name: "extent" type_name: "Extent" label: LABEL_REPEATED }
}
message_type {
  name: "Extent"
  field { number: 1 name: "start" type: TYPE_INT64 }
  field { number: 2 name: "length" type: TYPE_INT64 default_value: "-1" }
}
message_type {
  name: "CheckpointState"
  field { number: 1 name: "model_checkpoint_path" type: TYPE_BYTES }
}
message_type {
  name: "Saved"
  field { number: 1 name: "contents" type_name: "SavedContents" }
  field { number: 2 name: "slice" type_name: "SavedSlice" }
}
message_type {
  name: "SavedContents"
  field { number: 1 name: "tensors" type_name: "SavedTensor" label: LABEL_REPEATED }
}
message_type {
  name: "SavedTensor"
  field { number: 1 name: "name" type: TYPE_STRING }
  field { number: 2 name: "shape" type_name: ".tensorboard.TensorShapeProto" }
  field { number: 3 name: "dtype" type: TYPE_INT32 }
  field { number: 4 name: "slices" type_name: "Slice" label: LABEL_REPEATED }
}
message_type {
  name: "SavedSlice"
  field { number: 3 name: "values" type_name: "Values" }
}
# A TensorProto. Packed floats are taken as the bytes that they are.
message_type {
  name: "Values"
  field { number: 5 name: "float32" type: TYPE_BYTES label: LABEL_REPEATED }
  field { number: 6 name: "float64" type: TYPE_BYTES label: LABEL_REPEATED }
  field { number: 7 name: "int32" type: TYPE_INT32 label: LABEL_REPEATED }
  field { number: 9 name: "complex64" type: TYPE_BYTES label: LABEL_REPEATED }
  field { number: 10 name: "int64" type: TYPE_INT64 label: LABEL_REPEATED }
  field { number: 11 name: "bools" type: TYPE_BOOL label: LABEL_REPEATED }
  field { number: 12 name: "complex128" type: TYPE_BYTES label: LABEL_REPEATED }
  field { number: 13 name: "halves" type: TYPE_UINT32 label: LABEL_REPEATED }
}
"""

_DTYPE_SPELLINGS = {"half": "float16", "float": "float32", "double": "float64"}


def parse(message: str, data: bytes) -> Any:
    """Raises ValueError on damage."""
    try:
        return _class(message).FromString(data)
    except _import("google.protobuf.message").DecodeError as error:
        raise ValueError(error) from None


def parse_text(message: str, text: str) -> Any:
    """Raises ValueError on damage."""
    text_format = _import("google.protobuf.text_format")
    try:
        return text_format.Parse(text, _class(message)(), allow_unknown_field=True)
    except text_format.ParseError as error:
        raise ValueError(error) from None


def dtype_name(number: int) -> str:
    """NumPy's name for a TensorFlow dtype, or TensorFlow's where NumPy has none."""
    known = _import("tensorboard.compat.proto.types_pb2").DataType
    if number not in known.values():
        return "unsupported type"
    name: str = known.Name(number).removeprefix("DT_").lower()
    return _DTYPE_SPELLINGS.get(name, name)


def _import(module: str) -> ModuleType:
    return import_extra(module, "tf", "reading a TensorFlow checkpoint")


@functools.cache
def _schema() -> Any:
    shapes = _import("tensorboard.compat.proto.tensor_shape_pb2")
    schema = _import("google.protobuf.descriptor_pb2").FileDescriptorProto()
    _import("google.protobuf.text_format").Parse(_SCHEMA, schema)
    return shapes.DESCRIPTOR.pool.AddSerializedFile(schema.SerializeToString())


@functools.cache
def _class(message: str) -> Any:
    descriptor = _schema().message_types_by_name[message]
    return _import("google.protobuf.message_factory").GetMessageClass(descriptor)
