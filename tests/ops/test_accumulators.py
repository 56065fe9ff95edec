"""Conditional accumulators. The expected values are TensorFlow's, or sums small enough to check by eye."""

import numpy as np
import pytest

import trainops
from tests.ops.support import on_both_engines, start, variable
from trainops import InputError, RunError, raw_ops


def dense(form="", reduction="MEAN", needed=2):
    """At step 5, it is offered (100, 4), (1, 5), (2, 9), (6, 5) as (value, local step), and then more."""
    return {
        "variables": {"g": [[100.0], [1], [2], [6], [50], [7], [9]], "t": variable([4, 5, 9, 5, 5, 6, 6])},
        "ops": {
            "acc": f"{form}ConditionalAccumulator(float32, [1], reduction_type='{reduction}')",
            "sync": {"value": f"{form}AccumulatorSetGlobalStep(acc, 5)", "when": "step == 1"},
            "push": f"{form}AccumulatorApplyGradient(acc, t[step - 1], g[step - 1])",
            "held": f"{form}AccumulatorNumAccumulated(acc)",
            "taken": {
                "value": f"{form}AccumulatorTakeGradient(acc, {needed})",
                "when": "step == 4 or step == 7",
            },
        },
        "outputs": ["held", "taken"],
    }


def sparse(indices, values, reduction="MEAN", shape="[4]"):
    return {
        "variables": {"ids": variable(indices), "g": variable(np.array(values, "float32"))},
        "ops": {
            "acc": f"SparseConditionalAccumulator(float32, {shape}, reduction_type='{reduction}')",
            "push": "SparseAccumulatorApplyGradient(acc, step, ids[(step - 1) % 2], g[(step - 1) % 2])",
            "taken": {"value": "SparseAccumulatorTakeGradient(acc, 2)", "when": "step % 2 == 0"},
        },
        "outputs": {name: f"taken.{name}" for name in ("indices", "values", "shape")},
    }


def plain(records):
    return [{name: np.asarray(x).tolist() for name, x in record.items()} for record in records]


@on_both_engines
@pytest.mark.parametrize("form", ["", "Resource"])
@pytest.mark.parametrize(("reduction", "expected"), [("MEAN", [[3], [8]]), ("SUM", [[9], [16]])])
def test_dense(form, reduction, expected, engine):
    records = start(engine, **dense(form, reduction)).step(7)
    assert [record["held"] for record in records] == [0, 1, 2, 3, 0, 1, 2]
    assert records[0]["held"].dtype == np.int32
    assert [record["taken"].tolist() for record in records if "taken" in record] == expected


def test_stale_gradients_are_counted(caplog):
    spec = trainops.load_spec(dense())
    trainops.run_n({name: spec[name] for name in ("sync", "push", "taken")}, n=7)
    assert "'acc' dropped 2 stale gradients" in caplog.text


@on_both_engines
@pytest.mark.parametrize(("needed", "message"), [(4, r"holds 3 of the 4 .*'when: "), (0, "at least 1")])
def test_a_take_fails_rather_than_waits(needed, message, engine):
    with pytest.raises(RunError, match=message):
        start(engine, **dense(needed=needed)).step(4)


@on_both_engines
def test_a_lower_step_warns_and_is_set(engine, caplog):
    ops = {
        "acc": "ConditionalAccumulator()",
        "sync": "AccumulatorSetGlobalStep(acc, 12 - 4 * step)",
        "push": "AccumulatorApplyGradient(acc, 4, 1.0)",
    }
    records = start(engine, ops=ops, outputs={"held": "AccumulatorNumAccumulated(acc)"}).step(3)
    assert [record["held"] for record in records] == [0, 1, 2]
    assert "lowered from 8 to 4" in caplog.text


@on_both_engines
@pytest.mark.parametrize(
    ("indices", "values", "reduction", "rows", "expected"),
    [
        ([[0, 1], [1, 2]], [[2, 4], [8, 6]], "MEAN", [0, 1, 2], [2, 6, 6]),
        ([[0, 1], [1, 2]], [[2, 4], [8, 6]], "SUM", [0, 1, 2], [2, 12, 6]),
        ([[1, 0], [0, 1]], [[2, 4], [8, 6]], "MEAN", [0, 1], [6, 4]),
        ([[3, 3], [3, 0]], [[2, 4], [8, 6]], "MEAN", [0, 3], [6, 7]),
    ],
)
def test_sparse(indices, values, reduction, rows, expected, engine):
    records = plain(start(engine, **sparse(indices, values, reduction)).step(4))
    taken = {"indices": rows, "values": expected, "shape": [4]}
    assert records == [{"step": 1}, {"step": 2, **taken}, {"step": 3}, {"step": 4, **taken}]


@on_both_engines
def test_sparse_without_a_height(engine):
    spec = sparse([[10**12], [5]], [[[1, 2]], [[3, 4]]], shape="[null, 2]")
    record = plain(start(engine, **spec).step(2))[1]
    assert record == {"step": 2, "indices": [5, 10**12], "values": [[3, 4], [1, 2]], "shape": [-1, 2]}


@pytest.mark.parametrize("index", [4, -1])
def test_sparse_index_out_of_range(index):
    with pytest.raises(RunError, match=f"index {index} is not in"):
        start(**sparse([[index]], [[1]])).step()


@on_both_engines
@pytest.mark.parametrize(
    "spec", [dense(), sparse([[3, 1], [1, 2]], [[2, 4], [8, 6]])], ids=["dense", "sparse"]
)
def test_a_checkpoint_in_mid_round_resumes_exactly(spec, engine, tmp_path):
    whole = plain(start(engine, **spec).step(7))
    first = start(engine, **spec)
    first.step(3)
    first.save(tmp_path / "mid.h5")
    with start(engine, tmp_path / "mid.h5", **spec) as second:
        assert plain(second.step(4)) == whole[3:]


def test_the_sum_is_held_in_the_accumulators_dtype():
    handle = raw_ops.ConditionalAccumulator(np.float16, [])
    for _ in range(2):
        raw_ops.AccumulatorApplyGradient(handle, 0, 60000)
    assert raw_ops.AccumulatorTakeGradient(handle, 1) == np.inf


def test_an_empty_sparse_gradient_counts():
    handle = raw_ops.SparseConditionalAccumulator("float32", [3, 2])
    raw_ops.SparseAccumulatorApplyGradient(handle, 0, np.zeros(0, int), np.zeros((0, 2), "float32"))
    raw_ops.SparseAccumulatorApplyGradient(handle, 0, [2], [[4, 6]], [3, 2], True)
    assert [x.tolist() for x in raw_ops.SparseAccumulatorTakeGradient(handle, 2)] == [[2], [[4, 6]], [3, 2]]


def test_a_shared_name_is_one_accumulator():
    ops = dict.fromkeys("ab", "ConditionalAccumulator(shared_name='both')")
    ops["push"] = "AccumulatorApplyGradient(a, 0, 1.0)"
    assert start(ops=ops, outputs={"held": "AccumulatorNumAccumulated(b)"}).step()[0]["held"] == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("AccumulatorApplyGradient(dense, 0, [1, 2, 3])", r"has shape \[3\], but 'dense' holds \[2\]"),
        ("AccumulatorApplyGradient(dense, 0, Cast([1, 2], float64))", "float64 where float32"),
        ("AccumulatorApplyGradient(dense, [0], [1, 2])", "'local_step' must be a scalar"),
        ("AccumulatorApplyGradient(rows, 0, [1, 2])", "'rows' is sparse"),
        ("AccumulatorApplyGradient(1, 0, [1, 2])", "expected an accumulator"),
        ("AccumulatorTakeGradient(dense, 1, float64)", "holds float32, not float64"),
        ("SparseAccumulatorTakeGradient(dense, 1)", "'dense' is dense"),
        ("SparseAccumulatorApplyGradient(rows, 0, [0], [[1, 2, 3]])", "but 'rows' holds"),
        ("SparseAccumulatorApplyGradient(rows, 0, [0, 1], [[1, 2]])", "'gradient_values' has shape"),
        ("SparseAccumulatorApplyGradient(rows, 0, [0], [[1, 2]], [5, 2], true)", r"has shape \[5, 2\]"),
        ("ConditionalAccumulator(int32)", "holds floats"),
        ("ConditionalAccumulator(reduction_type='mean')", "did you mean 'MEAN'"),
        ("ConditionalAccumulator(float32, [3], shared_name='x')", "declared differently"),
    ],
)
def test_refused_before_step_1(call, message):
    ops = {
        "dense": "ConditionalAccumulator(float32, [2], shared_name='x')",
        "rows": "SparseConditionalAccumulator(float32, [4, 2])",
        "call": call,
    }
    with pytest.raises(InputError, match=message):
        start(ops=ops)
