"""Arrays as text that reads back to the same bits. orjson prints the digits, a whole array at a time."""

from itertools import chain

import numpy as np
import orjson

from trainops.base import dtypes
from trainops.base.dtypes import Array

# The one float32 whose shortest digits give its neighbour to a reader that parses to float64 first, as
# Python and JavaScript do; and digits that suit both kinds of reader.
_ROUNDS_TWICE = ("7.038531e-26", "7.0385307e-26")


def real_parts(values: Array) -> Array:
    """`values`, with each complex number as a last axis of two."""
    return np.stack([values.real, values.imag], axis=-1) if values.dtype.kind == "c" else values


def nested_text(values: Array, *, quote: str) -> str:
    """A real array of rank 1 or more as lists without spaces. `quote` goes round NaN and the infinities."""
    dtype = dtypes.FLOAT32 if dtypes.is_half(values.dtype) else values.dtype.newbyteorder("=")
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN.
        values = np.require(values, dtype, ["C", "ALIGNED", "ENSUREARRAY"])
    text = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    if dtype == dtypes.FLOAT32:
        text = text.replace(*_ROUNDS_TWICE)
    if dtype.kind == "f" and "n" in text:
        text = _spell_nulls(text, values[~np.isfinite(values)], quote)
    return text


def _spell_nulls(text: str, non_finite: Array, quote: str) -> str:
    names = np.array([f"{quote}{name}{quote}" for name in ("Infinity", "-Infinity", "NaN")], object)
    words = names[np.where(np.isnan(non_finite), 2, np.signbit(non_finite))]
    return "".join(chain.from_iterable(zip(text.split("null"), [*words, ""], strict=True)))
