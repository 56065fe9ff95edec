"""SIGTERM and SIGINT save and exit, and SIGUSR1 saves and goes on, whenever they come."""

import fcntl
import itertools
import os
import signal
import subprocess
import termios
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.job.support import (
    COMMAND,
    ENVIRONMENT,
    Job,
    records,
    run_n,
    same_bytes,
    saved_steps,
    signal_at_call,
    step_of,
    tensors,
    wait_for,
)
from trainops.session.inference import Inference

STOPS = [signal.SIGTERM, signal.SIGINT]
ENDLESS = "counter.yaml --until 1000000000000"
LOADING = "trainops.data.loaded.read_feeds"
STEPPING = "trainops.compiler.engine.interpreter.execute"
SAVING = "trainops.checkpoint.hdf5_writer.checksum_of"


def assert_holds_a_whole_step(path):
    step = step_of(path)
    assert step > 0
    assert tensors(path)["total"] == step * (step + 1) // 2
    return step


@pytest.mark.parametrize("number", STOPS)
@pytest.mark.parametrize(("function", "moment"), [(STEPPING, 200), (SAVING, 3)])
def test_a_stopped_job_reruns_to_the_undisturbed_result(number, function, moment):
    command = "model.yaml --until 21 --save-every 7 --every 2 --checkpoint-dir {0} --out {0}/out.h5"
    job = Job(command.format("run"), signal_at_call, number, moment, function)
    assert job.wait() == 128 + number
    assert f"stopped by {number.name} after step {saved_steps('run')[-1]}" in job.stderr
    for folder in ("run", "calm"):
        run_n(command.format(folder))
    assert same_bytes("run/out.h5", "calm/out.h5")
    assert same_bytes("run/step-000000021.h5", "calm/step-000000021.h5")


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGXCPU, signal.SIGUSR2])
def test_a_hangup_or_a_schedulers_warning_saves_too(number):
    assert Job(f"{ENDLESS} --save a.h5", start_with, signal.SIG_DFL, number).wait() == 128 + number
    assert_holds_a_whole_step("a.h5")


def start_with(hangup_handler, number):
    signal.signal(signal.SIGHUP, hangup_handler)
    signal_at_call(number, 20, STEPPING)


def test_nohup_holds():
    assert Job("counter.yaml -n 5000 --save a.h5", start_with, signal.SIG_IGN, signal.SIGHUP).wait() == 0
    assert assert_holds_a_whole_step("a.h5") == 5000


def test_a_run_that_prints_to_a_terminal_saves_when_that_closes():
    master, terminal = os.openpty()
    command = [*COMMAND, "run-n", "--engine", "numpy", *ENDLESS.split(), "--save", "a.h5"]
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=ENVIRONMENT) as process:
        os.close(terminal)
        os.read(master, 1)
        os.close(master)
    assert process.returncode == 141
    assert_holds_a_whole_step("a.h5")


@pytest.mark.parametrize("number", STOPS)
def test_a_stop_while_loading_changes_nothing(number):
    for name in ("a.h5", "out.csv"):
        Path(name).write_text("old")
    job = Job("model.yaml -n 9 --save a.h5 --out out.csv", signal_at_call, number, 0, LOADING)
    assert job.wait() == 128 + number
    assert job.stderr == "warning: stopped before the first step; nothing has changed\n"
    assert Path("a.h5").read_text() == Path("out.csv").read_text() == "old"


def test_a_stop_during_the_last_save_leaves_a_finished_job():
    assert Job("counter.yaml -n 4 --save a.h5", signal_at_call, signal.SIGTERM, 0, SAVING).wait() == 0
    assert assert_holds_a_whole_step("a.h5") == 4


@pytest.mark.parametrize(("function", "moment"), [(LOADING, 0), (STEPPING, 200), (SAVING, 3)])
def test_sigusr1_saves_and_goes_on(function, moment):
    command = "model.yaml --until 21 --save-every 7 --checkpoint-dir {0} --out {0}/out.csv"
    job = Job(command.format("run"), signal_at_call, signal.SIGUSR1, moment, function)
    assert job.wait() == 0
    assert job.stderr.count("saved step") == 2
    run_n(command.format("calm"))
    assert same_bytes("run/out.csv", "calm/out.csv")
    assert same_bytes("run/step-000000021.h5", "calm/step-000000021.h5")


def signal_while_validating(number):
    """For `Job`: send it as the second validation starts."""
    calls, slices = itertools.count(), Inference.slices

    def signalled(inference):
        if next(calls) == 1:
            os.kill(os.getpid(), number)
            yield True
        yield from slices(inference)

    Inference.slices = signalled


@pytest.mark.parametrize("out", ["out.jsonl", "out.csv", "out.h5"])
@pytest.mark.parametrize("last", [20, 25])
def test_a_stop_does_not_wait_for_a_validation_and_the_rerun_does_it(out, last):
    command = f"model.yaml --until {last} --save-every 10 --checkpoint-dir {{0}} --out {{0}}/{out}"
    job = Job(command.format("run"), signal_while_validating, signal.SIGTERM)
    assert job.wait() == 128 + signal.SIGTERM
    assert "_trainops/held_record" in tensors("run/step-000000020.h5")
    for folder in ("run", "calm"):
        run_n(command.format(folder))
    for name in (out, "step-000000020.h5", f"step-{last:09}.h5"):
        assert same_bytes(f"run/{name}", f"calm/{name}")
    assert "nothing to do" in run_n(command.format("run")).stderr


def test_a_save_during_a_validation_leaves_no_trace():
    command = "model.yaml --until 20 --checkpoint-dir {0} --out {0}/out.csv"
    job = Job(command.format("run"), signal_while_validating, signal.SIGUSR1)
    assert job.wait() == 0
    assert job.stderr.count("saved step 20") == 2
    run_n(command.format("calm"))
    assert same_bytes("run/out.csv", "calm/out.csv")
    assert same_bytes("run/step-000000020.h5", "calm/step-000000020.h5")


def test_with_no_directory_a_stopped_validation_leaves_its_record_without_results():
    job = Job("model.yaml -n 30 --save a.h5 --out out.jsonl", signal_while_validating, signal.SIGINT)
    assert job.wait() == 128 + signal.SIGINT
    expected = records(run_n("model.yaml -n 20 --save calm.h5").stdout)
    del expected[-1]["val_loss"]
    assert records(Path("out.jsonl").read_text()) == expected
    assert same_bytes("a.h5", "calm.h5")


def test_signals_reach_the_compiled_loop():
    with Job(
        f"{ENDLESS} --engine native --every 1000000000000 --checkpoint-dir run --save-every 0.01s"
    ) as job:
        wait_for(lambda: len(saved_steps("run")) > 1)
        job.send(signal.SIGUSR1)
        wait_for(lambda: "saved step" in job.stderr)
        job.send(signal.SIGTERM)
        assert job.wait() == 143
    assert f"after step {assert_holds_a_whole_step(max(Path('run').iterdir()))}\n" in job.stderr


def test_sigusr1_with_nowhere_to_save_says_so():
    job = Job("model.yaml -n 3", signal_at_call, signal.SIGUSR1, 0, LOADING)
    assert job.wait() == 0
    assert "nothing is saved without --save or --checkpoint-dir" in job.stderr


@contextmanager
def command(line, **streams):
    with subprocess.Popen([*COMMAND, "run-n", *line.split()], env=ENVIRONMENT, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def is_full(pipe):
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), "little") > 60_000


@pytest.mark.parametrize("stderr", [subprocess.DEVNULL, subprocess.STDOUT])
def test_a_stalled_reader_holds_up_neither_a_save_nor_a_stop(stderr):
    with command(f"{ENDLESS} --checkpoint-dir run", stdout=subprocess.PIPE, stderr=stderr) as process:
        wait_for(lambda: is_full(process.stdout))
        process.send_signal(signal.SIGUSR1)
        wait_for(lambda: saved_steps("run"))
        process.terminate()
        assert process.wait(60) == 143
    assert_holds_a_whole_step(max(Path("run").iterdir()))


def test_a_stalled_reader_of_a_named_pipe_is_reported():
    os.mkfifo("pipe.csv")
    with Job(f"{ENDLESS} --engine native --save a.h5 --out pipe.csv") as job, open("pipe.csv") as pipe:
        wait_for(lambda: is_full(pipe))
        job.send(signal.SIGTERM)
        assert job.wait() == 143
    assert "the reader of the records has stalled" in job.stderr
    assert_holds_a_whole_step("a.h5")


def test_when_the_reader_has_gone_the_state_is_saved():
    with command(f"{ENDLESS} --save a.h5", stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert records(process.stdout.readline()) == [{"step": 1, "total": 1}]
        process.stdout.close()
        assert process.wait(60) == 141
    assert_holds_a_whole_step("a.h5")


def test_ctrl_c_that_also_ends_the_reader():
    with command(f"{ENDLESS} --save a.h5", stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        process.stdout.close()
        assert process.wait(60) == 130
    assert_holds_a_whole_step("a.h5")


def test_signals_wait_while_the_library_is_imported():
    with command(f"{ENDLESS} --save a.h5", stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        maps = Path(f"/proc/{process.pid}/maps")
        if not maps.exists():
            pytest.skip("needs /proc")
        wait_for(lambda: "numpy" in maps.read_text())
        process.send_signal(signal.SIGUSR1)
        assert b"saved step" in process.stderr.readline()
        process.terminate()
        assert process.wait(60) == 143
