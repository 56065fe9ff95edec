"""Where the value of each variable comes from."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from trainops.base import dtypes
from trainops.base.dtypes import Array
from trainops.checkpoint import Checkpoint, TensorType
from trainops.checkpoint.contents import Contents
from trainops.errors import InputError, did_you_mean
from trainops.interop.tensorflow.flow import Flow
from trainops.interop.tensorflow.model import Graph, Node, Ref

_ASSIGNS = ("Assign", "AssignVariableOp")


class _Saved(NamedTuple):
    """A key of TensorFlow's checkpoint, and for one part of a partitioned variable the box within it."""

    key: str
    box: tuple[slice, ...] = ()


class _Source(NamedTuple):
    entry: TensorType
    read: Callable[[], Array]


def contents_for(graph: Graph, nodes: Iterable[Node], checkpoint: Checkpoint | None) -> Contents:
    """A tensor under the name of each variable or constant, beside all else that the checkpoint holds."""
    saved = saved_names(graph)
    sources, moved, faults = dict[str, _Source](), dict[str, str | None](), []
    for node in nodes:
        place = saved.get(node.name, _Saved(node.name))
        if node.op == "Const":
            source = _given(node.attrs["value"])
        elif checkpoint is None:
            raise InputError(
                f"{graph.path} is not frozen: it has no value for the variable '{node.name}'. "
                "Import the .meta file or the SavedModel that it came with."
            )
        elif place.key in checkpoint.entries:
            source = _stored(checkpoint, place)
            moved[place.key] = None
        elif (initial := _local_start(graph, node)) is not None:
            source = _given(initial)
        else:
            faults.append(f"  '{place.key}' is missing{did_you_mean(place.key, checkpoint.entries)}")
            continue
        if node.op != "Const" and not _fits(node, source.entry):
            wanted = f"{node.attrs['dtype']}{node.attrs['shape']}"
            faults.append(f"  '{place.key}' is {source.entry}, not {wanted}")
        sources[node.name] = source
    if checkpoint and faults:
        raise InputError("\n".join([f"{checkpoint.path} does not fit the graph in {graph.path}:", *faults]))
    entries = {key: source.entry for key, source in sources.items()}
    return Contents(entries, lambda key: sources[key].read(), step=0, carry=checkpoint, moved=moved)


def _given(value: Array) -> _Source:
    return _Source(TensorType(value.shape, value.dtype), lambda: value)


def _stored(checkpoint: Checkpoint, place: _Saved) -> _Source:
    shape, dtype = checkpoint.entries[place.key]
    if len(place.box) == len(shape):
        shape = tuple(len(range(size)[part]) for size, part in zip(shape, place.box, strict=True))
    return _Source(TensorType(shape, dtype), lambda: checkpoint.read(place.key)[place.box])


def _fits(variable: Node, entry: TensorType) -> bool:
    shape = variable.attrs["shape"]
    return entry.dtype == dtypes.named(variable.attrs["dtype"]) and (
        shape is None
        or (
            len(shape) == len(entry.shape)
            and all(a in (None, b) for a, b in zip(shape, entry.shape, strict=True))
        )
    )


def saved_names(graph: Graph) -> dict[str, _Saved]:
    """What the graph's Saver would restore into each variable."""
    flow, found = Flow(graph, {graph.restore_op} & graph.nodes.keys()), {}
    for node in flow.nodes:
        if node.op in _ASSIGNS and graph[value := flow.source(node.inputs[1])].op == "RestoreV2":
            keys, boxes = (graph[flow.source(ref)].attrs.get("value") for ref in graph[value].inputs[1:])
            if isinstance(keys, list) and isinstance(boxes, list) and value.port < len(keys):
                box = boxes[min(value.port, len(boxes) - 1)] if boxes else ""
                found[flow.source(node.inputs[0]).node] = _Saved(keys[value.port], _box(box))
    return found


def _box(text: str) -> tuple[slice, ...]:
    """From the whole shape and then `start,length` or `-` for each axis, as in `10 4 5,5:-`."""
    axes = [axis.partition(",") for axis in text.rpartition(" ")[2].split(":")] if text else []
    return tuple(
        slice(int(start), int(start) + int(length))
        if start.isdecimal() and length.isdecimal()
        else slice(None)
        for start, _, length in axes
    )


def _local_start(graph: Graph, variable: Node) -> Array | None:
    """The constant that a local variable, such as a metric's total, starts as. Savers leave those out."""
    assign = graph.nodes.get(f"{variable.name}/Assign")
    if variable.name not in graph.collections.get("local_variables", ()) or not assign:
        return None
    flow = Flow(graph, [assign.name])

    def value(ref: Ref) -> Array | None:
        node = graph[flow.source(ref)]
        return node.attrs["value"] if node.op == "Const" else None

    initial = graph[flow.source(assign.inputs[-1])]
    if initial.op != "Fill":
        return value(assign.inputs[-1])
    shape, filler = map(value, initial.inputs)
    return None if shape is None or filler is None else np.broadcast_to(filler, shape.tolist())
