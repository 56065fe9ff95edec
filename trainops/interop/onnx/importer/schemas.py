"""What ONNX's own schemas say of a node: its defaults, whether it is well formed, and its function body."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto, checker, defs, helper

from trainops.interop.onnx.importer.algebra.values import Unsupported, Value
from trainops.interop.onnx.importer.graphs import domain_of, subgraphs
from trainops.interop.onnx.importer.rules.table import Item

_QUANTISED = ("Quantize", "Dequantize", "QLinear", "Integer", "NBits")


@functools.cache
def schema_of(op: str, domain: str, version: int | None) -> defs.OpSchema | None:
    try:
        return None if version is None else defs.get_schema(op, version, domain_of(domain))
    except (defs.SchemaError, TypeError):
        return None


def has_body(schema: defs.OpSchema) -> bool:
    return bool(_body_versions(schema))


def _body_versions(schema: Any) -> list[int]:
    return [*schema.function_opset_versions, *schema.context_dependent_function_opset_versions]


def why_not(op: str) -> str:
    is_quantised = any(word in op for word in _QUANTISED)
    return (
        "quantised ops cannot be trained; import the float model"
        if is_quantised
        else "this op is not supported"
    )


def plain(attribute: AttributeProto) -> Any:
    """Its value, with text decoded and each float as short as it was written."""
    value = helper.get_attribute_value(attribute)
    return [_plain_item(each) for each in value] if isinstance(value, list) else _plain_item(value)


def _plain_item(item: Any) -> Any:
    if isinstance(item, bytes):
        return item.decode(errors="replace")
    return float(str(np.float32(item))) if isinstance(item, float) else item


def defaults_of(schema: defs.OpSchema) -> dict[str, AttributeProto]:
    return {name: each.default_value for name, each in schema.attributes.items() if each.default_value.type}


def check(node: NodeProto, opsets: Mapping[str, int]) -> None:
    """The checker would read the files of external data, and cannot see around a subgraph."""
    if subgraphs(node) or any(each.HasField("t") for each in node.attribute):
        return
    context = checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {**opsets, "ai.onnx": opsets.get("", 1)}
    try:
        checker.check_node(node, context)
    except checker.ValidationError as error:
        if "deprecated" not in str(error):
            raise Unsupported(f"it is malformed: {str(error).splitlines()[0]}") from None


def _type_of(item: Item) -> TypeProto:
    if isinstance(item, list):
        return helper.make_sequence_type_proto(_type_of(item[0] if item else None))
    if not isinstance(item, Value):
        return TypeProto()
    shape = [dim if isinstance(dim, int) else None for dim in item.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(item.dtype), shape)


def body_of(schema: Any, node: NodeProto, inputs: Sequence[Item], version: int) -> FunctionProto:
    """Of the bodies for several opsets, the newest that is not newer than the model, or else the oldest."""
    versions = _body_versions(schema)
    chosen = max((each for each in versions if each <= version), default=min(versions))
    if chosen in schema.function_opset_versions:
        data = schema.get_function_with_opset_version(chosen)
    else:
        types = [_type_of(item).SerializeToString() for item in inputs]
        data = schema.get_context_dependent_function_with_opset_version(
            chosen, node.SerializeToString(), types
        )
    function: FunctionProto = FunctionProto.FromString(data)
    if not function.node:
        raise Unsupported("ONNX does not define it for these inputs and attributes")
    if not function.opset_import:
        function.opset_import.add(domain="", version=chosen)
    return function
