import math

import numpy as np
import pytest

from tests.compiler.engine.support import assert_same_bits, compute
from tests.engines import ENGINES
from trainops.base import dtypes

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"]
SPECIAL = [
    0.0,
    -0.0,
    1,
    -1,
    0.5,
    2.5,
    -3.5,
    1e-7,
    1e-40,
    255.9,
    -129,
    65504,
    3e38,
    1e19,
    math.inf,
    -math.inf,
    math.nan,
]


def pairs(name):
    dtype, random = dtypes.named(name), np.random.default_rng(0)
    with np.errstate(all="ignore"):
        if dtypes.is_float(dtype):
            values = np.array([*SPECIAL, *random.normal(0, 5, 20)]).astype(np.float32).astype(dtype)
        else:
            limits = np.iinfo(dtype)
            ends = np.array([limits.min, limits.max], dtype)
            values = np.concatenate([ends, np.array([0, 1, -1, 2, -7, 100]).astype(dtype)])
    return np.repeat(values, len(values)), np.tile(values, len(values))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", FLOATS)
def test_exact_operations_round_as_numpy_does(name, engine):
    x, y = pairs(name)
    with np.errstate(all="ignore"):
        expected = {
            "x + y": x + y,
            "x * y - x": x * y - x,
            "x / y": x / y,
            "Sqrt(x)": np.sqrt(x),
            "-Abs(x)": -abs(x),
            "Floor(x)": np.floor(x),
            "Ceil(x)": np.ceil(x),
            "Round(x)": np.rint(x),
            "x < y": x < y,
            "x >= y": x >= y,
            "x != y": x != y,
            "Maximum(x, y) + 0": np.maximum(x, y) + x.dtype.type(0),
            "Minimum(x, y) + 0": np.minimum(x, y) + x.dtype.type(0),
        }
    got = compute(list(expected), engine, x=x, y=y)
    for text, value in expected.items():
        assert_same_bits(got[text], value, text)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["int32", "uint32", "int64"])
def test_integers_wrap_and_never_trap(name, engine):
    x, y = pairs(name)
    x, y = x[y != 0], y[y != 0]
    with np.errstate(all="ignore"):
        expected = {
            "x * y + x": x * y + x,
            "x // y": x // y,
            "x % y": x % y,
            "Abs(x)": abs(x),
            "x <= y": x <= y,
            "x ** (Abs(y % 50))": x ** abs(y % 50),
        }
    got = compute(list(expected), engine, semantics="tensorflow", x=x, y=y)
    for text, value in expected.items():
        assert_same_bits(got[text], value, text)


@pytest.mark.parametrize("source", [*FLOATS, *INTEGERS])
def test_every_cast_is_the_same_on_both_engines(source):
    x = pairs(source)[1]
    casts = [f"Cast(x, {target})" for target in (*FLOATS, *INTEGERS, "bool")]
    native, reference = (compute(casts, engine, x=x) for engine in ("native", "numpy"))
    for text in casts:
        assert_same_bits(native[text], reference[text], text)


@pytest.mark.parametrize("engine", ENGINES)
def test_floats_saturate_when_they_become_integers(engine):
    x = np.float32([math.nan, math.inf, -math.inf, 300, -1.9, 1.9])
    got = compute({"byte": "Cast(x, uint8)", "word": "Cast(x, int32)"}, engine, x=x)
    assert got["byte"].tolist() == [0, 255, 0, 255, 0, 1]
    assert got["word"].tolist() == [0, 2**31 - 1, -(2**31), 300, -1, 1]
