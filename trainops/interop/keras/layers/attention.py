"""Attention, with projections and without."""

from typing import Any

from trainops.interop.keras.model import flattened
from trainops.interop.keras.settings import Unsupported, spelled
from trainops.interop.keras.translation import Call, Value, translates


def _argument(call: Call, position: int, name: str) -> Any:
    return call.args[position] if position < len(call.args) else call.kwargs.get(name)


def _dropout(call: Call) -> float:
    rate = float(call.config.get("dropout", 0))
    return 0 if call.scope.training is False else rate


def _mask(call: Call, name: str, value: Value) -> str | None:
    """The mask that the call states for an input, or else the input's own."""
    given = call.kwargs.get(f"{name}_mask")
    return given.text if given else value.mask


def _allowed(call: Call, query: Value, value: Value, key: Value) -> str | None:
    """On the axes [row, head, query, key]."""
    parts = [f"{mask}[:, null, :, null]" for mask in [_mask(call, "query", query)] if mask]
    keys = dict.fromkeys([_mask(call, "value", value), _mask(call, "key", key)])
    parts += [f"{mask}[:, null, null]" for mask in keys if mask]
    if (given := _argument(call, 6 if call.version.since(3) else 3, "attention_mask")) is not None:
        mask = call.operand(given)
        parts.append(f"{mask.text}{'[:, null]' * (mask.rank == 3)} != 0")
    return call.add("allowed", " and ".join(parts)) if parts else None


@translates("MultiHeadAttention", "GroupedQueryAttention")
def multi_head(call: Call) -> list[Value]:
    query, value = _argument(call, 0, "query"), _argument(call, 1, "value")
    key = _argument(call, 2, "key") or value
    axes, places = call.config.get("attention_axes", []), list(range(1, query.rank - 1))
    if not places or [axis % query.rank for axis in flattened(axes)] not in ([], places):
        raise Unsupported("attention over only some of the axes")
    if query.rank == 3:
        return _over_time(call, query, value, key)
    if _allowed(call, query, value, key) or any(
        map(call.kwargs.get, ("use_causal_mask", "return_attention_scores"))
    ):
        raise Unsupported("masks or scores of attention over several axes")
    flat = {
        x: Value(call.add("places", f"Reshape({x}, [Shape({x})[0], -1, Shape({x})[-1]])"), 3)
        for x in dict.fromkeys([query.text, value.text, key.text])
    }
    (y,) = _over_time(call, flat[query.text], flat[value.text], flat[key.text])
    return [Value(f"Reshape({y.text}, Concat(0, [Shape({query.text})[:-1], [-1]]))", query.rank)]


def _over_time(call: Call, query: Value, value: Value, key: Value) -> list[Value]:
    config, version = call.config, call.version
    if len(units := call.shape_of("output/kernel")[2:]) != 1:
        raise Unsupported("an output_shape of several axes")
    for setting in (
        "num_heads",
        "num_query_heads",
        "num_key_value_heads",
        "key_dim",
        "value_dim",
        "head_dim",
    ):
        config.get(setting)
    (heads, key_dim), (shared, value_dim) = (call.shape_of(f"{x}/kernel")[1:] for x in ("query", "value"))
    shows_weights = call.kwargs.get("return_attention_scores", False)
    given = {"heads": heads, "key_dim": key_dim, "causal": call.kwargs.get("use_causal_mask", False)}
    given |= {"mask": _allowed(call, query, value, key), "dropout": _dropout(call)}
    further = {
        "value_dim": None if value_dim == key_dim else value_dim,
        "shared_heads": None if shared == heads else shared,
        "units": units[0] if config.get("output_shape") else None,
    }
    mask = _mask(call, "query", query)
    if version.since(3, 8) and call.layer.kind == "MultiHeadAttention":
        call.translation.unmasked |= {query.text, value.text, key.text}
    if not (given["mask"] or shows_weights or key.text != value.text or any(further.values())):
        context = None if value.text == query.text else value.text
        return [Value(call.apply("nn.Attention", query.text, context=context, **given), 3, mask)]
    if version.since(3, 7) and not (config.get("dropout") or shows_weights):
        blind = "mean"
    else:
        blind = "zeros" if version.since(3, 10) else "added"
    texts = query.text, value.text, key.text
    text = call.apply("keras.MultiHeadAttention", *texts, blind=spelled(blind), **given, **further)
    if shows_weights:
        return [Value(text := call.put(call.name, text), 3, mask), Value(f"{text}.weights", 4)]
    return [Value(text, 3, mask)]


@translates("Attention", "AdditiveAttention")
def plain(call: Call) -> list[Value]:
    query, value, key = [*call.args[0], call.args[0][1]][:3]
    if query.rank != 3:
        raise Unsupported("attention over other axes than time")
    masks = [each and each.text for each in call.kwargs.get("mask", [])] or [query.mask, value.mask]
    mode = call.config.choice("score_mode", "dot", "concat") if call.layer.kind == "Attention" else "additive"
    text = call.apply(
        "keras.Attention",
        *(query.text, value.text, key.text),
        score_mode=spelled(mode),
        mask=masks[1] and f"{masks[1]}[:, null]",
        causal=call.kwargs.get("use_causal_mask", False) | call.config.get("causal", False),
        blind=spelled("zeros" if call.version.since(3, 16) else "added"),
        dropout=_dropout(call),
    )
    weights = []
    if call.kwargs.get("return_attention_scores"):
        weights.append(Value(f"{(text := call.add('attended', text))}.weights", 3))
    return [Value(f"SelectV2({masks[0]}[..., null], {text}, 0)" if masks[0] else text, 3, masks[0]), *weights]
