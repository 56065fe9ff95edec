"""`Run`, `train` and `check` from Python."""

import os
import signal
import threading

import numpy as np
import pytest

import trainops
from tests.job.support import records, run_n, same_bytes, step_of, tensors, write_spec


def test_stepping_reading_and_saving_match_the_command():
    expected = records(run_n("model.yaml -n 12 --save command.h5").stdout)
    spec = trainops.load_spec("model.yaml")
    with trainops.Run(spec, engine="numpy") as run:
        found = run.step(7)
        run.save("a.h5")
    with trainops.Run(spec, restore="a.h5", engine="numpy") as run:
        found += run.step(4) + run.step()
        assert run.steps_done == 12
        run.save("a.h5")
        run.read("w")[...] = 0
        for key in ("w", "dense/w/m"):
            np.testing.assert_array_equal(run.read(key), tensors("command.h5")[key])
    assert same_bytes("a.h5", "command.h5")
    assert [list(record) for record in found] == [list(record) for record in expected]
    assert [record["loss"] for record in found] == [np.float32(record["loss"]) for record in expected]


def test_every_and_mistakes():
    run = trainops.Run(trainops.load_spec("counter.yaml"), engine="numpy")
    assert run.step(5, every=3) == [{"step": 3, "total": 6}, {"step": 5, "total": 15}]
    assert run.step(0) == []
    for mistake, message in (
        (lambda: run.step(-1), "n must be between 0"),
        (lambda: run.step(every=0), "every must be between 1"),
        (lambda: run.read("totl"), "did you mean 'total'"),
        (lambda: run.save("counter.yaml"), "would overwrite the spec"),
    ):
        with pytest.raises(trainops.InputError, match=message):
            mistake()


def test_after_half_a_step_a_run_neither_goes_on_nor_saves():
    ops = {"add": "AssignAddVariableOp(n, 1)", "picked": "table[step]"}
    spec = {"variables": {"n": 0, "table": [5, 6]}, "ops": ops, "outputs": ["picked"]}
    run = trainops.Run(trainops.load_spec(spec), engine="numpy")
    with pytest.raises(trainops.RunError, match=r"step 2: .*index 2 is not in"):
        run.step(3)
    for attempt in (run.step, lambda: run.save("a.h5")):
        with pytest.raises(trainops.RunError, match="failure"):
            attempt()


def test_a_keyboard_interrupt_falls_between_steps():
    run = trainops.Run(trainops.load_spec("counter.yaml"))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            run.step(10**15, every=10**15)
    finally:
        signal.signal(signal.SIGINT, before)
    run.save("a.h5")
    step = step_of("a.h5")
    assert tensors("a.h5")["total"] == step * (step + 1) // 2


def test_train_reports_its_progress_and_leaves_the_signal_handlers_as_they_were():
    def handlers():
        return [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGUSR1, signal.SIGALRM)]

    def progress(report):
        seen.append((report.done, report.total, dict(report.scalars)))
        if report.done == 4:
            os.kill(os.getpid(), signal.SIGINT)

    seen, before = [], handlers()
    spec = trainops.load_spec("counter.yaml")
    outcome = trainops.train(
        spec, n=9, save="a.h5", save_every=2, out="a.csv", progress=progress, engine="numpy"
    )
    assert seen[-1] == (4, 9, {"total": 10})
    assert (outcome.step, outcome.signal, outcome.exit_status, step_of("a.h5")) == (4, signal.SIGINT, 130, 4)
    assert handlers() == before
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


def test_train_works_outside_the_main_thread():
    options = {"n": 3, "save": "a.h5", "out": "a.csv", "engine": "numpy"}
    thread = threading.Thread(
        target=trainops.train, args=[trainops.load_spec("counter.yaml")], kwargs=options
    )
    thread.start()
    thread.join()
    assert tensors("a.h5")["total"] == 6


def test_check_counts_and_refuses_what_a_run_would():
    found = trainops.check(trainops.load_spec("model.yaml"))
    assert (found.parameters, found.rows, found.steps_per_epoch) == (4 * 3 + 9 * 3, 23, 5)
    run_n(write_spec("other.yaml", "variables: {w: 1}") + " --save other.h5")
    with pytest.raises(trainops.InputError, match="'table' is missing"):
        trainops.check(trainops.load_spec("model.yaml"), restore="other.h5")
