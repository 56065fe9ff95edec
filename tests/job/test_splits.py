"""N steps give the same bits however they are split over runs, and whatever is watched on the way."""

import functools
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from tests.engines import ENGINES
from tests.job.support import STEPS_AN_EPOCH, records, run_n, same_bytes, tensors, write_spec
from trainops.optim.family import FAMILIES

STEPS = 17
WATCHING = ["", "--every 4", "--nan trace", "--nan allow", "--save-every 2", "--fetch w", "--fetch Sum(x)"]


@functools.cache
def undivided(engine):
    output = run_n(f"model.yaml -n {STEPS} --save whole.h5 --engine {engine}").stdout
    return records(output), Path("whole.h5").read_bytes()


def assert_split_changes_nothing(engine, cuts, watching):
    expected_records, expected_bytes = undivided(engine)
    for i, until in enumerate([*sorted(cuts), STEPS]):
        flags = watching[i % len(watching)]
        restore = "--restore parts.h5" if i else ""
        result = run_n(f"model.yaml --until {until} {restore} --save parts.h5 --engine {engine} {flags}")
        assert "warning" not in result.stderr.replace("warning: model.yaml", "")
        for record in records(result.stdout) if "--fetch" not in flags else ():
            assert record == expected_records[record["step"] - 1]
    assert Path("parts.h5").read_bytes() == expected_bytes


@settings(max_examples=5, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.sets(st.integers(0, STEPS - 1), max_size=3), st.lists(st.sampled_from(WATCHING), min_size=1))
@example({STEPS_AN_EPOCH - 1, STEPS_AN_EPOCH, STEPS_AN_EPOCH + 1, 2 * STEPS_AN_EPOCH, 11, 12}, WATCHING)
def test_any_split_gives_the_same_bits(cuts, watching):
    assert_split_changes_nothing("numpy", cuts, watching)


@pytest.mark.parametrize("engine", ENGINES[1:])
def test_a_split_on_a_compiled_engine(engine):
    assert_split_changes_nothing(engine, {4, 5, 7}, ["--fetch Sum(x)", "--every 4", "--nan trace", ""])


def test_every_optimizer_resumes_with_its_slots_and_count():
    needs = {"Momentum": {"momentum": 0.9}, "KerasMomentum": {"momentum": 0.9}}
    names = {family: f"w_{family}" for family in FAMILIES}
    common = {"op": "ApplyGradients", "lr": 0.1}
    train = {
        f"train_{w}": {
            **common,
            "optimizer": family,
            "grads": {w: f"{w} * Cos(step) + 0.5"},
            **needs.get(family, {}),
        }
        for family, w in names.items()
    }
    write_spec("all.yaml", {"variables": {name: [1.0, -2.0] for name in names.values()}, "ops": train})
    run_n("all.yaml -n 5 --save whole.h5")
    run_n("all.yaml -n 2 --save parts.h5")
    shutil.copy("parts.h5", "early.h5")
    run_n("all.yaml -n 3 --restore parts.h5 --save parts.h5")
    assert same_bytes("parts.h5", "whole.h5")
    early, late = tensors("early.h5"), tensors("whole.h5")
    assert all((early[name] != late[name]).all() for name in names.values())


def test_one_file_and_then_another_is_like_the_two_joined():
    data = dict(np.load("data.npz"))
    np.savez("a.npz", **{key: values[:10] for key, values in data.items()})
    np.savez("b.npz", **{key: values[10:] for key, values in data.items()})
    command = "model.yaml --set batch.shuffle=false --epochs 1"
    run_n(f"{command} --save whole.h5")
    run_n(f"{command} --data a.npz --save parts.h5")
    run_n(f"{command} --data b.npz --restore parts.h5 --save parts.h5")
    whole, parts = tensors("whole.h5"), tensors("parts.h5")
    for key in whole.keys() - {"_trainops/spec", "_trainops/position"}:
        np.testing.assert_array_equal(parts[key], whole[key])
