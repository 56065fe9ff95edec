"""The 57 Apply ops: TensorFlow's results, worked examples, refusals and warnings."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.ops.support import (
    CASES,
    ENGINES,
    arguments_at,
    assert_close,
    module_of,
    on_both_engines,
    results_of,
    start,
    through_spec,
    variable,
    variables_of,
)
from tests.reference.case import BF16, F16, F32, F64, Case, Draws, EachStep, Var, recorded
from tests.reference.updates import DENSE_ONLY, FAMILIES, REAL, arguments_of
from trainops import InputError, RunError, raw_ops

NAMES = [name for name in CASES if module_of(name) == "apply"]
SPARSE = sorted(FAMILIES.keys() - DENSE_ONLY)
NAN = np.nan


def is_exact(case):
    """Whether TensorFlow's kernel does the same correctly rounded operations in the same order."""
    given, family = case.arguments, case.op.partition("Apply")[2]
    var = given["var"].array
    approximate = (
        var.dtype.kind == "c"
        or (family in ("Adagrad", "ProximalAdagrad", "Adadelta") and var.dtype != F64)  # rsqrt
        or (family == "PowerSign" and var.itemsize > 2)  # exp
        or given.get("lr_power", -0.5) != -0.5  # pow
    )
    regrouped = "Sparse" in case.op and (
        family in ("RMSProp", "CenteredRMSProp", "AdagradDA")
        or (family == "Momentum" and given.get("use_nesterov"))
        or var.ndim == 1
    )
    return not (approximate or regrouped)


@pytest.mark.parametrize("route", [*ENGINES, "raw_ops"])
@pytest.mark.parametrize("name", NAMES)
def test_results_are_tensorflows(name, route):
    cases = CASES[name]
    if route != "numpy" and not name.startswith("Resource"):
        cases = cases[:1]  # A ref op differs from its Resource twin only in having an output.
    elif route == "raw_ops":
        cases = cases[::3]  # It runs these on the NumPy engine.
    for case, results in zip(cases, results_of(cases, route), strict=True):
        for ours, theirs in zip(results, recorded("ops")[case.key], strict=True):
            assert ours.dtype == theirs.dtype
            assert_close(ours, theirs, 0 if is_exact(case) else 4, case, of_largest=True)


def apply(op, engine, dtype=F64, **arguments):
    """One step. A tuple is a variable, and other numbers are tensors. Returns the variables."""

    def convert(name, x):
        if isinstance(x, bool):
            return x
        array = np.array(x, int if name in ("indices", "global_step") else dtype)
        return Var(array) if isinstance(x, tuple) else array

    return through_spec([Case(op, **{name: convert(name, x) for name, x in arguments.items()})], engine)[0]


ADAGRAD = {"var": (0,), "accum": (0,), "lr": 1}
ADAM = {"var": (0,), "m": (0,), "v": (0,), "grad": [2], "lr": 1, "epsilon": 1}
ADAM |= {"beta1": 0.5, "beta1_power": 0.5, "beta2": 0.75, "beta2_power": 0.75}
RMSPROP = {"var": (0,), "ms": (0,), "mom": (0,), "lr": 1, "rho": 0, "momentum": 0, "epsilon": 16}
FTRL = {
    "var": (1,),
    "accum": (9,),
    "linear": (0,),
    "grad": [4],
    "lr": 0.5,
    "l1": 1,
    "l2": 0,
    "lr_power": -0.5,
}
FRESH_FTRL = FTRL | {"accum": (0,), "grad": [0], "lr": 1, "l1": 0}
DA = {"var": (5,), "gradient_accumulator": (0,), "gradient_squared_accumulator": (9,), "grad": [4]}
DA |= {"lr": 1, "l1": 0, "l2": 0, "global_step": 0}
WIDE_DA = {name: type(x)([[*x, *x]]) if isinstance(x, tuple | list) else x for name, x in DA.items()}


@on_both_engines
@pytest.mark.parametrize(
    ("op", "arguments", "expected"),
    [
        ("SparseApplyAdagrad", ADAGRAD | {"indices": [0, 0], "grad": [3, 4]}, [-1.8, 25]),
        ("SparseApplyAdagrad", ADAGRAD | {"indices": [0], "grad": [7]}, [-1, 49]),
        ("SparseApplyAdagrad", ADAGRAD | {"indices": [], "grad": []}, [0, 0]),
        ("ApplyAdagrad", ADAGRAD | {"grad": [0]}, [NAN, 0]),
        ("ApplyAdagradV2", ADAGRAD | {"epsilon": 1, "grad": [3]}, [-0.75, 9]),
        ("ApplyAdagradV2", ADAGRAD | {"epsilon": 1, "grad": [3], "update_slots": False}, [-3, 0]),
        ("ApplyRMSProp", RMSPROP | {"grad": [3]}, [-0.6, 9, 0.6]),
        ("ApplyAdam", ADAM, [-0.5, 1, 1]),  # PyTorch's form gives -2/3.
        ("ApplyAdam", ADAM | {"use_nesterov": True}, [-0.75, 1, 1]),
        ("ApplyAdamWithAmsgrad", {**ADAM, "vhat": (3,), "grad": [NAN]}, [NAN, NAN, NAN, 3]),
        ("ApplyFtrlV2", FTRL | {"l2_shrinkage": 2}, [-0.3, 25, 4]),
        ("ApplyFtrlV2", FTRL | {"l2_shrinkage": 2, "multiply_linear_by_lr": True}, [-0.3, 25, 2]),
        ("ApplyFtrl", FTRL, [0, 25, 0]),
        ("ApplyFtrl", FRESH_FTRL, [0, 0, 0]),
        ("SparseApplyFtrl", FRESH_FTRL | {"indices": [0]}, [0, 0, 0]),  # TensorFlow gives NaN.
        ("ApplyFtrl", FRESH_FTRL | {"accum": (1,), "grad": [NAN]}, [0, NAN, NAN]),
        ("ApplyAdagradDA", DA, [-0.8, 4, 25]),
        ("SparseApplyAdagradDA", DA | {"indices": [0]}, [-0.8, 4, 25]),
        ("SparseApplyAdagradDA", WIDE_DA | {"indices": [0]}, [-0.8, 4, 25]),  # TensorFlow gives NaN.
        ("ApplyAdagradDA", DA | {"l2": 1, "global_step": 2**24 + 1}, [-4 / (2**24 + 6), 4, 25]),
        ("ApplyProximalGradientDescent", {"var": (3,), "alpha": 1, "l1": -1, "l2": 1, "delta": [1]}, [1]),
    ],
)
def test_worked_example(op, arguments, expected, engine):
    results = apply(f"Resource{op}", engine, **arguments)
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, 1e-15)


@on_both_engines
def test_float16_adam_fails_as_in_tensorflow(engine):
    usual = {
        "lr": 1e-3,
        "beta1": 0.9,
        "beta1_power": 0.9,
        "beta2": 0.999,
        "beta2_power": 0.999,
        "epsilon": 1e-8,
    }
    state = {"var": (1, 1, 1), "m": (0, 0, 0), "v": (0, 0, 0)}
    var, _, _ = apply("ResourceApplyAdam", engine, F16, **state, **usual, grad=[0, 0.001, 0.01])
    np.testing.assert_array_equal(var, [NAN, -np.inf, 0.9990234375])


@on_both_engines
@pytest.mark.parametrize("dtype", [F32, F64, F16])
def test_subnormal_slots_are_flushed_except_in_float16(dtype, engine):
    tiny = float(np.finfo(dtype).tiny)
    arguments = {"var": (0, 0), "accum": (tiny, 2 * tiny), "lr": 1, "grad": [0, 0], "momentum": 0.5}
    var, accum = apply("ResourceApplyMomentum", engine, dtype, **arguments)
    assert accum.tolist() == [tiny / 2 if dtype == F16 else 0, tiny]
    assert var.tolist() == [-tiny / 2, -tiny]


@on_both_engines
def test_many_updates_of_one_row_are_all_kept(engine):
    ones = np.ones((4096, 64))
    state = {"var": ([0] * 64,), "accum": ([0] * 64,)}
    _, accum = apply("ResourceSparseApplyAdagrad", engine, F32, **state, lr=1, grad=ones, indices=[0] * 4096)
    assert (accum == 4096).all()


@on_both_engines
@pytest.mark.parametrize("index", [3, -1])
def test_a_bad_index_changes_nothing(index, engine):
    variables = {"w": variable(np.ones(3)), "a": variable(np.zeros(3)), "ids": variable([0, index, 1])}
    run = start(
        engine, variables=variables, ops={"u": "ResourceSparseApplyMomentum(w, a, 1, [1, 1, 1], ids, 0)"}
    )
    with pytest.raises(RunError, match=rf"index {index} is not in \[0, 3\)"):
        run.step()
    assert (run.read("w").tolist(), run.read("a").tolist()) == ([1, 1, 1], [0, 0, 0])


@pytest.mark.parametrize("name", NAMES)
def test_nothing_broadcasts(name):
    case = CASES[name][0]
    for argument, x in arguments_at(case, 0, variables_of(case)).items():
        if not isinstance(x, bool):
            with pytest.raises(InputError, match=r"shape|slot|index \d is not in"):
                getattr(raw_ops, name)(
                    **arguments_at(case, 0, variables_of(case)) | {argument: np.array(x)[None]}
                )


@pytest.mark.parametrize("form", ["ResourceApply", "ResourceSparseApply"])
@pytest.mark.parametrize(
    ("family", "name", "value"),
    [
        *itertools.product(["ProximalAdagrad", "Ftrl", "FtrlV2"], ["lr", "l1", "l2"], [-1, NAN]),
        *itertools.product(["ProximalAdagrad", "Ftrl"], ["lr"], [0]),
        ("Ftrl", "lr_power", 0.5),
        ("FtrlV2", "l2_shrinkage", -1),
    ],
)
def test_hyperparameters_out_of_range(form, family, name, value):
    case = CASES[form + family][0]
    with pytest.raises(InputError, match=f"'{name}' must be"):
        getattr(raw_ops, case.op)(**arguments_at(case, 0, variables_of(case)) | {name: value})


@on_both_engines
def test_a_changing_hyperparameter_is_checked_in_each_step(engine):
    ops = {"u": "ResourceApplyFtrl(w, a, z, 1, 2 - step, 0, 0, -0.5, multiply_linear_by_lr=true)"}
    run = start(engine, variables={"w": 0.0, "a": 1.0, "z": 0.0}, ops=ops)
    run.step(2)  # A rate of 0 is allowed here, since nothing divides by it.
    with pytest.raises(RunError, match="'lr' must be >= 0, not -1"):
        run.step()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("ResourceApplyMomentum(w, w, 1, [1, 1], 0.5)", "given twice"),
        ("ResourceApplyMomentum(w, wide, 1, [1, 1], 0.5)", "the slot 'wide' is float64"),
        ("ResourceApplyGradientDescent(w, 1, wide)", "the gradient is float64 where float32"),
        ("ResourceApplyGradientDescent(whole, 1, [1, 1])", "cannot update 'whole', which is int64"),
        ("ResourceApplyGradientDescent(w * 2, 1, [1, 1])", "expected the name of a variable"),
        ("ResourceSparseApplyProximalGradientDescent(one, 1, 0, 0, [1], [0])", "no rows"),
        ("ResourceSparseApplyProximalGradientDescent(w, 1, 0, 0, [1], [0.5])", "not a whole number"),
        ("ResourceApplyAdagradDA(w, s, q, [1, 1], 1, 0, 0, 1.5)", "1.5 is not a whole number"),
    ],
)
def test_refused_before_step_1(call, message):
    variables = {name: [1.0, 2] for name in "wsq"} | {
        "wide": variable([1.0, 2]),
        "whole": variable([1, 2]),
        "one": 1.0,
    }
    with pytest.raises(InputError, match=message):
        start(variables=variables, ops={"u": call})


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [(F16, ["epsilon = 1e-08 to 0"]), (BF16, ["beta2 = 0.999 to 1"]), (F32, [])],
)
def test_a_half_type_that_rounds_a_setting_away_warns(dtype, expected, caplog):
    train = {"op": "Minimize", "loss": "w * w", "optimizer": "Adam"}
    start(dtype=dtype.name, variables={"w": 1.0}, ops={"train": train})
    assert [text.split(" rounds ")[1].split(";")[0] for text in caplog.messages] == expected


@pytest.mark.parametrize(
    ("w", "linear", "warns"), [([-2, 1], [0, 0], True), ([0, 0], [0, 0], False), ([-2, 1], [1, 0], False)]
)
def test_ftrl_warns_before_it_wipes_weights(w, linear, warns, caplog):
    w, accum, linear = (np.array(x, F32) for x in (w, [0.1, 0.1], linear))
    variables = {"w": variable(w), "a": variable(accum), "z": variable(linear)}
    start(variables=variables, ops={"u": "ResourceApplyFtrl(w, a, z, [0, 0], 0.1, 0, 0, -0.5)"})
    raw_ops.ResourceApplyFtrl(w, accum, linear, [0, 0], 0.1, 0, 0, -0.5)
    assert caplog.text.count("will be wiped") == 2 * warns


def random_arguments(family, dtype, shape, seed, flag):
    """As the recorded ones, in another shape, with zeros, infinities and NaN in the gradient."""
    draw, arguments = Draws(seed), arguments_of(family, dtype)
    for name, x in arguments.items():
        if isinstance(x, Var):
            arguments[name] = Var(draw(*shape, low=float(x.array.min()), dtype=dtype))
        elif name in ("grad", "delta"):
            gradients = draw(3, *shape) * 10.0 ** -draw.below(4, 3, *shape)
            odd = np.array([0, -0.0, np.inf, NAN, 1e-20])[draw.below(5, 3, *shape)]
            arguments[name] = EachStep(np.where(draw.below(20, 3, *shape), gradients, odd).astype(dtype))
    return arguments | ({attribute: flag} if (attribute := FAMILIES[family][2]) else {})


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


DRAWN = {
    "dtype": st.sampled_from(REAL),
    "shape": st.tuples(st.integers(1, 40), st.integers(0, 70)) | st.tuples(st.integers(1, 300)),
    "seed": st.integers(0, 1000),
    "flag": st.booleans(),
}


def as_sparse(family, arguments, order):
    arguments = dict(arguments)
    gradients = arguments.pop("delta" if "delta" in arguments else "grad").array
    return Case(
        f"ResourceSparseApply{family}", **arguments, grad=EachStep(gradients[:, order]), indices=order
    )


@pytest.mark.parametrize("family", FAMILIES)
@seeded(3)
@given(**DRAWN)
def test_native_equals_numpy(family, dtype, shape, seed, flag):
    arguments = random_arguments(family, dtype, shape, seed, flag)
    cases = [Case(f"ResourceApply{family}", **arguments)]
    if family in SPARSE:
        cases.append(as_sparse(family, arguments, Draws(seed).below(shape[0], 2 * shape[0])))
    native, numpy = (itertools.chain(*through_spec(cases, engine)) for engine in ("native", "numpy"))
    for ours, reference in zip(native, numpy, strict=True):
        # Each engine has its own exp.
        assert_close(ours, reference, 4 * (family == "PowerSign"), of_largest=True)


@pytest.mark.parametrize("family", SPARSE)
@seeded(3)
@given(**DRAWN)
def test_a_sparse_op_on_all_rows_equals_the_dense_op(family, dtype, shape, seed, flag):
    arguments = random_arguments(family, dtype, shape, seed, flag)
    order = np.random.default_rng(seed).permutation(shape[0])
    cases = [Case(f"ResourceApply{family}", **arguments), as_sparse(family, arguments, order)]
    for dense, sparse in zip(*through_spec(cases, "numpy"), strict=True):
        assert_close(sparse, dense)
