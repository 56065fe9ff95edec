"""A model's layers and how they are joined, whichever way its file spells that."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from trainops.interop.keras import version1
from trainops.interop.keras.saved import Ref, Saved

_MODELS = ("Sequential", "Functional", "Model")
_LIBRARIES = ("keras", "tf_keras", "tensorflow")
_CELLS = ("LSTMCell", "GRUCell", "SimpleRNNCell")
_ALIASES = {"SyncBatchNormalization": "BatchNormalization", "BatchNormalizationV1": "BatchNormalization"}
# What the first layer of a Sequential model says about the model's input.
_INPUT_SETTINGS = ("batch_shape", "batch_input_shape", "input_dtype", "dtype", "sparse", "ragged")


class Node(NamedTuple):
    """One call of a layer. Each tensor among its arguments is a `Ref`."""

    args: list[Any]
    kwargs: dict[str, Any]
    results_used: int = 1


@dataclass
class Graph:
    """`labels` are the keys of the outputs, if they form a mapping."""

    layers: dict[str, "Layer"]
    nodes: dict[str, list[Node]]
    inputs: list[Ref]
    outputs: list[Ref]
    labels: list[str] = field(default_factory=list)


@dataclass(eq=False)
class Layer:
    """`key` is where a checkpoint keeps its weights. `parts` are the layers in it, by archive folder.

    An operation, such as `keras.ops.add`, is like a layer that knows nothing of masks.
    """

    kind: str
    name: str
    key: str
    config: dict[str, Any]
    is_operation: bool = False
    parts: dict[str, "Layer"] = field(default_factory=dict)
    graph: Graph | None = None

    @property
    def trainable(self) -> bool:
        return bool(self.config.get("trainable", True))


def kind_of(item: dict[str, Any]) -> str:
    """The name of a class, with its package if that is not Keras."""
    kind = str(item["class_name"])
    if ">" in (registered := item.get("registered_name") or ""):
        return str(registered)
    # A script's own class is saved with no module, and may have the name of one of Keras's.
    module = item.get("module") or ("__main__" if registered and kind not in _MODELS else "keras")
    return kind if module.partition(".")[0] in _LIBRARIES else f"{module}.{kind}"


def flattened(nest: Any) -> Iterator[Any]:
    """The items of nested lists and mappings, in Keras's order."""
    if isinstance(nest, list | dict):
        for each in nest if isinstance(nest, list) else map(nest.get, sorted(nest)):
            yield from flattened(each)
    else:
        yield nest


def read_model(saved: Saved) -> Layer:
    return _Reader(saved).layer(saved.model, "", "")


class _Reader:
    def __init__(self, saved: Saved) -> None:
        self._version = saved.version
        self._shared: dict[int, Layer] = {}
        # An optimizer's slots lie under `train`.
        self._keys = {"train", "_trainops"}

    def layer(self, item: dict[str, Any], outer: str, label: str | None = None) -> Layer:
        """Its key is its `label`, or else its name, under the `outer` key."""
        if (identity := item.get("shared_object_id")) in self._shared:
            return self._shared[identity]
        kind, config = kind_of(item), item["config"]
        config = {"layers": config} if isinstance(config, list) else dict(config)
        if not self._version.since(2):
            kind, config = version1.upgraded(kind, config)
        if kind == "RNN" and kind_of(config["cell"]) == "StackedRNNCells":
            kind = "StackedRNN"
        elif kind == "RNN" and kind_of(config["cell"]) in _CELLS:
            cell = config.pop("cell")
            kind, config = kind_of(cell).removesuffix("Cell"), cell["config"] | config
        name = str(item.get("name") or config.get("name") or kind.lower())
        key = outer if label == "" else self._key(outer, label or name)
        layer = Layer(_ALIASES.get(kind, kind), name, key, config, self._is_operation(item))
        if identity is not None:
            self._shared[identity] = layer
        if kind in _MODELS:
            self._add_graph(layer)
        elif kind == "TimeDistributed":
            layer.parts["layer"] = self.layer(config.pop("layer"), key, "")
        elif kind == "Bidirectional":
            self._add_directions(layer)
        elif kind == "StackedRNN":
            self._add_cells(layer)
        return layer

    def _is_operation(self, item: dict[str, Any]) -> bool:
        if not self._version.since(3):
            return str(item["class_name"]).endswith("OpLambda")
        if module := item.get("module"):
            return "ops" in module.split(".")
        return "trainable" not in item["config"] and "Dropout" not in item["class_name"]

    def _key(self, outer: str, name: str) -> str:
        parts = [re.sub(r"^(?:\.|_value$|$)|[^\w.-]", "_", part) for part in name.split("/")]
        key = "/".join([outer, *parts] if outer else parts)
        while key in self._keys:
            key += "_"
        self._keys.add(key)
        return key

    def _add_directions(self, layer: Layer) -> None:
        item = layer.config.pop("layer")
        mirrored = item["config"] | {"go_backwards": not item["config"].get("go_backwards")}
        backward = layer.config.pop("backward_layer", None) or {
            "class_name": item["class_name"],
            "config": mirrored,
        }
        for label, each in (("forward", item), ("backward", backward)):
            layer.parts[f"{label}_layer"] = self.layer(each, layer.key, label)

    def _add_cells(self, stack: Layer) -> None:
        """Each cell becomes a layer with the stack's settings, and all but the last give every time."""
        cells, shared = stack.config.pop("cell")["config"]["cells"], stack.config
        stack.config = {"trainable": stack.trainable}
        for folder, cell in zip(_folders(cells), cells, strict=True):
            config = shared | {"cell": cell} | ({} if cell is cells[-1] else {"return_sequences": True})
            stack.parts[f"cell/cells/{folder}"] = self.layer(
                {"class_name": "RNN", "config": config}, stack.key, folder
            )

    def _add_graph(self, model: Layer) -> None:
        items = model.config.pop("layers")
        layers = [self.layer(item, model.key) for item in items]
        model.parts = {f"layers/{name}": layer for name, layer in zip(_folders(items), layers, strict=True)}
        model.graph = _chain(model, layers) if model.kind == "Sequential" else _network(model, layers, items)


def _folders(items: list[dict[str, Any]]) -> Iterator[str]:
    """An archive names the members of a list after their classes, and numbers those that repeat."""
    counts: dict[str, int] = {}
    for item in items:
        folder = _snake_case(item["class_name"])
        counts[folder] = number = counts.get(folder, -1) + 1
        yield f"{folder}_{number}" if number else folder


def _snake_case(name: str) -> str:
    return re.sub("([a-z])([A-Z])", r"\1_\2", re.sub("(.)([A-Z][a-z]+)", r"\1_\2", name)).lower()


def _chain(model: Layer, layers: list[Layer]) -> Graph:
    if not layers or layers[0].kind != "InputLayer":
        first = layers[0].config if layers else {}
        config = {"batch_shape": model.config.get("build_input_shape")}
        config |= {name: first[name] for name in _INPUT_SETTINGS if first.get(name)}
        layers = [Layer("InputLayer", "", "", config), *layers]
    graph = Graph({layer.name: layer for layer in layers}, {layer.name: [] for layer in layers}, [], [])
    graph.inputs.append(last := Ref(layers[0].name, 0, 0))
    for layer in layers[1:]:
        graph.nodes[layer.name].append(Node([last], {}))
        last = Ref(layer.name, len(graph.nodes[layer.name]) - 1, 0)
    graph.outputs.append(last)
    return graph


def _network(model: Layer, layers: list[Layer], items: list[dict[str, Any]]) -> Graph:
    inputs, outputs = (_with_refs(model.config.pop(name)) for name in ("input_layers", "output_layers"))
    graph = Graph(
        {layer.name: layer for layer in layers},
        {
            layer.name: list(map(_node, item["inbound_nodes"]))
            for layer, item in zip(layers, items, strict=True)
        },
        list(flattened(inputs)),
        list(flattened(outputs)),
        sorted(outputs) if isinstance(outputs, dict) else [],
    )
    # Some versions count a model's own graph as its first call, without listing it.
    nodes = [node for each in graph.nodes.values() for node in each]
    for ref in [*graph.outputs, *(ref for node in nodes for ref in refs_in(node))]:
        if graph.layers[ref.layer].graph and ref.node == len(calls := graph.nodes[ref.layer]):
            calls.insert(0, calls[0])
    return graph


def refs_in(node: Node) -> list[Ref]:
    return [each for each in flattened([node.args, node.kwargs]) if isinstance(each, Ref)]


def _node(item: Any) -> Node:
    if isinstance(item, dict) and "args" in item:
        return Node(item["args"], item.get("kwargs", {}))
    # Before version 3, each tensor of the first argument carries all the other arguments.
    kwargs: dict[str, Any] = {}
    first = _with_refs(item, kwargs)
    return Node([first[0] if isinstance(first, list) and len(first) == 1 else first], _with_refs(kwargs))


def _with_refs(item: Any, kwargs: dict[str, Any] | None = None) -> Any:
    match item:
        case [str(layer), int(node), value, *rest] if len(rest) < 2:
            if rest and kwargs is not None:
                kwargs.update(rest[0] or {})
            return value if layer == "_CONSTANT_VALUE" else Ref(layer, node, value)
        case list():
            return [_with_refs(each, kwargs) for each in item]
        case dict():
            return {name: _with_refs(each, kwargs) for name, each in item.items()}
    return item
