"""One node as an expression: an operator or an index where there is one, and otherwise a call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trainops.base.dtypes import DType
from trainops.compiler.graph.nodes import Tensor
from trainops.interop.tensorflow.model import Node
from trainops.interop.writer.terms import Term, binary, call, indexed, negated, spelled
from trainops.ops.registry import Parameter
from trainops.spec import operators
from trainops.spec.catalogue import OPS

_OPERATORS = {op: (symbol, binding) for symbol, (binding, op) in operators.BINARY.items()}
_SYNONYMS = {"Add": "AddV2", "Div": "RealDiv", "BatchMatMul": "MatMul", "BatchMatMulV2": "MatMul"}
_OPERATORS |= {name: _OPERATORS[same] for name, same in _SYNONYMS.items()}
_GATHERS = ("Gather", "GatherV2", "ResourceGather")
_PARAMETER_NAMES = {"squeeze_dims": "axis"}
# These choose a kernel, a lock or TensorFlow's own random stream.
_IRRELEVANT = frozenset(
    {"use_locking", "use_cudnn_on_gpu", "grad_a", "grad_b", "grad_x", "grad_y", "seed", "seed2"}
    | {"validate_indices", "validate_shape", "sparse_gradient", "container"}
)
# A spec does arithmetic on these as int32, where TensorFlow wraps round.
_SHORT_INTEGERS = ("int8", "int16", "uint8", "uint16")


def _settings(node: Node) -> dict[str, Parameter | None]:
    parameters = OPS[node.op].parameters
    names = (name for name in node.settings if name not in _IRRELEVANT)
    return {name: parameters.get(_PARAMETER_NAMES.get(name, name)) for name in names}


def _has_default(node: Node, name: str) -> bool:
    return name in node.defaults and bool(node.attrs[name] == node.defaults[name])


def unsupported_settings(node: Node) -> list[str]:
    refused = [name for name, found in _settings(node).items() if not found and not _has_default(node, name)]
    return refused + ["Truncate"] * bool(node.attrs.get("Truncate"))


def _keywords(node: Node) -> list[str]:
    def is_implied(name: str, parameter: Parameter) -> bool:
        if parameter.default is None and (parameter.kind == DType or node.attrs[name] is None):
            return _has_default(node, name) or node.attrs[name] is None
        value: Any = node.attrs[name]
        # A float attribute is a float32, which need not equal the default even where it prints alike.
        exact = value.item() if isinstance(value, np.generic) else value
        return bool(exact == (list(d) if isinstance(d := parameter.default, tuple) else d))

    def shown(value: Any) -> str:
        is_wide = isinstance(value, np.floating) and node.dtypes[:1] == ["float64"]
        return spelled(value.item() if is_wide else value)

    return [
        f"{'' if node.op == 'Cast' else f'{parameter.name}='}{shown(node.attrs[name])}"
        for name, parameter in _settings(node).items()
        if parameter and not is_implied(name, parameter)
    ]


def _with_dtypes(node: Node, inputs: Sequence[Term]) -> list[Term]:
    """Give a literal its dtype, unless it meets a value that has one or serves as a shape."""
    parameters = OPS[node.op].parameters.values()
    places = [
        (slot.type_attr or i, parameter.kind in (Tensor, list[Tensor]))
        for i, (slot, parameter) in enumerate(zip(node.arguments, parameters, strict=False))
        for _ in slot.dtypes
    ]
    is_update = OPS[node.op].stateful
    typed = {group for (group, _), term in zip(places, inputs, strict=True) if term.literal is None}
    inherited = {slot.type_attr for slot in node.results}
    results = []
    for (group, is_tensor), term in zip(places, inputs, strict=True):
        needs_dtype = term.is_loose_float or (is_tensor and (group in inherited or _is_odd_integer(term)))
        if needs_dtype and not is_update and group not in typed:
            typed.add(group)
            term = term.typed()
        results.append(term)
    return results


def _is_odd_integer(term: Term) -> bool:
    return term.literal is not None and term.literal.dtype.name in (*_SHORT_INTEGERS, "uint32", "uint64")


def expression(node: Node, inputs: Sequence[Term]) -> Term:
    inputs, dtype = _with_dtypes(node, inputs), next(iter(node.dtypes), "")
    is_whole = dtype.startswith(("int", "uint"))
    if is_whole and node.op == "Pow":  # With a bare number, a spec's power may be a float.
        inputs = [term.typed() for term in inputs]
    if is_whole and node.op in ("Mean", "SegmentMean"):
        wide = call("Cast", [inputs[0].text, "float64"])
        return call("Cast", [_call(node, [wide, *inputs[1:]]).text, dtype])
    if is_whole and node.op in ("Div", "RealDiv"):
        term = call("Div", [each.text for each in inputs])
    else:
        term = _shorthand(node, inputs) or _call(node, inputs)
    wraps = dtype in _SHORT_INTEGERS and len(node.dtypes) == 1 and not OPS[node.op].stateful
    return call("Cast", [term.text, dtype]) if wraps and node.op != "Cast" else term


def _call(node: Node, inputs: Sequence[Term]) -> Term:
    texts, arguments = iter([each.text for each in inputs]), []
    for slot in node.arguments:
        items = ", ".join(next(texts) for _ in slot.dtypes)
        arguments.append(f"[{items}]" if slot.is_list else items)
    return call(node.op, [*arguments, *_keywords(node)])


def _shorthand(node: Node, inputs: Sequence[Term]) -> Term | None:
    if node.op in _OPERATORS and not _keywords(node):
        symbol, binding = _OPERATORS[node.op]
        return binary(inputs[0], symbol, inputs[1], binding)
    if node.op == "Neg":
        return Term(f"-{inputs[0].at_least(operators.POWER)}", operators.SIGN)
    if node.op == "LogicalNot":
        return negated(inputs[0])
    if node.op in _GATHERS and not node.attrs.get("batch_dims"):
        along_rows = len(inputs) == 2 or inputs[2].text == "0"
        return indexed(inputs[0], [inputs[1].text]) if along_rows else None
    return _sliced(node, inputs) if node.op == "StridedSlice" else None


def _sliced(node: Node, inputs: Sequence[Term]) -> Term | None:
    bounds = [
        term.literal.tolist() for term in inputs[1:] if term.literal is not None and term.literal.ndim == 1
    ]
    if len(bounds) < 3 or not bounds[0]:
        return None
    items = []
    for i, (start, stop, step) in enumerate(zip(*bounds, strict=False)):
        masks = {name for name in node.settings if name.endswith("_mask") and node.attrs[name] >> i & 1}
        if "ellipsis_mask" in masks:
            items.append("...")
        elif "new_axis_mask" in masks:
            items.append("null")
        elif "shrink_axis_mask" in masks:
            items.append(str(start))
        else:
            ends = ("" if "begin_mask" in masks else start, "" if "end_mask" in masks else stop)
            items.append(":".join(map(str, ends if step == 1 else (*ends, step))))
    return indexed(inputs[0], items)


def result(node: Node, whole: Term, port: int) -> Term:
    """One output of a node whose expression, or name, is `whole`."""
    ports = [(i, slot, item) for i, slot in enumerate(node.results) for item in range(len(slot.dtypes))]
    position, slot, item = ports[port]
    text = f"{whole.text}.{OPS[node.op].outputs[position]}" if position else whole.text
    return Term(f"{text}[{item}]") if slot.is_list else Term(text) if position else whole
