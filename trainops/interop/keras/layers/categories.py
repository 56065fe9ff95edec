"""The layers that turn numbers into categories, and categories into vectors."""

import numpy as np

from trainops.interop.keras.settings import Unsupported, spelled
from trainops.interop.keras.translation import Call, Value, translates


def _encoded(call: Call, codes: str, count: int, *modes: str) -> Value:
    """As the layer's `output_mode` says, which by default is the first of `modes`."""
    x, mode = call.x, call.config.choice("output_mode", *modes, "multi_hot", "one_hot", "count")
    if mode == "int":
        return Value(codes, x.rank)
    hot = f"OneHot({codes}, {spelled(count)})"
    if mode != "one_hot":
        return Value(f"{'Sum' if mode == 'count' else 'Max'}({hot}, -2)", x.rank)
    shape = call.translation.draft.feeds[x.text].shape if x.text in call.translation.draft.feeds else None
    if x.rank > 1 and shape is None:
        raise Unsupported("output_mode='one_hot', other than on an input")
    return Value(f"{hot}[..., 0, :]", x.rank) if shape and shape[-1] == 1 else Value(hot, x.rank + 1)


@translates("CategoryEncoding")
def category_encoding(call: Call) -> Value:
    return _encoded(call, call.x.text, call.config["num_tokens"])


@translates("Discretization")
def discretization(call: Call) -> Value:
    bounds, _ = call.config["bin_boundaries"], [call.config.get(name) for name in ("num_bins", "epsilon")]
    codes = f"Sum({call.x.text}[..., null] >= {call.operand(bounds).text}, -1)"
    return _encoded(call, codes, len(bounds) + 1, "int")


@translates("IntegerLookup")
def integer_lookup(call: Call) -> Value:
    config = call.config
    if (vocabulary := config.get("vocabulary")) is None or isinstance(vocabulary, str):
        raise Unsupported("a vocabulary that is adapted, or is in a file")
    config.choice("oov_method", "floormod")
    ids, unknown = np.array(vocabulary, np.int64), int(config["num_oov_indices"])
    if not unknown or config.get("mask_token") is not None or config["oov_token"] in ids:
        raise Unsupported("a mask token, or no place of their own for unknown ids")
    for name in ("max_tokens", "vocabulary_dtype", "vocabulary_size"):
        config.get(name)
    codes = f"keras.Lookup({call.x.text}, {call.operand(ids).text}, {unknown})"
    return _encoded(call, codes, len(ids) + unknown, "int")
