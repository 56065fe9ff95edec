"""Walking the nodes of a graph, its subgraphs and its functions, and applying each one's rule."""

import functools
from collections import ChainMap
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto

from trainops.base.dtypes import INT64
from trainops.base.files import DamagedFile
from trainops.checkpoint.onnx_origins import module_of
from trainops.errors import InputError
from trainops.interop.onnx.importer import graphs, schemas
from trainops.interop.onnx.importer.algebra.values import MAX_VALUES, TooLarge, Unsupported, Value, current
from trainops.interop.onnx.importer.rules import RULES
from trainops.interop.onnx.importer.rules.table import Item, Node
from trainops.interop.onnx.importer.tensors import Tensors

MAX_NESTING = 24
# What a rule raises when a node's inputs have the wrong kind, count or rank.
_MISUSE = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


@dataclass(frozen=True)
class Scope:
    """`attributes` are those of the call that the nodes belong to. An initializer is read when first used."""

    opsets: Mapping[str, int]
    names: ChainMap[str, Item | Callable[[], Value]] = field(default_factory=ChainMap)
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)
    depth: int = 0
    has_own_names: bool = True
    """False in the body of one of ONNX's ops, whose names would tell a reader nothing."""

    def __getitem__(self, name: str) -> Item:
        if name and name not in self.names:
            raise Unsupported(f"nothing before it gives '{name}'")
        found = self.names.get(name)
        return found() if callable(found) else found


def _opsets(owner: ModelProto | FunctionProto) -> dict[str, int]:
    return {graphs.domain_of(each.domain): each.version for each in owner.opset_import}


class Translator:
    def __init__(self, model: ModelProto, tensors: Tensors) -> None:
        self._tensors, self._functions = tensors, graphs.local_functions(model)
        self._sizes: dict[int, int] = {}
        self._count = self._size_of(model.graph.node, 0)
        self.top = self._entered(model.graph, Scope(_opsets(model)))

    def _size_of(self, nodes: Sequence[NodeProto], depth: int) -> int:
        """The nodes once every call is written out. Counting them first makes a refusal quick."""
        size = 0
        for node in graphs.with_nested(nodes):
            if (function := graphs.callee(node, self._functions)) and id(function) not in self._sizes:
                if depth > MAX_NESTING:
                    raise TooLarge
                self._sizes[id(function)] = self._size_of(function.node, depth + 1)
            if (size := size + 1 + self._sizes.get(id(function), 0)) > MAX_VALUES:
                raise TooLarge
        return size

    def _entered(self, graph: GraphProto, outer: Scope) -> Scope:
        names = outer.names.new_child()
        names.update(
            (each.name, functools.partial(self._tensors.initializer, each)) for each in graph.initializer
        )
        names.update(
            (each.values.name, functools.partial(self._tensors.sparse, each))
            for each in graph.sparse_initializer
        )
        return replace(outer, names=names, depth=outer.depth + 1)

    def translate(self, node: NodeProto, scope: Scope, used: Collection[str]) -> None:
        """Give the node's outputs their values. Of the tensors in the scope, something needs those `used`."""
        self._count += 1
        if self._count > 2 * MAX_VALUES or scope.depth > MAX_NESTING:
            raise TooLarge
        inputs = [scope[name] for name in node.input]
        start = len(values := current().values)
        try:
            results = self._results(
                _bound(node, scope.attributes), inputs, scope, [x in used for x in node.output]
            )
        except (DamagedFile, Unsupported):
            raise
        except InputError as error:
            raise Unsupported(str(error)) from None
        except _MISUSE as error:
            raise Unsupported("its inputs or attributes are not what the op takes") from error
        if missing := [name for name in node.output[len(results) :] if name in used]:
            raise Unsupported(f"its output '{missing[0]}' is not supported")
        scope.names.update((name, x) for name, x in zip(node.output, results, strict=False) if name)
        if scope.has_own_names:
            _name(values[start:], node)

    def _results(self, node: NodeProto, inputs: list[Item], scope: Scope, used: list[bool]) -> Sequence[Item]:
        given = {each.name: each for each in node.attribute}
        if function := graphs.callee(node, self._functions):
            defaults = {each.name: each for each in function.attribute_proto}
            return self._call(function, inputs, used, replace(scope, attributes=defaults | given))
        if (schema := self._schema(node, scope)) is None:
            raise Unsupported(schemas.why_not(node.op_type))
        schemas.check(node, scope.opsets)
        defaults = schemas.defaults_of(schema)
        if rule := RULES.get(graphs.op_name(node)):
            while inputs and inputs[-1] is None and not node.input[len(inputs) - 1]:
                inputs = inputs[:-1]
            settings = (
                {name: self._setting(x, scope) for name, x in each.items()} for each in (given, defaults)
            )
            if (result := rule(Node(schema.since_version, used), inputs, *settings)) is not None:
                return result if isinstance(result, tuple) else [result]
        body = schemas.body_of(
            schema, node, [scope[name] for name in node.input], scope.opsets[schema.domain]
        )
        return self._call(
            body, inputs, used, replace(scope, attributes=defaults | given, has_own_names=False)
        )

    def _schema(self, node: NodeProto, scope: Scope) -> Any:
        """None for an op that is not supported."""
        schema = schemas.schema_of(node.op_type, node.domain, scope.opsets.get(graphs.domain_of(node.domain)))
        return schema if schema and (graphs.op_name(node) in RULES or schemas.has_body(schema)) else None

    def _setting(self, attribute: AttributeProto, scope: Scope) -> Any:
        value = schemas.plain(attribute)
        if isinstance(value, GraphProto):
            return functools.partial(self._subgraph, value, scope)
        return self._tensors.constant(value) if isinstance(value, TensorProto) else value

    def _subgraph(self, graph: GraphProto, outer: Scope, inputs: Sequence[Item]) -> list[Item]:
        scope = self._entered(graph, outer)
        scope.names.update(zip((each.name for each in graph.input), inputs, strict=True))
        for each, item in zip(graph.input, inputs, strict=True):
            if isinstance(item, Value) and item.op == "parameter":
                item.name = each.name
        return self._body(graph.node, scope, [each.name for each in graph.output])

    def _call(
        self, function: FunctionProto, inputs: Sequence[Item], used: list[bool], caller: Scope
    ) -> list[Item]:
        names = ChainMap[str, Any](
            dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
        )
        scope = replace(
            caller, opsets={**caller.opsets, **_opsets(function)}, names=names, depth=caller.depth + 1
        )
        return self._body(
            function.node,
            scope,
            [name * is_used for name, is_used in zip(function.output, used, strict=False)],
        )

    def _body(self, nodes: Sequence[NodeProto], scope: Scope, outputs: Sequence[str]) -> list[Item]:
        chosen = [nodes[i] for i in graphs.needed(nodes, outputs)]
        used = {*filter(None, outputs), *(name for node in chosen for name in graphs.names_used(node))}
        for node in chosen:
            try:
                self.translate(node, scope, used)
            except Unsupported as error:
                raise Unsupported(f"in its {graphs.op_name(node)}, {error}") from error
        return [scope[name] for name in outputs]

    def unknown_ops(self, nodes: Sequence[NodeProto]) -> Iterator[NodeProto]:
        """Among these nodes, and those within them, all whose ops are not supported."""
        pending, seen = [(nodes, self.top)], set[int]()
        while pending:
            nodes, scope = pending.pop()
            for node in graphs.with_nested(nodes):
                if (function := graphs.callee(node, self._functions)) and id(function) not in seen:
                    seen.add(id(function))
                    pending.append((function.node, Scope({**scope.opsets, **_opsets(function)})))
                elif not function and self._schema(node, scope) is None:
                    yield node


def _name(values: Sequence[Value], node: NodeProto) -> None:
    module = module_of(node)
    for value in values:
        if value.dtype == INT64 and not value.rank:
            met = sorted(current().covers.get(value, ()), key=lambda x: x.number)
            value.name = value.name or (met[0].name if met else "length")
        elif not value.name:
            value.name, value.module = next(filter(None, node.output), ""), module


def _bound(node: NodeProto, attributes: Mapping[str, AttributeProto]) -> NodeProto:
    """With the attributes of the call in place of the references to them."""
    if not any(each.ref_attr_name for each in node.attribute):
        return node
    bound = NodeProto(
        op_type=node.op_type, domain=node.domain, overload=node.overload, input=node.input, output=node.output
    )
    for each in node.attribute:
        if (source := attributes.get(each.ref_attr_name) if each.ref_attr_name else each) is not None:
            bound.attribute.append(source)
            bound.attribute[-1].name = each.name
    return bound
