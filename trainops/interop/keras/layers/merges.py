"""The layers that join several tensors."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from string import ascii_lowercase

from trainops.interop.keras.settings import Unsupported, spelled
from trainops.interop.keras.translation import Call, Value, translates

_SYMBOLS = {"Add": " + ", "Average": " + ", "Subtract": " - ", "Multiply": " * "}


def _inputs(call: Call) -> list[Value]:
    inputs = [call.operand(each) for each in (call.args[0] if isinstance(call.args[0], list) else call.args)]
    masks = call.kwargs.get("mask") or [None] * len(inputs)
    return [replace(x, mask=mask.text) if mask else x for x, mask in zip(inputs, masks, strict=True)]


def _mask(call: Call, inputs: Sequence[Value]) -> str | None:
    """Since version 3 a place counts if it does in any input, and before that if it does in all."""
    masks = list(dict.fromkeys(x.mask for x in inputs))
    if call.version.since(3):
        return None if None in masks else call.named("mask", " or ".join(map(str, masks)))
    return call.named("mask", " and ".join(filter(None, masks))) if any(masks) else None


@translates(*_SYMBOLS, "Maximum", "Minimum")
def elementwise(call: Call) -> Value:
    kind, inputs = call.layer.kind, _inputs(call)
    rank, mask = max(x.rank for x in inputs), _mask(call, inputs)
    texts = [f"{x.text}[:{', null' * (rank - x.rank)}]" if 0 < x.rank < rank else x.text for x in inputs]
    skips_masked = call.version.since(3) and len({x.mask for x in inputs}) + (kind == "Multiply") > 1
    if kind not in _SYMBOLS:
        if skips_masked:
            raise Unsupported("inputs with different masks")
        return Value(functools.reduce(lambda a, b: f"{kind}({a}, {b})", texts), rank, mask)
    if kind == "Multiply" and skips_masked:
        texts = [
            f"SelectV2({x.mask}[..., null], {a}, 1)" if x.mask else a
            for x, a in zip(inputs, texts, strict=True)
        ]
        if mask and call.version.since(3, 16):
            texts.append(f"{mask}[..., null]")
    text = _SYMBOLS[kind].join(texts)
    return Value(f"({text}) / {len(texts)}" if kind == "Average" else text, rank, mask)


@translates("CustomScaleLayer")
def scaled_residual(call: Call) -> Value:
    """From Inception-ResNet."""
    x, residual = _inputs(call)
    return Value(f"{x.text} + {residual.text} * {spelled(call.config['scale'])}", x.rank)


@translates("Concatenate")
def concatenate(call: Call) -> Value:
    inputs = _inputs(call)
    rank, axis = inputs[0].rank, int(call.config["axis"])
    if axis % rank == rank - 1 or not any(x.mask for x in inputs):
        mask = _mask(call, inputs)
    else:
        masks = (x.mask or f"Fill(Shape({x.text})[:-1], true)" for x in inputs)
        mask = call.add("mask", f"Concat({axis % rank}, [{', '.join(masks)}])")
    return Value(f"Concat({axis}, [{', '.join(x.text for x in inputs)}])", rank, mask)


@translates("Dot")
def dot(call: Call) -> Value:
    inputs, axes, letters = _inputs(call), call.config["axes"], iter(ascii_lowercase[2:])
    texts, subscripts = [], []
    for x, given in zip(inputs, axes if isinstance(axes, list) else [axes] * 2, strict=True):
        axis = int(given) % x.rank
        texts.append(f"keras.UnitLength({x.text}, {axis})" if call.config.get("normalize") else x.text)
        subscripts.append("a" + "".join("b" if i == axis else next(letters) for i in range(1, x.rank)))
    output = "a" + "".join(letter for letter in "".join(subscripts) if letter > "b")
    text = f"Einsum([{', '.join(texts)}], '{','.join(subscripts)}->{output}')"
    return Value(text, len(output)) if output[1:] else Value(f"{text}[:, null]", 2)
