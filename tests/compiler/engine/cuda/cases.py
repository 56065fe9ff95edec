"""Specs that between them need every kind of kernel, and the means to compare engines on them."""

from pathlib import Path

import numpy as np

import trainops
from trainops.base.dtypes import is_inexact

CONFIGS = Path(__file__).parents[4] / "configs"

_random = np.random.default_rng(0)


def whole(*shape, low=-4, high=5, dtype="float32"):
    """A feed of small whole numbers, whose sums are exact in any order."""
    return {"value": _random.integers(low, high, shape).astype(float), "dtype": dtype}


def uniform(*shape, dtype="float32"):
    return {"value": _random.uniform(-1, 1, shape), "dtype": dtype}


def variable(feed):
    """The same values in a form that cannot be folded away."""
    return {"init": feed["value"], "dtype": feed["dtype"]}


def _reductions():
    spiked = whole(3, 40_000)
    spiked["value"][1, [31_000, 35_000]] = np.nan
    arrays = {"wide": whole(3, 40_000), "tall": whole(3000, 5), "cube": whole(7, 33, 50), "spiked": spiked}
    arrays |= {"half": whole(9000, dtype="bfloat16"), "ints": whole(70, 9, low=1, high=4, dtype="int64")}
    sums = [
        *("Sum(wide)", "Sum(wide, 1)", "Sum(wide, 0)", "Sum(tall, 0)", "Sum(cube, 1)", "Sum(cube, [0, 2])"),
        *("Max(spiked, 1)", "ArgMax(spiked, 1)", "ArgMin(spiked, 1)", "ArgMax(tall, 0)", "ArgMin(cube, 1)"),
        *("Sum(half)", "Min(half)", "Prod(ints[:31], 0)", "All(ints > 1, 1)", "Sum(tall[:0], 0)"),
        "Sum(ConcatV2([wide[0, :1] * 0 + 2 ** 24, Abs(wide[0])], 0))",
    ]
    return _showing(arrays, sums)


def _products():
    arrays = {"a": whole(6, 7), "b": whole(7, 5), "c": whole(2, 3, 6, 7), "d": whole(3, 7, 4)}
    arrays |= {"wide": whole(4, 6, dtype="float64"), "ints": whole(5, 5, dtype="int32")}
    some = "Unique(([0, 1, 2, 3, 5] * step) % 6)"
    products = [
        *("a @ b", "Transpose(b, [1, 0]) @ Transpose(a, [1, 0])", "a[:1] @ b", "a[:, :1] @ b[:1]"),
        *("a[1:5, 2:5] @ b[::3]", "a[::-1] @ b[:, ::2]", "c @ d", "a @ d", "ints @ ints"),
        *("MatMul(wide, wide, transpose_b=true)", "BroadcastTo(a[:1], [3, 7]) @ b"),
        *(f"a[{some}] @ b", f"MatMul(a[{some}], a[{some}], transpose_a=true)"),
    ]
    return _showing(arrays, products)


def _distinct():
    floats = {"value": np.array([2, np.nan, -0.0, 2, 0, np.nan, -np.inf, 7]), "dtype": "float32"}
    arrays = {"ids": whole(4500, low=-900, high=900, dtype="int64"), "floats": floats}
    uniques = [
        *("Unique(ids // step)", "Unique(ids // step).idx", "Unique(Unique(ids // step) % 100)"),
        *("Unique(floats)", "Unique(floats).idx", "Unique(ids > 0)", "Unique(ids[:1])", "Unique(ids[:0])"),
    ]
    return _showing(arrays, uniques)


def _showing(arrays, expressions):
    variables = {name: variable(feed) for name, feed in arrays.items()}
    return {"variables": variables, "outputs": {f"y{i}": text for i, text in enumerate(expressions)}}


def _repeated_rows():
    """No order but the given one yields these bits."""
    table = variable(uniform(40, 3))
    return {
        "variables": {"w": table, "accum": {"shape": [40, 3], "init": 0.1}, "last": table},
        "feeds": {"ids": whole(700, low=0, high=1000, dtype="int64"), "g": uniform(700, 3)},
        "ops": {
            "rows": "(ids * step) % 37",
            "train": "ResourceSparseApplyProximalAdagrad(w, accum, 0.1, 0.01, 0.02, g, rows)",
            "write": "ScatterUpdate(last, rows, g)",
        },
        "outputs": {"w": "w", "last": "last", "sums": "UnsortedSegmentSum(g, rows, 40)"},
    }


def _half_types():
    spec = {"variables": {}, "feeds": {}, "ops": {}, "outputs": []}
    for dtype in ("float16", "bfloat16"):
        w, m, v, g = (f"{name}_{dtype}" for name in "wmvg")
        slot = {"shape": [300], "dtype": dtype}
        spec["variables"] |= {w: variable(uniform(300, dtype=dtype)), m: slot, v: slot}
        spec["feeds"][g] = uniform(300, dtype=dtype)
        spec["ops"][f"train_{w}"] = f"ResourceApplyAdam({w}, {m}, {v}, 0.9, 0.99, 0.1, 0.9, 0.99, 1e-3, {g})"
        spec["outputs"] += [w, m, v]
    return spec


def _accumulators():
    return {
        "variables": {"w": variable(uniform(20, 2)), "flags": {"init": [True] * 300, "dtype": "bool"}},
        "feeds": {"g": uniform(4, 2)},
        "ops": {
            "acc": {"op": "SparseConditionalAccumulator", "dtype": "float32", "shape": [20, 2]},
            "push": "SparseAccumulatorApplyGradient(acc, step, ([9, 3, 9, 1] * step) % 20, g)",
            "mean": {"value": "SparseAccumulatorTakeGradient(acc, 2)", "when": "step % 2 == 0"},
            "train": "ScatterSub(w, mean.indices, mean.values)",
            "square": {"value": "MatMul(w, w, transpose_a=true) * 0", "when": "step % 3 == 0"},
            "once": {"value": "Assign(flags, not flags)", "when": "flags[150]"},
        },
        "outputs": {"w": "w", "rows": "mean.indices", "square": "square", "flags": "flags"},
    }


EXACT = {
    "reductions": _reductions(),
    "products": _products(),
    "distinct": _distinct(),
    "repeated rows": _repeated_rows(),
    "half types": _half_types(),
    "accumulators": _accumulators(),
}


def sparse_text(folder):
    """A model on LIBSVM rows of different lengths, some of them empty."""
    rows = ([f"{column}:{column % 3 + 1}" for column in range(i % 7, 50, 6)[: i % 9]] for i in range(200))
    (folder / "rows.svm").write_text("".join(f"{i % 2} {' '.join(row)}\n" for i, row in enumerate(rows)))
    return {
        "variables": {"w": {"shape": [50]}},
        "feeds": {"x": {"key": "features"}, "y": {"key": "labels"}},
        "batch": {"file": folder / "rows.svm", "format": "libsvm", "feeds": ["x", "y"], "size": 90},
        "ops": {
            "loss": "Mean(SigmoidCrossEntropyWithLogits(y, x @ w))",
            "train": {"op": "Minimize", "loss": "loss", "optimizer": "Adagrad", "lr": 0.1},
        },
        "outputs": ["loss", "w"],
    }


def assert_engines_agree(spec, steps, tolerance=0):
    loaded = trainops.load_spec(spec)
    expected, found = (trainops.Run(loaded, engine=x, nan="allow").step(steps) for x in ("numpy", "cuda"))
    for theirs, ours in zip(expected, found, strict=True):
        assert ours.keys() == theirs.keys()
        for name in ours:
            a, b = np.asarray(ours[name]), np.asarray(theirs[name])
            assert (a.dtype, a.shape) == (b.dtype, b.shape), name
            if is_inexact(a.dtype):
                np.testing.assert_allclose(
                    a.astype(float), b.astype(float), tolerance, tolerance, err_msg=name
                )
            else:
                np.testing.assert_array_equal(a, b, err_msg=name)
