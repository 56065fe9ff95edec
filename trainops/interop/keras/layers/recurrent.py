"""Recurrent layers, in one direction or both."""

import re
from dataclasses import replace
from typing import Any

from trainops.interop.keras.activations import activation_name
from trainops.interop.keras.model import Layer, Node, flattened
from trainops.interop.keras.settings import Unsupported, spelled
from trainops.interop.keras.translation import Call, Value, translates

_KINDS = ("LSTM", "GRU", "SimpleRNN", "ConvLSTM")
# Those that `keras.Activation` knows.
_ACTIVATIONS = (
    "tanh sigmoid relu hard_sigmoid steep_sigmoid elu selu softsign softplus silu gelu softmax linear"
)
_MERGES = {"concat": "Concat(-1, [{}, {}])", "sum": "{} + {}", "ave": "({} + {}) / 2", "mul": "{} * {}"}


def _inputs(call: Call) -> tuple[Value, list[Value]]:
    """The sequence and the initial states, which some versions list after it."""
    first, *states = flattened(call.args)
    call.args = [first]
    return call.x, states or list(flattened(call.kwargs.get("initial_state", [])))


def _differences(call: Call, x: Value) -> dict[str, Any]:
    """The settings that `nn` does not have, where they are not as it assumes."""
    found: dict[str, Any] = {"mask": x.mask} if x.mask else {}
    for setting, usual in {"activation": "tanh", "recurrent_activation": "sigmoid"}.items():
        if setting in call.config and (name := activation_name(call.config[setting], call.version)) != usual:
            if name not in _ACTIVATIONS.split():
                raise Unsupported(f"{setting}='{name}'")
            found[setting] = spelled(name)
    for setting in ("dropout", "recurrent_dropout"):
        if rate := call.config.get(setting):
            found[setting] = 0 if call.scope.training is False else float(rate)
    if call.layer.kind == "GRU" and not call.config.get("reset_after", False):
        found["reset_after"] = False
    return found


def _run(call: Call, x: Value, states: list[Value], *, in_time_order: bool) -> list[Value]:
    """The output, and then the final states if they are asked for."""
    kind, config = re.sub(r"\dD", "", call.layer.kind), call.config
    if kind not in _KINDS:
        raise Unsupported(f"it holds a {kind}")
    if kind == "ConvLSTM":
        config.choice("data_format", "channels_last")
        if x.mask:
            raise Unsupported("a mask")
    passed_on = None if call.version.since(3, 16) else x.mask
    if states and call.version.since(3) and not call.kwargs.get("mask"):
        x = replace(x, mask=None)  # Keras 3 hands an input's mask only to a call with no other tensors.
    backwards, differences = config.get("go_backwards", False), _differences(call, x)
    start = f"[{states[0].text}, {states[1].text}]" if states[1:] else states[0].text if states else None
    library = "keras" if differences or kind not in ("LSTM", "GRU") else "nn"
    run = call.apply(f"{library}.{kind}", x.text, reverse=backwards, initial_state=start, **differences)
    finals = ["last", "cell"][: 1 + kind.endswith("LSTM")] if config.get("return_state") else []
    run = call.add("states", run) if finals else run
    ends = [Value(f"{run}.{final}", x.rank - 1) for final in finals]
    if config.get("zero_output_for_mask") and x.mask:
        times = f"SelectV2({x.mask}[..., null], {run}, 0)"
    elif x.mask and states:
        # Until a row's first live time, the output is 0 and not the initial state.
        begun = f"Cumsum(Cast({x.mask}, int32), 1, reverse={spelled(backwards)}) > 0"
        times = f"SelectV2(({begun})[..., null], {run}, 0)"
    else:
        times = run
    if not config.get("return_sequences"):
        last = f"{run}.last" if times == run else f"{times}[:, {0 if backwards else -1}]"
        return [Value(last, x.rank - 1), *ends]
    times = f"ReverseV2({times}, [1])" if backwards and not in_time_order else times
    return [Value(times, x.rank, passed_on), *ends]


def _run_part(call: Call, layer: Layer, x: Value, states: list[Value], *, in_time_order: bool) -> list[Value]:
    """Runs one of the layers inside that of `call`, as an entry of its own."""
    if misfit := call.translation.weights.misfits.get(layer):
        raise Unsupported(misfit)
    name = call.translation.names.fresh(f"{call.name}_{layer.key.rpartition('/')[2]}")
    part = Call(call.translation, layer, Node([x], {}), call.scope, name)
    output, *ends = _run(part, x, states, in_time_order=in_time_order)
    part.config.refuse_unread()
    return [replace(output, text=part.put(name, output.text)), *ends]


@translates("StackedRNN")
def stacked(call: Call) -> list[Value]:
    """No cell sees the ones above it, so each can go through all the times before the next begins."""
    (x, states), finals = _inputs(call), list[Value]()
    if states and x.mask:
        raise Unsupported("a mask with initial states")
    *lower, top = call.layer.parts.values()
    for layer in (*lower, top):
        own, states = states[: (count := 1 + (layer.kind == "LSTM"))], states[count:]
        output, *ends = _run_part(call, layer, x, own, in_time_order=layer is not top)
        x, finals = replace(output, mask=x.mask), finals + ends
    return [output, *finals]


@translates(*_KINDS)
def recurrent(call: Call) -> list[Value]:
    return _run(call, *_inputs(call), in_time_order=False)


@translates("Bidirectional")
def bidirectional(call: Call) -> list[Value]:
    x, states = _inputs(call)
    half, outputs, finals = len(states) // 2, [], []
    for (folder, layer), own in zip(call.layer.parts.items(), (states[:half], states[half:]), strict=True):
        if not call.version.is_classic:
            layer.config["zero_output_for_mask"] = layer.config.get("return_sequences")
        output, *ends = _run_part(call, layer, x, own, in_time_order=folder == "backward_layer")
        if output.rank == x.rank and bool(layer.config.get("go_backwards")) != (folder == "backward_layer"):
            raise Unsupported("its forward layer goes backwards")
        outputs.append(output)
        finals += ends
    if (mode := call.config.get("merge_mode")) is not None:
        outputs = [Value(_MERGES[mode].format(*(each.text for each in outputs)), output.rank, output.mask)]
    return outputs + finals
