"""Restoring several files, starting an optimizer afresh, and saving part of the state."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

import trainops
from tests.job.support import records, run_n, same_bytes, step_of, tensors, write_spec
from tests.job.support import trainops as command

LORA = """
variables:
  w: {shape: [4, 3], trainable: false}
  a: {key: lora/a, shape: [4, 2], init: {normal: 1}}
  b: {key: lora/b, shape: [2, 3]}
feeds: {x: {key: x}, y: {key: y}}
batch: {file: data.npz, feeds: [x, y], size: 5, shuffle: true}
ops:
  loss: Mean(SparseSoftmaxCrossEntropyWithLogits(x @ w + x @ a @ b, y))
  train: {op: Minimize, loss: loss, optimizer: Adam, lr: 0.1}
outputs: [loss]
"""
START = "lora.yaml --restore base.safetensors --init-missing"

MOMENTUM = """
variables: {w: 0.0}
ops:
  train: {op: ApplyGradients, grads: {w: "1.0"}, optimizer: Momentum, lr: 1, momentum: 0.5}
outputs: [w]
"""


@pytest.fixture(autouse=True)
def base(folder):
    write_spec("lora.yaml", LORA)
    write_spec("momentum.yaml", MOMENTUM)
    weights = {"w": np.arange(12, dtype="f4").reshape(4, 3) / 9, "spare": np.ones(2, "f4")}
    save_file(weights, "base.safetensors", {"format": "pt"})


def keys(path):
    return {tensor.key for tensor in trainops.inspect_checkpoint(path).tensors}


def last_w(line):
    return records(run_n(f"momentum.yaml {line}").stdout)[-1]["w"]


def test_later_files_win_and_the_last_gives_the_step():
    write_spec("two.yaml", "variables: {u: {}, v: {}}\noutputs: [u, v]")
    with h5py.File("a.h5", "w") as file:
        file.update(u=1.0, v=2.0, title="first")
        file.attrs["made_by"] = "hand"
    np.savez("b.npz", v=[3.0, 4.0], spare=5)
    run_n("counter.yaml -n 7 --save c.h5")
    result = run_n("two.yaml --restore a.h5 --restore b.npz --restore c.h5 --save all.h5")
    assert records(result.stdout) == [{"step": 8, "u": 1, "v": [3, 4]}]
    assert {"u", "v", "title", "spare", "total"} < tensors("all.h5").keys()
    with h5py.File("all.h5") as file:
        assert file.attrs["made_by"] == "hand"
    files = "--restore c.h5 --restore b.npz --restore a.h5"
    assert records(command(f"infer two.yaml {files}").stdout) == [{"step": 0, "u": 1, "v": 2}]
    command(f"check two.yaml {files}")


def test_the_python_forms_take_a_list():
    np.savez("a.npz", u=1.0, v=2.0)
    np.savez("b.npz", v=3.0)
    spec = trainops.load_spec(
        write_spec("two.yaml", "variables: {u: {}, v: {}}\nops: {s: u + v}\noutputs: [s]")
    )
    files = ["a.npz", Path("b.npz")]
    assert trainops.evaluate(spec, restore=files).values["s"] == 4
    assert trainops.check(spec, restore=files).parameters == 2
    assert trainops.run_n({0: spec["s"]}, None, files) == [{0: 4}]
    with trainops.Run(spec, restore=files) as run:
        run.save("v.h5", save_only="v")
    assert keys("v.h5") == {"v"}


def test_an_earlier_files_position_is_not_taken():
    run_n("model.yaml -n 3 --save a.h5")
    np.savez("b.npz", spare=1)
    result = run_n("model.yaml --restore a.h5 --restore b.npz")
    assert records(result.stdout)[0]["step"] == 1
    assert "changed" not in result.stderr


@pytest.mark.parametrize("adapter", ["adapter.h5", "adapter.safetensors", "adapter.npz"])
def test_a_base_and_its_adapter_go_on_as_one_run(adapter):
    run_n(f"{START} -n 7 --save whole.h5")
    saving = f"--save {adapter} --save-only lora/* --save-only train/*"
    assert "leaves them out" not in run_n(f"{START} -n 3 {saving}").stderr
    slots = {f"train/lora/{name}/{slot}" for name in "ab" for slot in "mv"}
    assert keys(adapter) == {"lora/a", "lora/b", "train/_count", *slots}
    both = f"lora.yaml --restore base.safetensors --restore {adapter}"
    run_n(f"{both} -n 2 {saving}")
    run_n(f"{both} -n 2 --save merged.h5")
    assert same_bytes("merged.h5", "whole.h5")


def test_an_adapter_without_slots_scores_and_trains_with_a_fresh_optimizer():
    run_n(f"{START} -n 3 --save whole.h5")
    run_n(f"{START} -n 3 --save adapter.safetensors --save-only lora/*")
    with safe_open("adapter.safetensors", "numpy") as file:
        assert sorted(file.keys()) == ["lora/a", "lora/b"]
    both = "lora.yaml --restore base.safetensors --restore adapter.safetensors"
    assert command(f"infer {both}").stdout == command("infer lora.yaml --restore whole.h5").stdout
    assert "--fresh-optimizer" in run_n(both, status=2).stderr
    command(f"check {both} --fresh-optimizer")
    assert records(run_n(f"{both} --fresh-optimizer").stdout)[0]["step"] == 4


def test_a_directory_holds_all_the_state_whatever_the_file_holds():
    job = f"{START} --checkpoint-dir {{0}} --save {{0}}.h5 --save-only lora/*"
    run_n(job.format("calm") + " --until 6")
    run_n(job.format("run") + " --until 2")
    run_n(job.format("run") + " --until 6")
    assert same_bytes("run.h5", "calm.h5")
    assert {"w", "spare", "train/lora/a/m"} < keys("run")
    run_n(job.format("run") + " --until 6 --save-only w")
    assert keys("run.h5") == {"lora/a", "lora/b", "w"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            "--save a.h5 --save-only lora/* --save-only lroa/b",
            "no key matches 'lroa/b'; did you mean 'lora/b'?",
        ),
        ("--checkpoint-dir run --save-only lora/*", "--save-only needs --save"),
        ("--save base.safetensors --save-only lora/*", "and lose its 'spare', 'w'"),
        ("--save step-000000001.h5 --save-only lora/*", "the name of a whole checkpoint"),
    ],
)
def test_a_partial_save_that_would_lose_work_is_refused_before_step_1(flags, message):
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    result = run_n(f"{START} {flags}", status=2)
    assert message in result.stderr
    assert result.stdout == ""
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before


def test_a_resumed_job_does_not_cut_down_the_file_that_it_first_restored():
    run_n(f"{START} --checkpoint-dir run")
    run_n(f"{START} --checkpoint-dir run --save base.safetensors --save-only lora/*", status=2)


def test_a_trained_variable_that_is_left_out_is_named():
    assert "leaves them out: 'lora/b'\n" in run_n(f"{START} --save a.h5 --save-only lora/a").stderr


ADOPTING = "--set ops.train.slots.w.accum=velocity --set ops.train.count=updates"


@pytest.mark.parametrize(("flags", "count"), [("", "train/_count"), (ADOPTING, "updates")])
def test_a_fresh_optimizer_has_no_momentum_and_no_count(flags, count):
    assert last_w(f"{flags} -n 2 --save a.h5") == -2.5
    assert last_w(f"{flags} --restore a.h5") == -4.25
    assert last_w(f"{flags} --restore a.h5 --fresh-optimizer --save b.h5") == -3.5
    assert (step_of("b.h5"), tensors("b.h5")[count]) == (3, 1)


@pytest.mark.parametrize("model", ["momentum.yaml --set ops.train.accumulate=2", "model.yaml"])
def test_a_fresh_optimizer_starts_as_a_new_one_does(model):
    run_n(f"{model} -n 0 --save new.h5")
    run_n(f"{model} -n 5 --save a.h5")
    run_n(f"{model} -n 0 --restore a.h5 --fresh-optimizer --save fresh.h5")
    new, trained, fresh = map(tensors, ["new.h5", "a.h5", "fresh.h5"])
    for key in new.keys() - {"_trainops/position"}:
        np.testing.assert_array_equal(fresh[key], (trained if key in ("w", "table") else new)[key], key)


def test_a_fresh_optimizer_leaves_the_old_ones_slots_behind():
    run_n("momentum.yaml --set ops.train.accumulate=2 --save a.h5")
    adam = "--set ops.train.optimizer=Adam --set ops.train.momentum=null"
    run_n(f"momentum.yaml {adam} --restore a.h5 --fresh-optimizer --save b.h5")
    assert keys("b.h5") == {"w", "train/_count", "train/w/m", "train/w/v"}


def test_a_rerun_keeps_the_slots_that_the_job_has_trained():
    run_n("momentum.yaml -n 2 --save a.h5")
    job = "--restore a.h5 --fresh-optimizer --checkpoint-dir run"
    assert last_w(f"{job} --until 3") == -3.5
    assert last_w(f"{job} --until 4") == -5


def test_a_count_is_needed_only_where_updates_read_it():
    np.savez("other.npz", w=np.float32(10), m=np.float32(4), v=np.float32(1))
    other = "--restore other.npz --set ops.train.momentum=null --set ops.train.optimizer="
    assert last_w(f"{other}GradientDescent") == 9
    assert last_w("--restore other.npz --set ops.train.slots.w.accum=m") == 7
    adam = f"momentum.yaml {other}Adam --set ops.train.slots.w.m=m --set ops.train.slots.w.v=v"
    assert "'train/_count' is missing" in run_n(adam, status=2).stderr
