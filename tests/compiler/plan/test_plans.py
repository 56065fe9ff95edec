import tracemalloc

import numpy as np
import pytest

import trainops
from tests.compiler.engine.random_specs import RandomSpec
from tests.compiler.engine.support import plan_of
from trainops.compiler.plan.instructions import Loop, most

SIZE = 1 << 20
ADAM = {
    "variables": {name: {"shape": [SIZE], "init": 1.0} for name in "wmv"},
    "ops": {"train": "ResourceApplyAdam(w, m, v, 0.5, 0.5, 0.1, 0.9, 0.999, 1e-8, Tanh(w) * 2 + 0.01 * w)"},
}


def test_an_update_and_its_gradient_are_one_loop_in_place():
    plan = plan_of(ADAM)
    (instruction,) = plan.instructions
    assert isinstance(instruction.work, Loop)
    assert [store.buffer.name for store in instruction.work.stores] == ["w", "m", "v"]
    assert plan.arena_bytes == 0


def test_the_numpy_engine_makes_no_temporary_near_the_size_of_a_variable():
    run = trainops.Run(trainops.load_spec(ADAM), engine="numpy")
    tracemalloc.start()
    run.step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * SIZE / 2


@pytest.mark.parametrize(("output", "copies"), [("Sum(w)", 0), ("total", 0), ("Sum(before)", 1)])
def test_a_variable_is_copied_only_if_its_old_value_is_read_after_the_update(output, copies):
    ops = {"before": "w", "total": "Sum(before * 2)", "double": "AssignAdd(w, w)"}
    spec = {"variables": {"w": {"shape": [SIZE], "init": 1.0}}, "ops": ops, "outputs": {"out": output}}
    assert round(plan_of(spec).arena_bytes / (4 * SIZE), 2) == copies
    (record,) = trainops.Run(trainops.load_spec(spec)).step()
    assert record["out"] == SIZE * (1 if copies else 2)


def test_scratch_is_reused_along_a_chain():
    ops = {f"h{i + 1}": f"Tanh(h{i} @ h0)" for i in range(50)}
    plan = plan_of({"variables": {"h0": {"shape": [64, 64]}}, "ops": ops, "outputs": ["h50"]})
    assert plan.arena_bytes == 2 * 64 * 64 * 4


def test_what_nothing_needs_is_not_planned():
    ops = {"used": "w + 1", "unused": "Exp(w @ w)"}
    assert (
        len(plan_of({"variables": {"w": {"shape": [8, 8]}}, "ops": ops, "outputs": ["used"]}).instructions)
        == 1
    )


@pytest.mark.parametrize("seed", range(1000, 1060))
def test_every_access_of_a_random_plan_stays_within_its_buffer(seed):
    for instruction in plan_of(RandomSpec(seed).spec).instructions:
        for access, shape in instruction.work.regions():
            sizes = np.array([most(length) for length in shape], int)
            for part in access.parts() if sizes.all() else ():
                reach = (sizes - 1) * np.array(part.strides, int)
                if part.buffer:
                    assert part.offset + reach[reach < 0].sum() >= 0
                    assert part.offset + reach[reach > 0].sum() < part.buffer.size


def test_work_that_only_outputs_need_is_skipped_in_steps_that_are_not_recorded():
    ops = {"add": "AssignAdd(w, w @ w)", "shown": "Sum(Exp(w) @ w)"}
    plan = plan_of({"variables": {"w": {"shape": [8, 8]}}, "ops": ops, "outputs": ["shown"]})
    assert {(each.site.entry, bool(each.guard)) for each in plan.instructions} == {
        ("add", False),
        ("shown", True),
    }


def test_a_row_that_outlives_an_update_is_copied_and_not_its_table():
    ops = {
        "first": "w[0]",
        "add": "ScatterAdd(w, [0, 0], [w[1], w[0]] + 1)",
        "more": "ScatterAdd(w, [1, 0], w[:2])",
    }
    spec = {
        "variables": {"w": {"shape": [SIZE, 4], "init": 1.0}},
        "ops": ops,
        "outputs": {"old": "first", "new": "w[:2, 0]"},
    }
    assert plan_of(spec).arena_bytes < 1024
    (record,) = trainops.Run(trainops.load_spec(spec)).step()
    assert (record["old"].tolist(), record["new"].tolist()) == ([1] * 4, [6, 6])


def test_a_long_chain_of_conditions_keeps_guards_short():
    ops = {f"h{i + 1}": {"value": f"h{i} + 1", "when": f"step != {i + 2}"} for i in range(100)}
    spec = {"variables": {"h0": 0.0}, "ops": ops, "outputs": {"h100": "h100", "g": "Gradient(h100, h0)"}}
    assert max(len(each.guard) for each in plan_of({**spec, "outputs": ["h100"]}).instructions) < 20
    records = trainops.Run(trainops.load_spec(spec)).step(102)
    assert [record for record in records if len(record) > 1] == [
        {"step": n, "h100": 100, "g": 1} for n in (1, 102)
    ]
