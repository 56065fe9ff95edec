"""Minimize and ApplyGradients, against TensorFlow's optimizers and hand arithmetic."""

import math

import h5py
import numpy as np
import pytest

import trainops
from tests.ops.support import assert_close, on_both_engines, start, variable
from tests.reference import training
from tests.reference.case import F32, F64, Draws, recorded
from tests.reference.training import LOOKUP, MODELS, OPTIMIZER_STEPS, OPTIMIZERS, REQUIRED
from trainops import InputError, RunError
from trainops.compiler.plan.instructions import Call, most
from trainops.optim.family import FAMILIES
from trainops.session.session import Session

draw = Draws(6)


def spec_of(model, settings, dtype=F64, op="Minimize"):
    held = {f"all_{name}": x.astype(dtype) if x.dtype == F64 else x for name, x in model["data"].items()}
    gradients = {name: f"Gradient(loss, {name})" for name in model["variables"]}
    target = {"loss": "loss"} if op == "Minimize" else {"grads": gradients}
    return {
        "dtype": dtype.name,
        "variables": {name: variable(x.astype(dtype)) for name, x in model["variables"].items()},
        "feeds": {name: {"value": x} for name, x in held.items()},
        "ops": {
            **{name: f"all_{name}[step - 1]" for name in model["data"]},
            "loss": " ".join(model["loss"].split()),
            "train": {"op": op, **target, **settings},
        },
        "outputs": ["loss"],
    }


def check(key, model, settings, engine, dtype=F64, op="Minimize"):
    expected = recorded("training")[key]
    run = start(engine, **spec_of(model, settings, dtype, op))
    losses = np.array([record["loss"] for record in run.step(len(expected[0]))])
    for ours, theirs in zip([losses, *map(run.read, model["variables"])], expected, strict=True):
        assert ours.dtype == theirs.dtype
        # Each step may add a few roundings.
        assert_close(ours, theirs, 4 * len(losses), key, of_largest=True)


def test_every_family_is_recorded():
    assert OPTIMIZERS.keys() == FAMILIES.keys()


@pytest.mark.parametrize(
    ("op", "engine"), [("Minimize", "native"), ("Minimize", "numpy"), ("ApplyGradients", "numpy")]
)
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_family_with_a_sparse_and_a_dense_gradient(name, op, engine):
    check(f"set/{name}", LOOKUP, {"optimizer": name, **OPTIMIZERS[name]}, engine, op=op)


@pytest.mark.parametrize("name", REQUIRED)
def test_defaults_are_those_of_tf_train(name):
    check(f"default/{name}", LOOKUP, {"optimizer": name, **REQUIRED[name]}, "numpy", F32)


@on_both_engines
@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_twenty_steps_of_a_model(name, dtype, engine):
    assert len(recorded("training")[f"{name}/{dtype}"][0]) == training.STEPS
    check(f"{name}/{dtype}", MODELS[name], MODELS[name]["train"], engine, dtype)


@on_both_engines
def test_clip_norm_is_global(engine):
    clipped, free = (recorded("training")[key][0] for key in ("clipped", "set/Adam"))
    assert not np.allclose(clipped, free)
    check("clipped", LOOKUP, {"optimizer": "Adam", **OPTIMIZERS["Adam"], "clip_norm": 6}, engine)


def trained(loss, steps=1, engine="numpy", w=(1.0, 2, 4), **settings):
    train = {"op": "Minimize", "loss": loss, "optimizer": "GradientDescent", "lr": 0.5, **settings}
    run = start(engine, variables={"w": variable(w)}, ops={"train": train})
    run.step(steps)
    return run


@on_both_engines
@pytest.mark.parametrize(
    ("loss", "steps", "settings", "expected"),
    [
        ("Sum(w * w) / 4", 1, {"weight_decay": 0.5}, [0.5, 1, 2]),
        ("w[[1]]", 1, {"weight_decay": 0.5}, [0.75, 1, 3]),
        ("w[[1, 1]]", 1, {"weight_decay": 0.5, "lazy": True}, [1, 0.5, 4]),
        ("w[[0, 0, 0, 2, 2, 2, 2]]", 1, {"clip_norm": 2.5}, [0.25, 2, 3]),
        ("w[[0]]", 1, {"clip_norm": 2.5}, [0.5, 2, 4]),
        ("w * 0", 1, {"clip_norm": 1}, [1, 2, 4]),
        ("w", 1, {"clip_norm": math.inf}, [0.5, 1.5, 3.5]),
        ("w", 2, {"lr": "1 / step"}, [-0.5, 0.5, 2.5]),
        ("w * step", 5, {"accumulate": 2}, [-1.5, -0.5, 1.5]),
        ("w[[step - 1]] * 4", 3, {"accumulate": 2}, [0, 1, 4]),
        ("w[[0]] * step", 4, {"accumulate": 2, "clip_norm": 2, "weight_decay": 1}, [-1.125, 0.5, 1]),
        ("w * step", 4, {"accumulate": 2, "when": "step % 2 == 0"}, [-0.5, 0.5, 2.5]),
        ("w[[step - 1]]", 2, {"optimizer": "Momentum", "momentum": 0.5}, [0.5, 1.5, 4]),
        (
            "w[[step - 1]]",
            2,
            {"optimizer": "AdaMax", "beta1": 0.5, "beta2": 1, "epsilon": 1},
            [2 / 3, 11 / 6, 4],
        ),
        (
            "w[[step - 1]]",
            2,
            {"optimizer": "AdaMax", "beta1": 0.5, "beta2": 1, "epsilon": 1, "lazy": True},
            [0.75, 11 / 6, 4],
        ),
    ],
)
def test_stages(loss, steps, settings, expected, engine):
    np.testing.assert_allclose(trained(loss, steps, engine, **settings).read("w"), expected, 1e-15)


@on_both_engines
@pytest.mark.parametrize("name", ["Adam", "Adagrad"])
def test_micro_batches_equal_one_batch_even_across_a_restore(name, engine, tmp_path):
    settings = {"optimizer": name, **OPTIMIZERS[name]}
    large = LOOKUP | {"data": {key: x.reshape(5, -1) for key, x in LOOKUP["data"].items()}}
    whole = start("numpy", **spec_of(large, settings))
    whole.step(OPTIMIZER_STEPS)
    spec = spec_of(LOOKUP, settings | {"accumulate": 4})
    first = start(engine, **spec)
    first.step(6)
    first.save(tmp_path / "mid.h5")
    first.step(14)
    with start(engine, tmp_path / "mid.h5", **spec) as second:
        second.step(14)
        assert second.read("train/_count") == 5
        for key in ("table", "w"):
            assert_close(second.read(key), first.read(key))
            assert_close(second.read(key), whole.read(key), 32, of_largest=True)


def test_the_count_is_of_updates_not_of_steps():
    run = trained("w", 6, optimizer="Adam", epsilon=0, when="step % 3 == 0")
    assert run.read("train/_count") == 2
    np.testing.assert_allclose(run.read("w"), [0, 1, 3], atol=1e-13)  # Each update is lr * sign(g).


@pytest.mark.parametrize("count_type", ["int64", "int32", "float32"])
def test_adopting_slots_and_a_count(count_type, tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file.update({"kernel": [1.0], "opt/0": [2.0], "opt/1": [8.0], "opt/t": np.array(1, count_type)})
    settings = {"optimizer": "Adam", "lr": 1, "beta1": 0.5, "beta2": 0.5, "epsilon": 0}
    adopted = {"slots": {"w": {"m": "opt/0", "v": "opt/1"}}, "count": "opt/t"}
    ops = {"train": {"op": "ApplyGradients", "grads": {"w": "[4]"}, **settings, **adopted}}
    with start("numpy", tmp_path / "other.h5", variables={"w": {"key": "kernel"}}, ops=ops) as run:
        run.step()
        assert [run.read(key).item() for key in ("opt/0", "opt/1", "opt/t")] == [3, 12, 2]
        assert run.read("opt/t").dtype == count_type
        np.testing.assert_allclose(run.read("w"), 1 - 3 * (0.75**0.5 / 0.75) / 12**0.5, atol=1e-15)


def test_which_variables_move():
    variables = {"a": 1.0, "b": 1.0, "frozen": {"init": 1.0, "trainable": False}, "unused": 1.0}
    train = {"op": "Minimize", "loss": "a + b + frozen", "optimizer": "GradientDescent", "lr": 1}
    for chosen, expected in [({}, [0, 0, 1, 1]), ({"var_list": ["b", "frozen"]}, [1, 0, 0, 1])]:
        run = start(variables=variables, ops={"train": train | chosen})
        run.step()
        assert list(map(run.read, variables)) == expected


@pytest.mark.parametrize(
    "settings",
    [
        *({"optimizer": name, **OPTIMIZERS[name]} for name, x in FAMILIES.items() if x.has_sparse_form),
        {"optimizer": "GradientDescent", "lr": 0.1, "clip_norm": 1},
        {"optimizer": "Adam", "lazy": True, "weight_decay": 0.1},
        {"optimizer": "Adagrad", "lr": 0.1, "accumulate": 3},
    ],
    ids=lambda settings: settings["optimizer"],
)
def test_a_sparse_step_has_no_loop_over_the_table(settings, tmp_path):
    (tmp_path / "x.libsvm").write_text("1 1:2 4:-1\n1 4:3 500:0.5\n")
    height = 10**6
    spec = {
        "variables": {"table": {"shape": [height, 4]}, "ids": variable([[3, 9], [9, 70]])},
        "feeds": {"x": {"file": str(tmp_path / "x.libsvm"), "format": "libsvm"}},
        "ops": {
            "loss": "Sum(Sum(table[ids], 1) * table[ids[:, 0] + 1] * (x @ table))",
            "train": {"op": "Minimize", "loss": "loss", **settings},
        },
    }
    (plan,) = Session(trainops.load_spec(spec), None).stepper.executable.plans
    for work in (instruction.work for instruction in plan.instructions):
        # The outputs of a routine are room, which it fills as far as its inputs reach.
        for region in work.inputs if isinstance(work, Call) else work.regions():
            # A length that is read in the step is that of the rows in hand.
            assert math.prod(size for size in region.shape if isinstance(size, int)) < 100
            assert "accumulate" in settings or math.prod(map(most, region.shape)) < 100


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"optimizer": "SGD"}, "did you mean 'GradientDescent'"),
        ({"optimizer": "Momentum"}, "Momentum needs 'momentum'"),
        ({"beta1": 0.9}, "GradientDescent has no setting 'beta1'"),
        ({"alpha": 0.1}, "give only 'lr'"),
        ({"lr": [1, 2]}, "must be a scalar"),
        ({"optimizer": "Adam", "beta1": [0.9, 0.9]}, "'beta1' must be a scalar"),
        ({"accumulate": 0}, "at least 1"),
        ({"clip_norm": 0}, "above 0"),
        ({"clip_norm": [1]}, "must be a scalar"),
        ({"weight_decay": [0]}, "must be a scalar"),
        ({"optimizer": "Adam", "initial_accumulator_value": 1}, "no setting 'initial_accumulator_value'"),
        ({"optimizer": "Adagrad", "initial_accumulator_value": -1}, "at least 0"),
        ({"optimizer": "Adam", "slots": {"w": {"n": "x"}}}, "no slot 'n'"),
        ({"optimizer": "Adam", "slots": {"w": {"m": "x", "v": "x"}}}, "'x' is already"),
        ({"optimizer": "Adam", "slots": {"w": {"m": "a//b"}}}, "key"),
        ({"count": "w"}, "'w' is already"),
        ({"count": "_trainops/x"}, "key"),
        ({"loss": "w > 0"}, "must be a float"),
        ({"loss": "StopGradient(w)"}, "no gradient with respect to any"),
        ({"loss": "Floor(w)", "var_list": ["w"]}, "no gradient with respect to 'w'"),
    ],
)
def test_refused_before_step_1(settings, message):
    with pytest.raises(InputError, match=message):
        trained(**{"loss": "w", "steps": 0, **settings})


def test_a_changing_clip_norm_is_checked_in_each_step():
    with pytest.raises(RunError, match=r"step 2.*above 0"):
        trained("w", 2, clip_norm="2 - step")
