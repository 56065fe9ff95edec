import importlib
import sys

import numpy as np

import trainops
from trainops.compiler.engine.native import jit
from trainops.session.session import Session


def compute(outputs, engine="native", threads=None, semantics="exact", **feeds):
    """The outputs of one step, from arrays that are no constants of the graph."""
    feeds = {name: np.asarray(value) for name, value in feeds.items()}
    variables = {name: {"init": value, "dtype": value.dtype} for name, value in feeds.items()}
    spec = trainops.load_spec({"variables": variables, "outputs": outputs, "semantics": semantics})
    return trainops.Run(spec, engine=engine, threads=threads, nan="allow").step()[0]


def plan_of(spec):
    return Session(trainops.load_spec(spec), None).stepper.executable.plans[0]


def pretend(monkeypatch, **cpu):
    """Have kernels written for a CPU with other vectors. LLVM splits or joins them to fit this one."""
    importlib.import_module("trainops.compiler.engine.native.program")
    real, other = jit.target, jit.target()._replace(**cpu)
    monkeypatch.setattr(jit, "_compiled", {})
    for name, module in list(sys.modules.items()):
        if name.startswith("trainops.") and vars(module).get("target") is real:
            monkeypatch.setattr(module, "target", lambda: other)


def assert_same_bits(actual, expected, message=""):
    """Any NaN counts as any other."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), message
    with np.errstate(invalid="ignore"):
        nan = expected != expected
        np.testing.assert_array_equal(actual != actual, nan, message)
    bits = f"u{min(actual.itemsize, 8)}"
    np.testing.assert_array_equal(actual[~nan].view(bits), expected[~nan].view(bits), message)
