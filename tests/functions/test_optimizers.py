"""Optimizers as functions, and which variables get which settings. Values are worked by hand."""

import numpy as np
import pytest

import trainops
from tests.functions.test_scan import plan_of
from tests.spec.support import load, refusal
from trainops.checkpoint import open_checkpoint
from trainops.compiler.plan.instructions import Loop

MODEL = """
define:
  Signum(var, grad, lr, beta=0.5):
    variables:
      m: {shape: Shape(var)}
    ops:
      average: Assign(m, beta * m + (1 - beta) * grad)
      move: AssignSub(var, lr * Sign(m))
  Fading(var, grad, count): AssignSub(var, grad / count)
  Idle(var, grad): grad
  Part(x):
    variables:
      kernel: {init: 1.0}
      bias: {init: 1.0}
      fixed: {init: 1.0, trainable: false}
    returns: 2 * kernel + 4 * bias + fixed + x
variables: {w: 1.0}
ops:
  body: Part(-w)
  head: Part(body)
  train: {op: Minimize, loss: head, %s}
"""


def trained(settings, n=1, **options):
    with trainops.Run(load(MODEL % settings), engine="numpy", **options) as run:
        run.step(n)
        run.save("saved.h5")
    with open_checkpoint("saved.h5") as saved:
        return {key: saved.read(key).tolist() for key in saved.entries}


def moved(state):
    return {key: x for key, x in state.items() if x != 1 and not key.startswith("train/")}


def test_a_functions_variables_are_its_slots_and_its_arguments_its_settings():
    state = trained("optimizer: Signum, lr: 0.25, beta: 0.75, var_list: [w]", 2)
    assert (moved(state), state["train/w/m"], state["train/_count"]) == ({"w": 1.5}, -0.4375, 2)


def test_count_starts_at_1_and_counts_updates_not_steps():
    assert trained("optimizer: Fading, accumulate: 2", 4)["w"] == 1 + 1 + 1 / 2


def test_a_functions_slot_can_adopt_a_key_and_never_sticks_at_a_subnormal():
    assert trained("optimizer: Signum, lr: 1, slots: {w: {m: theirs}}")["theirs"] == -0.5
    spec = (
        "variables: {w: 1.0}\nops:\n  train: {op: Minimize, loss: w * 1e-37 * (step == 1), optimizer: Lion}"
    )
    with trainops.Run(load(spec), engine="numpy") as run:
        run.step(1)
        assert run.read("train/w/m") == 0


def test_patterns_choose_trainable_variables():
    state = trained("optimizer: GradientDescent, lr: 1, var_list: ['head/*', w, body.fixed]")
    assert moved(state) == {"head/kernel": -1, "head/bias": -3, "w": 2, "body/fixed": 0}


GROUPS = """optimizer: Momentum, lr: 0.5, momentum: 0.5, weight_decay: 1,
    groups: [{match: '*/bias', weight_decay: 0},
    {match: [w, 'head/*'], optimizer: %s, lr: 0.25, weight_decay: 0}]"""


def test_the_first_group_that_matches_wins():
    state = trained(GROUPS % "Signum")
    assert moved(state) == {
        "body/kernel": -0.5,
        "body/bias": -1,
        "head/bias": -1,
        "head/kernel": 0.75,
        "w": 1.25,
    }
    assert (state["train/head/bias/accum"], state["train/head/kernel/m"]) == (4, 1)


def test_a_groups_slots_resume_and_are_not_taken_for_another_optimizers():
    trained(GROUPS % "Adagrad")
    assert trained(GROUPS % "Adagrad", restore="saved.h5") == trained(GROUPS % "Adagrad", 2)
    with pytest.raises(trainops.InputError, match="'train/w/accum' is Adagrad's, not Momentum's"):
        trained(GROUPS % "Momentum", restore="saved.h5")


def test_grad_norm_is_taken_before_clipping():
    spec = load(MODEL % "optimizer: GradientDescent, lr: 1, clip_norm: 1", fetch=["train.grad_norm"])
    with trainops.Run(spec, engine="numpy") as run:
        assert run.step()[0]["train.grad_norm"] == np.float32(41**0.5)
        assert run.read("w") == pytest.approx(1 + 41**-0.5)


def test_an_elementwise_function_makes_one_pass_over_a_variable_as_a_built_in_does():
    for optimizer in ("Adam", "Lion", "Nadam"):
        spec = (
            "variables: {w: {shape: [999]}}\nops:\n  train: {op: Minimize, loss: Sin(w), weight_decay: 0.1, "
        )
        works = [each.work for each in plan_of(f"{spec}optimizer: {optimizer}}}").instructions]
        assert sum(isinstance(work, Loop) and work.shape == (999,) for work in works) == 1, optimizer


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("optimizer: Signum", "Signum needs 'lr'"),
        ("optimizer: Signum, lr: 1, beta1: 0.5", "Signum has no setting 'beta1' (it has: beta, lr)"),
        ("optimizer: Adam, ns_steps: 2", "Adam has no setting 'ns_steps'"),
        ("optimizer: Part", "an optimizer's first arguments are var and grad"),
        ("optimizer: Idle", "Idle leaves 'var' as it is"),
        ("optimizer: Loin", "did you mean 'Lion'"),
        ("optimizer: Lion, lazy: true", "'lazy' needs a built-in optimizer"),
        ("optimizer: Fading, weight_decay: 0.1", "'weight_decay' is scaled by 'lr'"),
        ("optimizer: Lion, slots: {w: {v: x}}", "Lion has no slot 'v' (it has: m)"),
        ("optimizer: Adam, var_list: ['haed/*']", "no key matches 'haed/*'"),
        ("optimizer: Adam, var_list: ['*/fixed']", "any trainable variable that matches '*/fixed'"),
        ("optimizer: Adam, var_list: [head]", "give a pattern such as 'NAME/*'"),
        ("optimizer: Adam, groups: [{match: '*/bais', lr: 1}]", "no key matches '*/bais'"),
        ("optimizer: Adam, groups: [{match: w, clip_norm: 1}]", "a group cannot change it"),
        ("optimizer: Adam, ema: 99", "'ema' must be from 0 to 1, not 99"),
    ],
)
def test_mistakes(settings, message):
    found = refusal(MODEL % settings)
    assert message in found and "s.yaml:20" in found
