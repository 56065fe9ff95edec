"""Transcendental functions: near to mpmath's, right at the edges, and the same on both CPU engines."""

import math

import mpmath
import numpy as np
import pytest

from tests.compiler.engine.support import assert_same_bits, compute
from trainops.base import dtypes

# For each: NumPy's, which knows the special cases, the precise one, and where it is interesting.
FUNCTIONS = {
    "Exp(x)": (np.exp, mpmath.exp, 750),
    "Expm1(x)": (np.expm1, mpmath.expm1, 45),
    "Log(x)": (np.log, mpmath.log, 10),
    "Log1p(x)": (np.log1p, mpmath.log1p, 1),
    "Tanh(x)": (np.tanh, mpmath.tanh, 21),
    "Sinh(x)": (np.sinh, mpmath.sinh, 715),
    "Cosh(x)": (np.cosh, mpmath.cosh, 715),
    "Erf(x)": (np.vectorize(math.erf), mpmath.erf, 6.5),
    "Sin(x)": (np.sin, mpmath.sin, 2e6),
    "Cos(x)": (np.cos, mpmath.cos, 2e6),
    "Tan(x)": (np.tan, mpmath.tan, 2e6),
    "Asin(x)": (np.arcsin, mpmath.asin, 1),
    "Acos(x)": (np.arccos, mpmath.acos, 1),
    "Atan(x)": (np.arctan, mpmath.atan, 5),
    "Atan2(x, y)": (np.arctan2, mpmath.atan2, 5),
    "Pow(x, y)": (np.power, mpmath.power, 150),
}
EDGES = [0, 0.5, 1, 2, 3, 1e-42, 1e-310, 3e38, 1.7e308, 2**53 - 1, 2**24 - 1, math.inf]
# The float64 nearest to a multiple of pi / 2, of all and of the small ones.
NEAR_QUARTER_TURNS = [math.ldexp(6381956970095103, 797), 45.553093477052, 321307.9594422229]


def arguments(text, dtype, count):
    """Every pair of edges, and then numbers of any size, of ordinary sizes, and where digits cancel."""
    random, reach = np.random.default_rng(0), FUNCTIONS[text][2]
    edges = np.array([*EDGES, *NEAR_QUARTER_TURNS, math.nan])
    edges = np.concatenate([edges, -edges])

    def numbers():
        any_bits = np.frombuffer(random.bytes(count * dtype.itemsize), dtype).astype(float)
        near_one = 1 + random.normal(size=count) * 10 ** random.uniform(-15, -1, count)
        turns = random.integers(-(10**6), 10**6, count) // 10 ** random.integers(0, 6, count) * (math.pi / 2)
        ordinary = random.normal(size=count), random.uniform(-reach, reach, count)
        return np.concatenate([any_bits, near_one, turns, *ordinary])

    with np.errstate(all="ignore"):
        if "y" not in text:
            return [np.concatenate([edges, numbers()]).astype(dtype)]
        x, y = numbers().astype(dtype).astype(float), random.permutation(numbers())
        if text.startswith("Pow"):  # Exponents that spread the results over the whole range.
            x[::2] = abs(x[::2])
            y[::2] = random.uniform(-1, 1, len(y[::2])) * (745 if dtype == "f8" else 100) / np.log(x[::2])
        pairs = (np.repeat(edges, len(edges)), x), (np.tile(edges, len(edges)), y)
        return [np.concatenate(each).astype(dtype) for each in pairs]


def results(text, args, engine="native"):
    return compute({"z": text}, engine, **dict(zip("xy", args, strict=False)))["z"]


def worst_error(text, dtype, count):
    """In units of the last place. Zeros, infinities and NaN must be exactly NumPy's."""
    args, (rough, precise, _) = arguments(text, dtype, count), FUNCTIONS[text]
    got = results(text, args)
    assert_same_bits(results(text, args, "numpy"), got)
    with np.errstate(all="ignore"), mpmath.workprec(100):
        wide = rough(*(x.astype(float) for x in args))
        near = wide.astype(dtype)
        edge = ~np.isfinite(near) | (wide == 0) | np.any([~np.isfinite(x) | (x == 0) for x in args], 0)
        assert_same_bits(got[edge], near[edge])
        units = np.spacing(np.minimum(abs(near), np.finfo(dtype).max * 0.75))
        rows = zip(*(x[~edge].tolist() for x in (got, units, wide, *args)), strict=True)
        if dtype != "f8":
            return max(abs(ours - exact) / unit for ours, unit, exact, *_ in rows)
        return max(float(abs(ours - precise(*given)) / unit) for ours, unit, _, *given in rows)


@pytest.mark.parametrize("text", FUNCTIONS)
@pytest.mark.parametrize(("name", "count"), [("float32", 5000), ("float64", 200)])
def test_a_function_is_within_three_units_in_the_last_place(text, name, count):
    assert worst_error(text, dtypes.named(name), count) <= 3


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_a_half_type_rounds_the_float32_function(name):
    x = np.arange(0, 1 << 16, 7, np.uint16).view(dtype := dtypes.named(name))
    y = x[::-1].copy()
    got = compute(list(FUNCTIONS), x=x, y=y)
    wide = compute(list(FUNCTIONS), "numpy", x=x.astype(np.float32), y=y.astype(np.float32))
    with np.errstate(all="ignore"):
        for text in FUNCTIONS:
            assert_same_bits(got[text], wide[text].astype(dtype), text)


@pytest.mark.parametrize("name", ["float32", "float64"])
def test_a_power_that_a_float_can_hold_is_exact(name):
    limit = 2 ** (np.finfo(name).nmant + 1)
    cases = [(x, n, x**n) for x in range(-40, 300) for n in range(54) if abs(x**n) <= limit]
    cases += [(x * x, 0.5, x) for x in range(2000)] + [(2, n, math.ldexp(1, n)) for n in range(-149, 128)]
    cases += [(10, -n, float(f"1e-{n}")) for n in range(16)]
    x, y, expected = np.array(cases, name).T
    np.testing.assert_array_equal(results("Pow(x, y)", [x, y]), expected)
