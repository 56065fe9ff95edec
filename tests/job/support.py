"""A small job that has every kind of state, and ways to run it: in this process, or in one of its own."""

import importlib
import itertools
import json
import multiprocessing
import os
import resource
import signal
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import yaml
from click.testing import CliRunner

from trainops_cli.main import main

ROWS, BATCH = 23, 5
STEPS_AN_EPOCH = 5

MODEL = """
variables:
  w: {shape: [4, 3], init: glorot_uniform}
  table: {shape: [9, 3], init: {normal: 0.5}}
feeds: {rate: 0.05, x: {key: x}, id: {key: id}, y: {key: y}}
batch: {file: data.npz, feeds: [x, id, y], size: 5, shuffle: true}
ops:
  logits: Dropout(x, 0.25) @ w + table[id]
  loss: Mean(SparseSoftmaxCrossEntropyWithLogits(logits, y))
  predicted: ArgMax(logits, 1)
  dense: {op: Minimize, loss: loss, var_list: [w], optimizer: Adam, lr: rate / Sqrt(step), accumulate: 3}
  sparse: {op: Minimize, loss: loss, var_list: [table], optimizer: Adagrad, lr: rate, accumulate: 2}
outputs: [loss, predicted]
validate: {every: 10, outputs: [loss]}
"""

# After step k, `total` is k (k + 1) / 2.
COUNTER = """
variables: {total: {init: 0, dtype: int64}}
ops: {add: "AssignAddVariableOp(total, step)"}
outputs: [total]
"""

# The console script, without the settings that would hide what buffering does.
COMMAND = [sys.executable, "-m", "trainops_cli"]
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}


def model_data(seed=0, rows=ROWS):
    rng = np.random.default_rng(seed)
    return {
        "x": rng.normal(size=(rows, 4)),
        "id": rng.integers(9, size=rows),
        "y": rng.integers(3, size=rows),
    }


def write_spec(name, spec):
    Path(name).write_text(spec if isinstance(spec, str) else yaml.safe_dump(spec, sort_keys=False))
    return name


def trainops(line, status=0):
    """Run a command line in this process."""
    result = CliRunner().invoke(main, line.split() if isinstance(line, str) else line, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def run_n(line, status=0):
    """On the engine that starts soonest, unless the line names another."""
    return trainops(_arguments(line), status)


def _arguments(line):
    return ["run-n", *([] if "--engine" in line else ["--engine", "numpy"]), *line.split()]


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def tensors(path):
    """Every dataset of an HDF5 file, as plain h5py reads it."""
    found = {}
    with h5py.File(path, locking=False) as file:
        file.visititems(lambda key, x: found.update({key: x[()]}) if isinstance(x, h5py.Dataset) else None)
    return found


def step_of(path):
    with h5py.File(path, locking=False) as file:
        return int(file.attrs["step"])


def saved_steps(folder):
    return sorted(int(path.stem.removeprefix("step-")) for path in Path(folder).glob("step-*.h5"))


def same_bytes(a, b):
    return Path(a).read_bytes() == Path(b).read_bytes()


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return result


_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    [
        __name__,
        "psutil",
        "pytest",
        "trainops.compiler.engine.native.program",
        "trainops.compiler.engine.interpreter",
        "trainops.job.training",
        "trainops.spec",
    ]
)


class Job:
    """`run-n` in a process of its own, forked from one that has the imports done.

    `before`, a function and its arguments, is called there first.
    """

    _numbers = itertools.count()

    def __init__(self, line, *before):
        self._stderr = Path(f"stderr-{next(self._numbers)}.txt").absolute()
        self._stderr.touch()
        arguments = _arguments(line)
        self._process = _forks.Process(target=_child, args=(arguments, self._stderr, before), daemon=True)
        self._process.start()

    @property
    def stderr(self):
        return self._stderr.read_text()

    def send(self, number):
        os.kill(self._process.pid, number)

    def wait(self):
        self._process.join(60)
        return self._process.exitcode

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.join()


def _child(arguments, stderr, before):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(stderr, os.O_WRONLY | os.O_APPEND), 2)
    if before:
        before[0](*before[1:])
    main(arguments)


def signal_at_call(number, moment, *functions):
    """For `Job`: send a signal just before that call, counted from 0, of any of these functions."""
    calls = itertools.count()

    def watched(function):
        def call(*args, **kwargs):
            if next(calls) == moment:
                os.kill(os.getpid(), number)
            return function(*args, **kwargs)

        return call

    for name in functions:
        module, attribute = name.rsplit(".", 1)
        owner = importlib.import_module(module)
        setattr(owner, attribute, watched(getattr(owner, attribute)))


def limit_file_size(size):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
