"""Telling a model's weights from its constants, masks and running statistics.

ONNX stores them all as initializers. The evidence, strongest first, is what the exporter noted, the op that
takes the tensor, its values, and its name.
"""

import enum
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from onnx import NodeProto, TensorProto

from trainops.base.dtypes import Array, is_inexact
from trainops.checkpoint.onnx_copies import MADE_UP
from trainops.checkpoint.onnx_file import OnnxFile
from trainops.checkpoint.onnx_origins import folded_from, module_of, stored_in_pytorch
from trainops.interop.onnx.importer import graphs


class Role(enum.Enum):
    WEIGHT = enum.auto()
    BUFFER = enum.auto()
    """It is not trained, and stays a variable however small it is."""
    CONSTANT = enum.auto()


# The inputs of each op that hold weights.
_SLOTS: dict[str, Sequence[int]] = {
    **dict.fromkeys(["Conv", "ConvTranspose", "CausalConvWithState", "PRelu"], (1, 2)),
    "BatchNormalization": (0, 1, 2),  # The first, where it standardises a kernel.
    **dict.fromkeys([f"{kind}Normalization" for kind in ("Layer", "RMS", "Group", "Instance")], (1, 2)),
    **dict.fromkeys(["MatMul", "Gemm", "Einsum", "GroupedMatMul"], (0, 1, 2, 3)),
    **dict.fromkeys(["RNN", "GRU", "LSTM"], (1, 2, 3, 7)),
    "Gather": (0,),
}
_ARITHMETIC = frozenset({"Add", "Sum", "Mul"})
_RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
_MOVES = frozenset(
    {*_RESHAPES, "Identity", "Cast", "CastLike", "Transpose", "Slice", "Split", "Expand", "Tile"}
)
# These take settings, not data, after their first input.
_WITH_SETTINGS = frozenset(
    ["Resize", "Upsample", "Clip", "Pad", "Dropout", "OneHot", "Pow", "CastLike", "RotaryEmbedding"]
)

_OF_WEIGHTS = re.compile(
    r"weight|bias|kernel|gamma|beta|embed|token|logit_scale|temperature|^log_|^[wb](_?\d+|_\w+)?$", re.I
)
_OF_BUFFERS = re.compile(
    r"(^|_)(mask(ed)?|running|moving|mean|std|var|variance|freqs?|pe|cos|sin|eps(ilon)?|anchors?|window|const)(_|\d|$)",
    re.I,
)
# What TensorFlow's converter and PyTorch's parametrizations put after a name.
_WRAPPING = re.compile(r"(\.original\d*|/ReadVariableOp)?(:0)?$")
_MASKING = 1e4


def _is_mask(data: Array) -> bool:
    """Zeros, and one other value: 1, or one that a softmax turns to nothing."""
    other = data.flat[np.argmax(data != 0)]
    is_two_valued = bool((data == 0).any() and ((data == 0) | (data == other)).all())
    return bool(np.isinf(other)) or (
        is_two_valued and (abs(float(other)) >= _MASKING or (other == 1 and data.ndim > 1))
    )


def _is_sinusoidal(data: Array) -> bool:
    """A table of positions, in whose rows each sine has its cosine."""
    rows = np.squeeze(data)
    if rows.ndim != 2 or min(rows.shape) < 4 or not np.isin(rows[0], (0, 1)).all():
        return False
    return bool(np.allclose(np.square(rows[-3:], dtype=float).sum(1), rows.shape[1] / 2, rtol=1e-2))


def _is_learned_table(data: Array) -> bool:
    """Masks and tables of distances hold zeros, and the rows of sinusoids are all of one length."""
    if np.squeeze(data).ndim < 2 or not data.all() or (data <= -_MASKING).any():
        return False
    squares = np.square(data, dtype=float).sum(-1)
    return bool(squares.min() < 0.98 * squares.max())


def _is_first_state(data: Array, node: NodeProto, place: int) -> bool:
    """The zeros that an unrolled recurrence starts from."""
    is_state = node.op_type == "Mul" or (node.op_type in ("MatMul", "Gemm") and place == 0)
    return is_state and not data.any()


def _owner(name: str) -> str:
    return _WRAPPING.sub("", name).rpartition(".")[0].removesuffix(".parametrizations")


def _told_by_name(name: str) -> bool | None:
    """Whether it is a weight, if its last word says."""
    word = re.split(r"[./]", _WRAPPING.sub("", name))[-1]
    if _OF_BUFFERS.search(word) and not word.endswith("token") and not word.startswith("log_"):
        return False
    return True if _OF_WEIGHTS.search(word) else None


def _after_buffers(initializers: Iterable[TensorProto]) -> Iterator[str]:
    """PyTorch lists a module's parameters before its buffers, so whatever follows a buffer is one."""
    ended = set[str]()
    for name in (each.name for each in initializers):
        if _told_by_name(name) is False:
            ended.add(_owner(name))
        if _owner(name) in ended:
            yield name


class Roles:
    def __init__(self, file: OnnxFile) -> None:
        graph = file.model.graph
        self._functions = graphs.local_functions(file.model)
        # Uses are found by the name of the enclosing function, or "", and that of the tensor.
        self._uses = defaultdict[tuple[str, str], list[tuple[NodeProto, int]]](list)
        for owner, nodes in [("", graph.node), *((each.name, each.node) for each in file.model.functions)]:
            for node in graphs.with_nested(nodes):
                for place, name in enumerate(node.input):
                    self._uses[owner, name].append((node, place))
        self._initializers = {each.name for each in graph.initializer}
        self._notes = dict(stored_in_pytorch(graph).values())
        self._origins = folded_from(graph) if self._notes else {}
        self._parameters = {name for name, is_parameter in self._notes.items() if is_parameter}
        self._folded = self._parameters - self._initializers
        self._folded_modules = {_owner(name) for name in self._folded}
        is_pytorchs = file.model.producer_name == "pytorch"
        self._buffers = set(_after_buffers(graph.initializer if is_pytorchs else ()))
        # PyTorch's older exporter, which numbers no nodes, keeps its literals out of the initializers.
        is_older = is_pytorchs and not any(node.name.startswith("node_") for node in graph.node)
        self._of_modules = {x for x in self._initializers if is_older and not MADE_UP.fullmatch(x)}
        self._raw = {each.name for each in graph.input} - self._initializers
        self._find_raw(graph.node)

    def _find_raw(self, nodes: Sequence[NodeProto]) -> None:
        """Tensors that no layer has worked on: inputs, their scalings, positions and masks."""
        for node in nodes:
            is_lookup = node.op_type == "Gather" and not self._initializers.isdisjoint(node.input[:1])
            is_layer = (node.op_type in _SLOTS and node.op_type != "Gather") or is_lookup or bool(node.domain)
            is_of_raw = all(
                name in self._raw or name in self._initializers or not name for name in node.input
            )
            if node.op_type == "Shape" or (is_of_raw and not is_layer and not graphs.subgraphs(node)):
                self._raw.update(node.output)

    def _final_uses(self, name: str) -> Iterator[tuple[NodeProto, int]]:
        """The nodes that compute with a tensor, however it is moved about on its way to them."""
        pending, seen = [("", name)], set[tuple[str, str]]()
        while pending:
            if (key := pending.pop()) in seen:
                continue
            seen.add(key)
            for node, place in self._uses.get(key, ()):
                if function := graphs.callee(node, self._functions):
                    pending += [(function.name, formal) for formal in function.input[place : place + 1]]
                elif (node.op_type in _MOVES and place == 0) or node.op_type == "Concat":
                    pending += [(key[0], output) for output in node.output if output]
                elif node.op_type != "Shape":
                    yield node, place

    def role_of(self, name: str, data: Array) -> Role:
        if not is_inexact(data.dtype) or not data.size:
            return Role.CONSTANT
        uses = list(self._final_uses(name))
        if any(node.op_type == "BatchNormalization" and place > 2 for node, place in uses):
            return Role.BUFFER
        is_stored = name in self._of_modules or name in self._parameters
        settings = {node.op_type for node, place in uses if node.op_type in _WITH_SETTINGS and place}
        if settings - ({"Pow"} if is_stored else set()):  # An exponent can be learnt.
            return Role.CONSTANT
        is_made_up = name not in self._notes if self._notes else bool(MADE_UP.fullmatch(name))
        modules = {module_of(node) for node, _ in uses}
        if name in self._notes:
            is_weight = self._notes[name]
        elif name in self._origins and self._origins[name].isdisjoint(self._parameters):
            is_weight = False
        elif data.ndim and not self._folded.isdisjoint(self._origins.get(name, ())):
            is_weight = not (data <= -_MASKING).any()  # A mask may have been added to it.
        elif self._notes and any(modules) and self._folded_modules.isdisjoint(modules):
            is_weight = False  # No parameter of those modules is unaccounted for.
        elif _is_mask(data) or _is_sinusoidal(data):
            is_weight = False
        elif is_made_up:
            is_weight = self._serves_as_weight(name, data, uses)
        else:
            is_weight = self._is_named_weight(name, data, uses)
        is_literal = is_made_up or (data.size == 1 and not is_stored)
        return Role.WEIGHT if is_weight else Role.CONSTANT if is_literal else Role.BUFFER

    def _is_named_weight(self, name: str, data: Array, uses: Sequence[tuple[NodeProto, int]]) -> bool:
        if (told := _told_by_name(name)) is not None:
            return told
        if name in self._buffers:
            return False
        if self._serves_as_weight(name, data, uses):
            return True
        scales_input = all(node.op_type in ("Sub", "Div") or self._is_early(node) for node, _ in uses)
        # PyTorch's names have dots, and a scalar that has such a name is no literal.
        return not scales_input and (data.size > 1 or "." in name or name in self._of_modules)

    def _is_early(self, node: NodeProto) -> bool:
        return not self._raw.isdisjoint(node.output) and node.op_type in (*_ARITHMETIC, "Where", "Equal")

    def _serves_as_weight(self, name: str, data: Array, uses: Sequence[tuple[NodeProto, int]]) -> bool:
        """Exporters make up names both for weights that they have transposed and for constants."""
        is_of_stored = name.startswith("onnx::")  # The older exporter made it of parameters or buffers.
        for node, place in uses if data.ndim else ():
            if _is_first_state(data, node, place) and not is_of_stored:
                continue
            if is_of_stored and node.op_type == "Add" and _is_learned_table(data):
                return True
            if place in _SLOTS.get(node.op_type, ()):
                # A group norm has plain ones and zeros here, and rotary frequencies are one column.
                is_filler = node.op_type == "InstanceNormalization" and np.isin(data, (0, 1)).all()
                if not is_filler and not (node.op_type == "MatMul" and data.ndim > 2 and data.shape[-1] == 1):
                    return True
            elif (
                node.op_type in _ARITHMETIC and not self._is_early(node) and 1 < data.size == max(data.shape)
            ):
                return True
        return False
