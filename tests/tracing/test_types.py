from pathlib import Path

import numpy as np
import pytest

from tests.spec.support import records, values

TYPED = """
    variables:
      single: [1.0, 2.0]
      half: {init: 1, dtype: float16}
    feeds:
      plain: 0.1
      doubles: {file: a.npz, key: doubles}
      kept: {file: a.npz, key: doubles, dtype: float64}
      bytes: {file: a.npz, key: bytes}
      column: {file: a.csv, column: label}
"""


@pytest.mark.parametrize(
    ("expression", "dtype", "value"),
    [
        ("plain * step / 3", "float64", 0.1 / 3),
        ("single * (plain + 1e-9 - plain)", "float32", [1e-9, 2e-9]),
        ("half * plain", "float16", 0.1),
        ("half * 0.999 ** (1000 * step)", "float16", 0.999**1000),
        ("2 ** -step", "float64", 0.5),
        ("doubles", "float32", [0.1]),
        ("kept", "float64", [0.1]),
        ("bytes", "uint8", [0, 255]),
        ("bytes - 128", "int32", [-128, 127]),
        ("bytes / 2", "float32", [0, 127.5]),
        ("bytes * half", "float16", [0, 255]),
        ("single * (bytes > 0)", "float32", [0, 2]),
        ("Mean(bytes > 0)", "float64", 0.5),
        ("single[column]", "float32", [2, 1]),
        ("half * OneHot(column, 2)", "float16", [[0, 1], [1, 0]]),
    ],
)
def test_how_types_meet(expression, dtype, value):
    np.savez("a.npz", doubles=[0.1], bytes=np.uint8([0, 255]))
    Path("a.csv").write_text("label\n1\n0\n")
    found = records(TYPED, fetch=[expression])[0][expression]
    assert (found.dtype, found.tolist()) == (dtype, np.array(value, dtype).tolist())


def test_an_index_past_float32_is_not_rounded():
    Path("a.csv").write_text("id\n16777217\n")
    spec = "feeds: {i: {file: a.csv, column: id, dtype: int64}}\noutputs: [i]"
    assert values(spec) == [{"i": [16777217]}]


def test_a_restored_variable_keeps_its_type_and_is_copied_after_the_restore():
    np.savez("a.npz", w=np.float16([5, 6]))
    spec = "dtype: float64\nvariables: {w: , copy: w, fresh: 1}\noutputs: [w, copy, fresh]"
    (found,) = records(spec, restore="a.npz", init_missing=True)
    assert [(x.dtype, x.tolist()) for x in found.values()] == [*[("float16", [5, 6])] * 2, ("float64", 1)]


@pytest.mark.parametrize(
    ("init", "op", "dtype", "value"),
    [
        ("16777216", "AssignAdd(t, 1)", "int64", 16777217),
        ("5", "Assign(t, (t + step) % 4)", "int64", 2),
        ("[0, 0]", "ScatterAdd(t, [1], 1)", "int64", [0, 1]),
        ("1", "t", "float32", 1),
        ("1.0", "AssignAdd(t, 1)", "float32", 2),
        ("1", "AssignAdd(t, 0.5)", "float32", 1.5),
        ("1", "Assign(t, t / 2)", "float32", 0.5),
        ("[1]", "ScatterDiv(t, [0], 2)", "float32", [0.5]),
        ("1", "Gradient(AssignAdd(t, 1), t)", "float32", 2),
        ("1", "ResourceApplyGradientDescent(t, 1, 3)", "float32", -2),
    ],
)
def test_only_a_variable_that_ops_count_with_is_an_integer(init, op, dtype, value):
    (found,) = records(f"variables: {{t: {init}}}\nops:\n  a: {op}\noutputs: [t]")
    assert (found["t"].dtype, found["t"].tolist()) == (dtype, value)
