"""First and second derivatives against central differences in float64."""

from itertools import product

import numpy as np
import pytest

from tests.ops.probe import Probe, draw
from tests.ops.support import CASES, evaluate, on_both_engines, start, variable
from tests.reference.case import F64, recorded
from trainops import InputError
from trainops.base.dtypes import is_float
from trainops.spec.catalogue import OPS


def has_gradient(case):
    results = recorded("ops")[case.key]
    floats = any(is_float(x.dtype) for x in case.arrays) and any(is_float(x.dtype) for x in results)
    return floats and not OPS[case.op].stateful


# Tested by name below: they read a variable, hide the gradient, or have an output with no value.
BY_NAME = {"ReadVariableOp", "ResourceGather", "StopGradient", "Switch", "Unique"}
NAMES = [name for name, cases in CASES.items() if any(map(has_gradient, cases)) and name not in BY_NAME]


# The engines run the same graph, so only a sample is compiled: here one op of each signature.
COMPILED = {tuple(OPS[name].parameters): name for name in NAMES}.values()


@pytest.mark.parametrize(("name", "engine"), [*product(NAMES, ["numpy"]), *product(COMPILED, ["native"])])
def test_op(name, engine):
    cases = [x for x in CASES[name] if x.smooth and has_gradient(x) and F64 in [a.dtype for a in x.arrays]]
    assert cases, "an op from floats to floats needs a smooth float64 case"
    probe, checks = Probe(), []
    for case in cases if engine == "numpy" else cases[:1]:
        earlier = set(probe.directions)
        results = zip(probe.call(case), recorded("ops")[case.key], strict=False)
        terms = {expression: x.shape for expression, x in results if is_float(x.dtype)}
        inputs = [x for x in probe.directions if x not in earlier]
        y = probe.mixed(terms)
        checks += (
            probe.two_orders(y, inputs, case)
            if engine == "numpy"
            else [probe.differentiate(y, inputs, case)[1]]
        )
    probe.verify(checks, engine)


@on_both_engines
@pytest.mark.parametrize(
    "expression",
    [
        "Sum(Tanh({a} * {a} + {a}) / (3 + {b}))",
        "Sum(Sin({a} @ Transpose({a})) @ {a} * {b})",
        "Sum(Exp({a}[[2, 0, 2]]) * {a}[[1, 1, 0]] * {b}[1])",
        "Sum({a}[[0, 2, 0], [1, 3, 1]] ** 3) + Sum({a}[::-2, None, 1:] ** 2) + {b} @ {b}",
        "Sum(Sin({a}[Where({a}[:, 0] < Max({a}[:, 0]))[:, 0]] @ {b}))",
        "Mean(Softmax(ConcatV2([{a}[Where({a}[:, 0] > Min({a}[:, 0]))[:, 0]], {b}[None]], 0))[:, 0] ** 2)",
        "Sum(Merge([Sin(Switch({a}, Sum({b}) > 9).output_true), Exp(Switch({a}, Sum({b}) > 9))]) * {b})",
        "Sum(Merge([Sin(Switch({a}, Sum({b}) < 9).output_true), Exp(Switch({a}, Sum({b}) < 9))]) * {b})",
        "Sum(Sin(LayerNorm(Gelu({a}), {b})))",
    ],
)
def test_composition(expression, engine):
    probe = Probe()
    a, b = probe.tensor(draw(3, 4)), probe.tensor(draw(4))
    probe.verify(probe.two_orders(probe.define(expression.format(a=a, b=b)), [a, b], expression), engine)


X = np.array([1.0, 2, 3])


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        ("x * StopGradient(x)", [1, 2, 3]),
        ("StopGradient(x)", [0, 0, 0]),
        ("ReadVariableOp(x) ** 2", [2, 4, 6]),
        ("ResourceGather(x, [2, 2, 0])", [1, 0, 2]),
        ("Cast(x, float32) ** 2", [2, 4, 6]),
        ("x * Cast(Cast(x, int32), float64)", [1, 2, 3]),
        ("Max(x * [6, 1, 2])", [3, 0, 1]),
        ("Relu(x - 2)", [0, 0, 1]),
        ("Abs(x - 2)", [-1, 0, 1]),
        ("Maximum(x, 2)", [0, 1, 1]),
        ("ClipByValue(x, 1, 2)", [1, 1, 0]),
        ("Elu(x - 1)", [1, 1, 1]),
        ("Softplus(x * 1000)", [1000, 1000, 1000]),
        ("MaxPool(Reshape(x * [2, 1, 0], [1, 1, 3, 1]), [1, 3], 1, 'VALID')", [2, 0, 0]),
        ("DivNoNan(x, x - 2)", [-2, 0, -2]),
        ("Xlogy(x - 1, x - 1)", [0, 1, 1 + np.log(2)]),
        ("(x - 1) ** [0, 1, 2]", [0, 1, 4]),
    ],
)
def test_at_kinks_and_barriers(y, expected):
    np.testing.assert_allclose(evaluate(f"Gradient({y}, x)", x=X), expected, 1e-15)


def test_an_op_without_a_gradient_is_named():
    with pytest.raises(InputError, match="Unique has no gradient"):
        evaluate("Gradient(Unique(x), x)", x=X)


@on_both_engines
def test_only_the_branch_that_ran_contributes(engine):
    ops = {
        "odd": {"value": "Log(x - 2 * (1 - step % 2))", "when": "step % 2 == 1"},
        "even": "x * x",
        "loss": "Sum(Merge([odd, even])) + Sum(x)",
    }
    outputs = {"g": "Gradient(loss, x)", "of_odd": "Gradient(odd, x)"}
    first, second = start(engine, variables={"x": variable(X)}, ops=ops, outputs=outputs).step(2)
    np.testing.assert_allclose(first["g"], 1 / X + 1)
    np.testing.assert_allclose(first["of_odd"], 1 / X)
    np.testing.assert_array_equal(second["g"], 2 * X + 1)
    assert "of_odd" not in second


@on_both_engines
def test_an_update_in_between_changes_nothing(engine):
    ops = {"before": "x ** 3", "bump": "AssignAdd(x, [10, 10, 10])", "after": "x * x"}
    outputs = {"old": "Gradient(before, x)", "both": "Gradient(before + after, x)"}
    (record,) = start(engine, variables={"x": variable(X)}, ops=ops, outputs=outputs).step()
    np.testing.assert_array_equal(record["old"], 3 * X**2)
    np.testing.assert_array_equal(record["both"], 3 * X**2 + 2 * (X + 10))


@on_both_engines
@pytest.mark.parametrize(
    ("y", "indices", "values"),
    [
        ("t[ids] * [[1], [2], [4]]", [1, 3], [[2, 2], [5, 5]]),
        ("Sum(t[ids]) + 3 * Sum(t[[[0], [1]]])", [0, 1, 3], [[3, 3], [4, 4], [2, 2]]),
        ("SparseSegmentSum(t, ids, [0, 0, 1])", [1, 3], [[1, 1], [2, 2]]),
        ("t[ids[:0]]", [], np.zeros((0, 2))),
        ("Sum(t[ids]) + Sum(t)", [0, 1, 2, 3], [[1, 1], [2, 2], [1, 1], [3, 3]]),
    ],
)
def test_rows_of_a_gather(y, indices, values, engine):
    variables = {"t": variable(draw(4, 2)), "ids": variable([3, 1, 3])}
    outputs = {"dense": "g", "indices": "g.indices", "values": "g.values"}
    (record,) = start(engine, variables=variables, ops={"g": f"Gradient({y}, t)"}, outputs=outputs).step()
    dense = np.zeros((4, 2))
    dense[indices] = values
    for name, expected in {"dense": dense, "indices": indices, "values": values}.items():
        np.testing.assert_array_equal(record[name], expected)


@on_both_engines
@pytest.mark.parametrize("row", [(), (2,)])
def test_rows_of_a_sparse_product(row, engine, tmp_path):
    (tmp_path / "x.libsvm").write_text("1 1:2 4:-1\n0\n1 4:3 5:0.5\n")
    x, w = np.array([[0, 2, 0, 0, -1, 0, 0], [0] * 7, [0, 0, 0, 0, 3, 0.5, 0]]), draw(7, *row)
    (record,) = start(
        engine,
        dtype="float64",
        variables={"w": variable(w)},
        feeds={"x": {"file": str(tmp_path / "x.libsvm"), "format": "libsvm"}},
        ops={"y": "x @ w", "g": "Gradient(Sin(y), w)"},
        outputs={"y": "y", "indices": "g.indices", "values": "g.values"},
    ).step()
    np.testing.assert_allclose(record["y"], x @ w, 1e-14)
    np.testing.assert_array_equal(record["indices"], [1, 4, 5])
    np.testing.assert_allclose(record["values"], (x.T @ np.cos(x @ w))[[1, 4, 5]], 1e-13)
