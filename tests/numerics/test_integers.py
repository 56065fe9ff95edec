"""An integer result is the true one or an error. Python's integers give the expected values."""

import numpy as np
import pytest

from tests.ops.support import evaluate, on_both_engines, start, variable
from trainops import InputError, RunError, TrainopsError

ARRAYS = {
    "bytes": np.array([200, 200], "uint8"),
    "flags": np.ones(300, bool),
    "most": np.array([2**31 - 1, 1], "int32"),
    "least": np.array(-(2**31), "int32"),
    "long": np.array([2**62, 2**62]),
    "unsigned": np.array([1, 2], "uint32"),
    "vast": np.array([2**63, 0], "uint64"),
    "one": np.array(1.0),
}
VALUES = {
    "ScatterNd([[0], [0]], bytes, [1])": [400],
    "TensorScatterAdd(bytes, [[0]], bytes[:1])": [400, 200],
    "UnsortedSegmentSum(bytes, [0, 0], 1)": [400],
    "Bincount([0, 0], 1, bytes)": [400],
    "BiasAdd([bytes], bytes)": [[400, 400]],
    "Cumsum(bytes)": [200, 400],
    "bytes @ bytes": 80_000,
    "bytes ** 5": [200**5] * 2,
    "Prod(Tile(bytes, [3]))": 200**6,
    "Cumprod(Tile(bytes, [3]))[-1]": 200**6,
    "Sum(flags) * 10**8": 3 * 10**10,
    "Size(BroadcastTo(one, [2147483658]))": 2_147_483_658,
    "Shape(BroadcastTo(one, [2147483658]))": [2_147_483_658],
    "BroadcastArgs([2147483658], [1])": [2_147_483_658],
    "Prod(Shape(BroadcastTo(one, [70000, 70000])))": 70_000**2,
    "Size(flags) * Size(flags) * 10**5": 9 * 10**9,
    "10**10 * 10**10": 1e20,
    "Prod([10**10, 10**10])": 1e20,
    "Mean(long)": 2.0**62,
    "most - 1": [2**31 - 2, 0],
    "least % -1": 0,
    "vast + 1": [2**63 + 1, 1],
}


@on_both_engines
def test_what_has_room_is_exact(engine):
    outputs = {f"y{i}": expression for i, expression in enumerate(VALUES)}
    variables = {name: variable(x) for name, x in ARRAYS.items()}
    (record,) = start(engine, variables=variables, outputs=outputs).step()
    assert {expression: record[name].tolist() for name, expression in outputs.items()} == VALUES


def test_the_sum_of_all_pixels():
    assert evaluate("Sum(x)", "native", x=np.full((20_000, 784), 255, "uint8")) == 3_998_400_000


WRAPPING = [
    *["Sum(most)", "most + 1", "most * most", "-least", "Abs(least)", "least // -1", "Square(most)"],
    *["most @ most", "Einsum([most], 'i->')", "Cumsum(most)", "AddN([most, most])", "most ** 4"],
    *["SquaredDifference(most, 0)", "SegmentSum(most, [0, 0])", "BiasAddGrad(most[:, None])"],
    *[
        "TensorScatterAdd(most, [[0]], most[1:])",
        "SparseFillEmptyRowsGrad([0], Tile(most, [2])).d_default_value",
    ],
    *["Sum(long)", "Prod(long)", "long * (step + 1)", "unsigned[0] - unsigned[1]"],
    *["ArgMax(Cumsum(flags), 0, int8)", "Shape(flags, int8)", "ListDiff(Range(0, 300), [0], int8).idx"],
]


@pytest.mark.parametrize(
    ("expression", "engine"), [*((x, "numpy") for x in WRAPPING), ("Sum(long)", "native")]
)
def test_what_would_wrap_is_an_error(expression, engine):
    with pytest.raises(TrainopsError, match=r"does not fit u?int\d+: work in"):
        evaluate(expression, engine, **ARRAYS)


@pytest.mark.parametrize("expression", ["vast < long", "UnsortedSegmentSum(long, vast, 2)"])
def test_a_vast_unsigned_number_never_turns_negative(expression):
    with pytest.raises(RunError, match=r"2\*\*63 or more"):
        evaluate(expression, **ARRAYS)


def updated(update, engine="numpy", **settings):
    variables = {"v": variable(ARRAYS["bytes"])}
    return start(engine, variables=variables, ops={"it": update}, outputs=["v"], **settings).step()[0]["v"]


@pytest.mark.parametrize(
    "update",
    [
        "AssignAdd(v, [56, 0])",
        "AssignSub(v, [0, 201])",
        "Assign(v, [0, 255] + step)",
        "ScatterAdd(v, [0, 0], [50, 6])",
        "ScatterMul(v, [1], [2])",
        "ScatterNdSub(v, [[0], [0]], [200, 1])",
        "StridedSliceAssign(v, [0], [1], [1], [255] + step)",
    ],
)
def test_an_update_that_would_wrap_is_an_error(update):
    with pytest.raises((InputError, RunError), match="does not fit uint8"):
        updated(update)


@on_both_engines
def test_an_update_may_reach_the_limit(engine):
    assert updated("ScatterAdd(v, [0, 1, 0], [50, 55, 5])", engine).tolist() == [255, 255]


def test_tensorflows_semantics_wrap():
    assert updated("AssignAdd(v, [56, 0])", semantics="tensorflow").tolist() == [0, 200]
    spec = {"variables": {"most": variable(ARRAYS["most"])}, "outputs": {"y": "Sum(most)"}}
    assert start(semantics="tensorflow", **spec).step()[0]["y"] == -(2**31)
