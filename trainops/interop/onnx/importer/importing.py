"""From a request to the two files: choosing the tensors, translating them, and listing what fails."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from onnx import GraphProto, NodeProto, ValueInfoProto, defs

from trainops.base.files import DamagedFile
from trainops.checkpoint.onnx_copies import separate_merged
from trainops.checkpoint.onnx_file import MAX_AXES, OnnxFile
from trainops.errors import InputError, did_you_mean, log
from trainops.interop.onnx.importer import graphs, schemas
from trainops.interop.onnx.importer.algebra.arithmetic import apply
from trainops.interop.onnx.importer.algebra.heads import abbreviate_heads
from trainops.interop.onnx.importer.algebra.values import (
    MAX_VALUES,
    Program,
    TooLarge,
    Unsupported,
    Value,
    ancestry,
    leaf,
)
from trainops.interop.onnx.importer.blocks import share_blocks
from trainops.interop.onnx.importer.drafting import Drafter
from trainops.interop.onnx.importer.rules.table import Item, element_type
from trainops.interop.onnx.importer.tensors import Tensors
from trainops.interop.onnx.importer.translation import MAX_NESTING, Translator
from trainops.interop.writer.files import Imported, Request, write_import


def import_onnx(request: Request) -> Imported:
    file = OnnxFile(request.source)
    inputs = [("the model's data", path) for path in file.data_files]
    request.destinations([("the model", request.source), *inputs])
    if request.targets:
        raise InputError(
            "--target is for TensorFlow's graphs; choose the tensors of an ONNX model with --fetch"
        )
    _check_opset(file)
    _check_names(file)
    separate_merged(file)
    try:
        with Program(apply).building(), np.errstate(all="ignore"):
            tensors = Tensors(file)
            feeds, outputs = _Walk(file, tensors, request).translate()
            abbreviate_heads(ancestry(outputs.values()))
            keys = tensors.keys(values := ancestry(outputs.values()))
            drafter = Drafter(values, keys, tensors.trained)
            share_blocks(list(outputs.values()), keys, tensors.trained)
            draft = drafter.draft(feeds, outputs)
    except TooLarge:
        raise InputError(
            f"{file.path} is too large to import: its functions and loops nest more than {MAX_NESTING} deep, "
            f"or come to more than {MAX_VALUES:,} nodes"
        ) from None
    return write_import(request, draft, tensors.contents(keys), inputs)


def _check_opset(file: OnnxFile) -> None:
    for each in file.model.opset_import:
        if not graphs.domain_of(each.domain) and each.version > defs.onnx_opset_version():
            raise InputError(
                f"{file.path} has opset {each.version}, and the installed onnx package knows opsets up to "
                f"{defs.onnx_opset_version()}: upgrade that package"
            )


def _check_names(file: OnnxFile) -> None:
    """An initializer may share its name with an input, whose default it then is."""
    graph = file.model.graph
    computed = [name for node in graph.node for name in node.output if name]
    for given in (graph.input, graph.initializer):
        for name, count in Counter([*computed, *(each.name for each in given)]).most_common(1):
            if count > 1:
                raise DamagedFile(f"{file.path} is damaged: {count} tensors have the name '{name}'")


def _find(graph: GraphProto, texts: Iterable[str], flag: str) -> list[str]:
    """Each text names a tensor, or else a node and so its outputs."""
    choices = {node.name: [name for name in node.output if name] for node in graph.node}
    stored = (each.name for each in (*graph.input, *graph.initializer))
    choices |= {name: [name] for name in (*stored, *(name for node in graph.node for name in node.output))}
    choices.pop("", None)
    for text in texts:
        if text not in choices:
            raise InputError(
                f"{flag} {text}: the model has no such tensor or node{did_you_mean(text, choices)}"
            )
    return [name for text in texts for name in choices[text]]


def _declared_feed(described: ValueInfoProto) -> Value:
    if (kind := described.type.WhichOneof("value")) != "tensor_type":
        raise Unsupported(f"it is of {(kind or 'no_type').replace('_', ' ')}, and only tensors can be fed")
    tensor = described.type.tensor_type
    dtype = element_type(tensor.elem_type)
    if not tensor.HasField("shape"):
        raise Unsupported("the model does not say how many axes it has")
    if len(tensor.shape.dim) > MAX_AXES:
        raise Unsupported(f"it has more than {MAX_AXES} axes")
    shape = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None
        for dim in tensor.shape.dim
    ]
    feed = leaf("feed", described.name, dtype, shape)
    for axis, (dim, length) in enumerate(zip(tensor.shape.dim, feed.shape, strict=True)):
        if isinstance(length, Value):
            is_telling = re.fullmatch(r"[A-Za-z_]{2}\w*", dim.dim_param)
            length.name = dim.dim_param if is_telling else "length" if axis else "batch"
    return feed


class _Walk:
    """A node that fails is noted and passed over, so that one import tells of all that is unsupported."""

    def __init__(self, file: OnnxFile, tensors: Tensors, request: Request) -> None:
        self._path, self._graph = file.path, file.model.graph
        self._translator = Translator(file.model, tensors)
        self._scope = self._translator.top
        self._wanted = _find(self._graph, request.fetch, "--fetch") or [
            each.name for each in self._graph.output
        ]
        self._cuts = _find(self._graph, request.cut, "--cut")
        self._feeds: dict[str, Value] = {}
        self._failed: set[str] = set()
        self._problems: dict[int | str, str] = {}

    def translate(self) -> tuple[list[Value], dict[str, Value]]:
        """The feeds and the outputs."""
        nodes, wanted = self._graph.node, self._wanted
        if not wanted:
            raise InputError(f"{self._path} has no outputs; name what to compute with --fetch")
        for each in self._graph.input:
            if each.name not in self._scope.names:
                self._feed(each.name, each)
        self._cut([name for name in self._cuts if name in self._scope.names])
        places = graphs.needed(nodes, wanted, self._cuts)
        used = {*wanted, *(name for i in places for name in graphs.names_used(nodes[i]))}
        # What lies before a cut is translated only to learn the type of the feed.
        everything = graphs.needed(nodes, wanted)
        used_at_all = {*wanted, *(name for i in everything for name in graphs.names_used(nodes[i]))}
        for i in everything:
            self._node(i, used_at_all)
            self._cut([name for name in nodes[i].output if name in self._cuts])
        outputs = {name: value for name in wanted if (value := self._output(name)) is not None}
        self._report(places, used)
        for name in set(self._cuts) - used:
            log.warning("--cut %s changes nothing: the outputs do not use it", name)
        keeps_all = not self._cuts and wanted == [each.name for each in self._graph.output]
        return [feed for name, feed in self._feeds.items() if keeps_all or name in used], outputs

    def _feed(self, name: str, described: ValueInfoProto) -> None:
        try:
            self._scope.names[name] = self._feeds[name] = _declared_feed(described)
            self._failed.discard(name)
        except Unsupported as error:
            self._failed.add(name)
            self._problems[name] = str(error)

    def _cut(self, names: Sequence[str]) -> None:
        for name in names:
            if name not in self._failed and isinstance(old := self._scope[name], Value):
                feed = leaf(
                    "feed", name, old.dtype, [dim if isinstance(dim, int) else None for dim in old.shape]
                )
                self._scope.names[name] = self._feeds[name] = feed
            else:
                described = (x for x in (*self._graph.value_info, *self._graph.output) if x.name == name)
                self._feed(name, next(described, ValueInfoProto()))

    def _node(self, place: int, used: set[str]) -> None:
        node = self._graph.node[place]
        try:
            if self._failed.isdisjoint(graphs.names_used(node)):
                self._translator.translate(node, self._scope, used)
                return
        except Unsupported as error:
            self._problems[place] = str(error)
        self._failed.update(node.output)

    def _output(self, name: str) -> Value | None:
        try:
            found: Item = None if name in self._failed else self._scope[name]
            if name not in self._failed and not isinstance(found, Value):
                raise Unsupported("it is not a tensor")
        except Unsupported as error:
            self._problems[name] = str(error)
            return None
        return found if isinstance(found, Value) else None

    def _report(self, places: Sequence[int], used: set[str]) -> None:
        nodes = self._graph.node
        failures = [(nodes[i], self._problems[i]) for i in places if i in self._problems]
        lines = [f"the tensor '{name}': {why}" for name, why in self._problems.items() if name in used]
        if not failures and not lines:
            return
        unknown = [
            (node, schemas.why_not(node.op_type))
            for node in self._translator.unknown_ops([nodes[i] for i in places])
        ]
        failures = [(node, why) for node, why in failures if why != schemas.why_not(node.op_type)]
        lines += _grouped([*unknown, *failures])
        advice = "To import the rest, stop before these with --fetch, or start after them with --cut."
        raise InputError(
            "\n".join([f"cannot import {self._path}:", *(f"  {line}" for line in lines), advice])
        )


def _grouped(failures: Iterable[tuple[NodeProto, str]]) -> list[str]:
    groups: Mapping[tuple[str, str], list[str]] = defaultdict(list)
    for node, why in failures:
        groups[graphs.op_name(node), why].append(node.name or next(iter(node.output), ""))
    return [
        f"{op} ('{names[0]}'{f' and {len(names) - 1} more' * (len(names) > 1)}): {why}"
        for (op, why), names in groups.items()
    ]
