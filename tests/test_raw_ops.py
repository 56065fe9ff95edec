"""What is particular to calling ops on NumPy arrays. Their values are tested in tests/ops."""

import inspect

import numpy as np
import pytest

from trainops import InputError, raw_ops
from trainops.spec.catalogue import OPS

# The larger of these is compiled.
SIZES = pytest.mark.parametrize("size", [3, 70_000])


def test_every_op_is_a_documented_function():
    for name in OPS.keys() - {"Gradient", "Minimize", "ApplyGradients", "KeyMatches", "Scan"}:
        function = getattr(raw_ops, name)
        assert name in dir(raw_ops) and function.__doc__
        assert list(inspect.signature(function).parameters) == list(OPS[name].parameters)


@pytest.mark.parametrize(("name", "hint"), [("Minimize", "only in a spec"), ("ApplyAdan", "'ApplyAdam'")])
def test_missing_ops(name, hint):
    with pytest.raises(AttributeError, match=hint):
        getattr(raw_ops, name)


@SIZES
def test_in_place(size):
    w, accum = np.ones(size, "float32"), np.full(size, 2, "float32")
    assert raw_ops.ResourceApplyMomentum(w, accum, 0.25, np.ones(size, "float32"), 0.5, name="any") is None
    assert (w == 0.5).all() and (accum == 2).all()
    assert raw_ops.ApplyGradientDescent(var=w, alpha=1, delta=accum) is w
    assert (w == -1.5).all()


@SIZES
@pytest.mark.parametrize(
    "view",
    [lambda x: x[:, 1], lambda x: x[::-1, ::2], lambda x: x.T, lambda x: x.view(x.dtype.newbyteorder())],
    ids=["column", "reversed", "transposed", "byte-swapped"],
)
def test_views_are_updated_where_they_lie(view, size):
    base, expected = np.zeros((size, 3)), np.zeros((size, 3))
    gradient = view(np.zeros((size, 3)))
    gradient[...] = np.arange(gradient.size).reshape(gradient.shape)
    view(expected)[...] -= 2 * gradient
    raw_ops.ResourceApplyGradientDescent(view(base), 2, gradient)
    assert base.tobytes() == expected.tobytes()


@SIZES
def test_an_input_may_overlap_the_variable(size):
    w = np.arange(size, dtype=float)
    raw_ops.AssignAddVariableOp(w, w[::-1])
    assert (w == size - 1).all()


@SIZES
def test_results_are_copies(size):
    x = np.ones(size)
    for result in (raw_ops.Identity(x), raw_ops.Reshape(x, [-1, 1]), raw_ops.ReadVariableOp(x)):
        assert (result == 1).all() and not np.shares_memory(result, x)


def test_an_op_that_only_reads_takes_a_read_only_variable():
    assert raw_ops.ResourceGather(np.broadcast_to(7.0, (3, 2)), [1]).tolist() == [[7, 7]]


@SIZES
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda given: {"indices": np.append(given["indices"][1:], -1)}, "index -1 is not in"),
        (lambda given: {"lr": 0}, "'lr' must be > 0"),
        (lambda given: {"grad": given["grad"].astype("float32")}, "float32 where float64"),
        (lambda given: {"accum": given["var"][::-1]}, "share memory"),
        (lambda given: {"accum": [1.0]}, "must be a NumPy array"),
        (lambda given: {"accum": np.broadcast_to(1.0, given["var"].shape)}, "read-only"),
        (lambda given: {"learning_rate": 1}, "no argument 'learning_rate'"),
    ],
)
def test_a_call_that_fails_changes_nothing(change, message, size):
    given = {name: np.ones(size) for name in ("var", "accum", "grad")}
    given |= {"lr": 1, "l1": 0, "l2": 0, "indices": np.arange(size)}
    with pytest.raises(InputError, match=message):
        raw_ops.ResourceSparseApplyProximalAdagrad(**given | change(given))
    assert (given["var"] == 1).all() and (given["accum"] == 1).all()


def test_python_numbers_take_the_dtype_they_meet():
    assert raw_ops.Mul(np.ones(2, "float16"), [0.1, 2]).dtype == np.float16
    assert raw_ops.Mul(np.ones(2), 0.1).tolist() == [0.1, 0.1]


def test_several_outputs():
    top = raw_ops.TopKV2(np.array([1.0, 9, 5]), 2)
    assert (top.values.tolist(), top.indices.tolist()) == ([9, 5], [1, 2])
    values, places = raw_ops.Unique(np.arange(100) % 2 * 7)
    assert (values.tolist(), places.tolist()) == ([0, 7], [0, 1] * 50)
    assert [part.tolist() for part in raw_ops.Split(0, np.arange(4), 2)] == [[0, 1], [2, 3]]
    assert raw_ops.Switch(1.5, True) == (None, 1.5)


def test_each_random_call_draws_afresh():
    assert len({raw_ops.RandomUniform([], "float64").item() for _ in range(5)}) == 5


def test_an_accumulator_lives_between_calls():
    handle = raw_ops.ConditionalAccumulator(np.float32, [None])
    raw_ops.AccumulatorSetGlobalStep(handle, 5)
    for value, step in [(100, 4), (1, 5), (2, 9), (6, 5)]:
        raw_ops.AccumulatorApplyGradient(handle, step, [value])
    with pytest.raises(InputError, match="shape"):
        raw_ops.AccumulatorApplyGradient(handle, 5, [1, 2])
    with pytest.raises(InputError, match="holds 3 of the 4"):
        raw_ops.AccumulatorTakeGradient(handle, 4)
    assert raw_ops.AccumulatorNumAccumulated(handle) == 3
    assert raw_ops.AccumulatorTakeGradient(handle, 2).tolist() == [3]
    # The step is now 6, and the shape is free again.
    for step in (5, 6):
        raw_ops.AccumulatorApplyGradient(handle, step, [step, 1])
    assert raw_ops.AccumulatorTakeGradient(handle, 1).tolist() == [6, 1]


def test_a_refused_sparse_gradient_is_not_counted():
    handle = raw_ops.SparseConditionalAccumulator("float64", [100])
    raw_ops.SparseAccumulatorApplyGradient(handle, 0, [7, 2], [1, 2])
    with pytest.raises(InputError, match="index 100"):
        raw_ops.SparseAccumulatorApplyGradient(handle, 0, np.arange(101), np.ones(101))
    assert raw_ops.AccumulatorNumAccumulated(handle) == 1
    taken = raw_ops.SparseAccumulatorTakeGradient(handle, 1)
    assert (taken.indices.tolist(), taken.values.tolist(), taken.shape.tolist()) == ([2, 7], [2, 1], [100])
