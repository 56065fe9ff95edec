import inspect

import h5py
import numpy as np
import pytest

import trainops


@pytest.fixture
def spec():
    return trainops.load_spec(
        {
            "variables": {"w": [4.0, 8.0], "calls": 0},
            "feeds": {"lr": 0.25, "x": [1.0, 1.0]},
            "ops": {
                "loss": "Sum(w * w * x) / 2",
                "train": {"op": "Minimize", "loss": "loss", "optimizer": "GradientDescent", "lr": "lr"},
                "count": "AssignAdd(calls, 1)",
                "even": {"value": "step", "when": "step % 2 == 0"},
                "mode": "training",
            },
        }
    )


@pytest.fixture
def checkpoint(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({"w": np.float32([2, 0]), "calls": np.float32(10), "train/_count": 0})
    return tmp_path / "a.h5"


def test_the_signatures_are_those_of_tf_contrib_learn():
    functions = trainops.run_n, trainops.run_feeds, trainops.infer
    assert [list(inspect.signature(function).parameters) for function in functions] == [
        ["output_dict", "feed_dict", "restore_checkpoint_path", "n"],
        ["output_dict", "feed_dicts", "restore_checkpoint_path"],
        ["restore_checkpoint_path", "output_dict", "feed_dict"],
    ]


def test_run_n_gives_a_dict_for_each_step(spec):
    results = trainops.run_n({"loss": spec["loss"], 7: spec["train"]}, feed_dict={"lr": 0.5}, n=3)
    assert results == [{"loss": 40, 7: None}, {"loss": 10, 7: None}, {"loss": 2.5, 7: None}]
    assert type(results[0]["loss"]) is np.float32


def test_only_the_updates_that_are_asked_for_run(spec):
    results = trainops.run_n({name: spec[name] for name in ("loss", "count", "even")}, n=2)
    assert results == [{"loss": 40, "count": 1, "even": None}, {"loss": 40, "count": 2, "even": 2}]


def test_each_call_starts_from_the_checkpoint_and_leaves_it_alone(spec, checkpoint):
    before = checkpoint.read_bytes()
    for path in (checkpoint, str(checkpoint)):
        results = trainops.run_n({"w": spec["w"], "train": spec["train"]}, {spec["lr"]: 0.5}, path, 2)
        assert [result["w"].tolist() for result in results] == [[1, 0], [0.5, 0]]
    assert checkpoint.read_bytes() == before


def test_run_feeds_takes_a_step_for_each_dict(spec):
    feeds = [{"lr": 0.5}, {"lr": 0.75}, None, {"x": np.float32([0, 2])}, {"x": np.float32([4, 0])}, {"lr": 1}]
    results = trainops.run_feeds({"w": spec["w"], "train": spec["train"]}, iter(feeds))
    expected = [[2, 4], [0.5, 1], [0.375, 0.75], [0.375, 0.375], [0, 0.375], [0, 0]]
    assert [result["w"].tolist() for result in results] == expected


def test_run_feeds_with_shapes_that_change():
    spec = trainops.load_spec(
        {"variables": {"total": 0}, "feeds": {"x": None}, "ops": {"add": "AssignAdd(total, Sum(x))"}}
    )
    feeds = [{"x": np.ones(size)} for size in (2, 100, 2)]
    assert [result["total"] for result in trainops.run_feeds({"total": spec["add"]}, feeds)] == [2, 102, 104]


def test_infer_changes_no_state(spec, checkpoint):
    outputs = {name: spec[name] for name in ("loss", "train", "w[0]", "mode")}
    assert trainops.infer(checkpoint, outputs, {"x": [3, 3]}) == {
        "loss": 6,
        "train": None,
        "w[0]": 2,
        "mode": False,
    }


def test_mistakes(spec):
    loss = {"loss": spec["loss"]}
    other = trainops.load_spec({"variables": {"w": 1}})
    for mistake, message in (
        (lambda: trainops.run_n({}), "output_dict is empty"),
        (lambda: trainops.run_n({"loss": "loss"}), "handles of one spec"),
        (lambda: trainops.run_n({**loss, "w": other["w"]}), "handles of one spec"),
        (lambda: trainops.run_n(loss, {"lrr": 1}), "did you mean 'lr'"),
        (lambda: trainops.run_n(loss, n=-1), "n must be between 0"),
        (lambda: trainops.run_n(loss, restore_checkpoint_path="absent.h5"), "no such file"),
        (lambda: trainops.run_feeds(loss, iter([])), "feed_dicts is empty"),
    ):
        with pytest.raises(ValueError, match=message):
            mistake()
