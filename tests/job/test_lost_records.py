"""Records that something else damages or removes, between runs or during one."""

import os
import re
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.job.support import run_n, saved_steps, step_of, tensors, write_spec
from trainops import InputError, RunError, load_spec, train
from trainops.records import read_scalars

FORMATS = ["out.jsonl", "out.csv", "out.h5"]


def job(out, until, flags=""):
    return run_n(f"counter.yaml --until {until} --checkpoint-dir run --out {out} {flags}").stderr


def named_steps(stderr):
    spans = re.search(r"the records of steps (.*) are missing", stderr)[1].split(", ")
    return {step for span in spans for step in range(int(span.split()[0]), int(span.split()[-1]) + 1)}


def overwrite(path, start, data):
    with open(path, "r+b") as file:
        file.seek(start)
        file.write(data)


def middle(path, name="total"):
    if not path.endswith(".h5"):
        return os.path.getsize(path) // 2
    with h5py.File(path) as file:
        return file[name].id.get_offset() + file[name].nbytes // 2


DAMAGE = {
    "halved": lambda path: os.truncate(path, os.path.getsize(path) // 2),
    "emptied": lambda path: os.truncate(path, 0),
    "deleted": os.remove,
    "zeroed values": lambda path: overwrite(path, middle(path), bytes(200)),
    "zeroed steps": lambda path: overwrite(path, middle(path, "_steps/total") + 3, bytes(200)),
    "zeroed start": lambda path: overwrite(path, 0, bytes(200)),
    "noise": lambda path: overwrite(path, middle(path), np.random.default_rng(0).bytes(200)),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("out", FORMATS)
def test_a_rerun_names_exactly_the_steps_that_it_lacks(out, damage):
    job(out, 200)
    DAMAGE[damage](out)
    named = named_steps(job(out, 210))
    steps, totals = read_scalars(out)["total"]
    assert totals.tolist() == [step * (step + 1) // 2 for step in steps.tolist()]
    assert sorted([*steps, *named]) == list(range(1, 211))
    if damage in ("zeroed values", "zeroed steps", "noise"):
        assert len(named) <= 32


@pytest.mark.parametrize("out", FORMATS[:2])
def test_lines_that_were_cut_out_are_named(out):
    job(out, 100, "--every 5")
    lines = Path(out).read_text().splitlines(keepends=True)
    Path(out).write_text("".join(line for line in lines if not re.match(r"\D*(5|10|15|45|50),", line)))
    assert named_steps(job(out, 110, "--every 5")) == {*range(1, 20), *range(41, 55)}


@pytest.mark.parametrize("out", FORMATS)
def test_sound_records_raise_no_alarm(out):
    run_n("counter.yaml -n 1003 --every 1003 --save start.h5")
    for until, every in (1025, 10), (1058, 10), (1200, 50), (1203, 1), (1219, 7), (1219, 7), (1220, 1):
        assert "missing" not in job(out, until, f"--restore start.h5 --every {every}")


def test_outputs_that_are_seldom_there_raise_no_alarm():
    write_spec("seldom.yaml", "ops: {x: {op: Identity, input: step, when: step < 3}}\noutputs: [x]")
    for until in 9, 12:
        assert "missing" not in run_n(f"seldom.yaml --until {until} --checkpoint-dir run --out out.h5").stderr


@pytest.mark.parametrize("table", ["some", "_rows/some"])
def test_damage_to_values_of_varying_length_moves_none_to_another_step(table):
    write_spec("varying.yaml", "ops:\n  some: Unique([step, step + step % 2])\noutputs: [some]")
    command = "varying.yaml --checkpoint-dir run --out out.h5 --until"
    run_n(f"{command} 100")
    overwrite("out.h5", middle("out.h5", table), bytes(40))
    named, found = named_steps(run_n(f"{command} 105").stderr), tensors("out.h5")
    steps = found["_steps/some"].tolist()
    assert sorted([*steps, *named]) == list(range(1, 106))
    assert found["some"].tolist() == [x for step in steps for x in range(step, step + step % 2 + 1)]
    assert Path("out.1.h5").exists()


@pytest.mark.parametrize("harm", [os.remove, lambda path: os.truncate(path, 0)])
@pytest.mark.parametrize("out", FORMATS)
def test_records_that_go_during_the_run_end_it_with_the_state_saved(out, harm):
    def at_step_20(progress):
        if progress.done == 20:
            harm(out + ".journal" * out.endswith(".h5"))

    places = {"checkpoint_dir": "run", "save": "a.h5", "save_every": 10, "out": out}
    with pytest.raises(RunError, match=f"{out}.* during the run"):
        train(load_spec("counter.yaml"), until=90, engine="numpy", progress=at_step_20, **places)
    assert step_of("a.h5") == saved_steps("run")[-1] == 30
    assert named_steps(job(out, 40)) >= set(range(1, 21))


def test_records_that_go_after_the_last_step_are_an_error_too():
    with pytest.raises(RunError, match=r"a\.csv was removed"):
        train(load_spec("counter.yaml"), engine="numpy", out="a.csv", progress=lambda _: os.remove("a.csv"))


def test_records_never_replace_another_tools_hdf5():
    with h5py.File("weights.h5", "w") as file:
        file["layers/dense/vars/0"] = [1.0]
    with pytest.raises(InputError, match="not records: it holds 'layers'"):
        train(load_spec("counter.yaml"), out="weights.h5")
    assert tensors("weights.h5")["layers/dense/vars/0"] == [1]
