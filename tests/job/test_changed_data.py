"""A mapped feed whose file another program changes during the run."""

import itertools
import os

import h5py
import numpy as np
import pytest

import trainops
from tests.job.support import Job, saved_steps, tensors, write_spec
from trainops.compiler.engine.interpreter import NumpyProgram
from trainops.compiler.engine.native.program import NativeProgram
from trainops.data import files

SUMMING = """
variables: {total: 0.0}
feeds: {x: {file: %s}}
batch: {feeds: [x], size: 64}
ops:
  add: AssignAdd(total, Mean(Tanh(x) * 0 + x))
outputs: [total]
"""
ONES = np.ones((256, 4096), "f4")


@pytest.fixture(autouse=True)
def mapped(folder, monkeypatch):
    monkeypatch.setattr(files, "MAP_FROM_BYTES", 1)
    np.save("x.npy", ONES)
    write_spec("npy.yaml", SUMMING % "x.npy")


def truncate(name):
    os.truncate(name, 0)


def save_over(name):
    np.save(name, 2 * ONES[:8])


def edit(name):
    with open(name, "r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(np.float32(9).tobytes())


def rename_over(name):
    np.save("new.npy", 2 * ONES)
    os.replace("new.npy", name)


def change_within_steps(change, name, step):
    """For `Job`: change the file after the last check before the steps that follow `step`."""
    files.MAP_FROM_BYTES = 1
    for engine in (NativeProgram, NumpyProgram):

        def run(program, ticks, seconds, run=engine.run, times=itertools.count()):  # noqa: B008
            if ticks["step"][0] >= step and not next(times):
                change(name)
            return run(program, ticks, seconds)

        engine.run = run


@pytest.mark.parametrize(
    ("engine", "name", "change"),
    [
        ("native", "x.npy", truncate),
        ("numpy", "x.npy", save_over),
        ("numpy", "x.npy", edit),
        ("numpy", "x.h5", truncate),
    ],
)
def test_the_file_is_named_and_nothing_computed_from_the_change_is_kept(engine, name, change):
    with h5py.File("x.h5", "w") as file:
        file["x"] = ONES
    write_spec("sum.yaml", SUMMING % name)
    line = f"sum.yaml --engine {engine} -n 99 --checkpoint-dir run --save-every 8"
    job = Job(f"{line} --out out.h5 --save a.h5", change_within_steps, change, name, 17)
    assert job.wait() == 1
    assert f"error: {name} was changed while this run was reading it" in job.stderr
    assert saved_steps("run") == [8, 16]
    assert not os.path.exists("a.h5")
    assert tensors("out.h5")["total"].tolist() == list(range(1, 17))


@pytest.mark.parametrize("change", [rename_over, os.remove])
def test_a_file_that_only_loses_its_name_is_still_read_as_it_was(change):
    assert Job("npy.yaml -n 9 --save a.h5", change_within_steps, change, "x.npy", 1).wait() == 0
    assert tensors("a.h5")["total"] == 9


def test_a_change_between_steps_leaves_a_state_that_can_be_saved():
    with trainops.Run(trainops.load_spec("npy.yaml"), engine="numpy") as run:
        run.step(3)
        truncate("x.npy")
        with pytest.raises(trainops.RunError, match=r"x\.npy was changed"):
            run.step()
        run.save("a.h5")
    assert tensors("a.h5")["total"] == 3


def test_infer_gives_no_result_from_a_changed_file(monkeypatch):
    def run(program, ticks, seconds, run=NumpyProgram.run):
        edit("x.npy")
        return run(program, ticks, seconds)

    monkeypatch.setattr(NumpyProgram, "run", run)
    with pytest.raises(trainops.RunError, match=r"x\.npy was changed"):
        trainops.evaluate(trainops.load_spec("npy.yaml", fetch=["Sum(x)"]), engine="numpy")
