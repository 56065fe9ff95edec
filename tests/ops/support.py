"""Running the reference cases through specs and raw_ops."""

import itertools
from collections import defaultdict

import numpy as np
import pytest

import trainops
from tests.reference import elementwise, layers, tensors, updates
from tests.reference.case import EachStep, Var
from trainops.spec.catalogue import OPS

ENGINES = ["numpy", "native"]
on_both_engines = pytest.mark.parametrize("engine", ENGINES)

# The modules whose ops have their cases in tests/interop/tensorflow.
FOR_IMPORTED_GRAPHS = {
    "backprop",
    "batch_norm",
    "bookkeeping",
    "coordinate_lists",
    "counting",
    "diagonals",
    "images",
    "patches",
    "rearranging",
    "special",
    "stitching",
    "volumes",
}
# The ops that give a list, and the argument that says how long it is.
LIST_LENGTHS = {
    "ConcatOffset": "shape",
    "DynamicPartition": "num_partitions",
    "IdentityN": "input",
    "ShapeN": "input",
    "Split": "num_split",
    "SplitV": "num_split",
    "Unpack": "num",
}

CASES = defaultdict(list)
for _case in (*updates.CASES, *elementwise.CASES, *tensors.CASES, *layers.CASES):
    CASES[_case.op].append(_case)


def module_of(name):
    return OPS[name].function.__module__.rpartition(".")[2]


def variable(array):
    array = np.asarray(array)
    return {"init": array, "dtype": array.dtype.name}


def start(engine="numpy", restore=None, **spec):
    return trainops.Run(trainops.load_spec(spec), engine=engine, nan="allow", restore=restore)


def evaluate(expression, engine="numpy", **arrays):
    """The value of an expression of variables, which cannot be folded as constants are."""
    variables = {name: variable(x) for name, x in arrays.items()}
    return start(engine, variables=variables, outputs={"y": expression}).step()[0]["y"]


class Writer:
    """Writes cases as entries of one spec, with a variable for each array."""

    def __init__(self):
        self.variables, self.ops, self.outputs = {}, {}, {}
        self._numbers = itertools.count()

    def hold(self, array):
        name = f"v{next(self._numbers)}"
        self.variables[name] = variable(array)
        return name

    def tensor(self, array):
        return self.hold(array)

    def each_step(self, array):
        return f"{self.hold(array)}[(step - 1) % {len(array)}]"

    def define(self, expression):
        name = f"y{next(self._numbers)}"
        self.ops[name] = expression
        return name

    def _argument(self, x, updated):
        if isinstance(x, Var):
            updated.append(self.hold(x.array))
            return updated[-1]
        if isinstance(x, EachStep):
            return self.each_step(x.array)
        if isinstance(x, list):
            return f"[{', '.join(self._argument(each, updated) for each in x)}]"
        if isinstance(x, np.ndarray):
            return self.tensor(x)
        return x.name if isinstance(x, np.dtype) else str(x).lower() if isinstance(x, bool) else repr(x)

    def call(self, case):
        """Expressions for the case's results."""
        name, updated = f"op{next(self._numbers)}", []
        arguments = ", ".join(f"{key}={self._argument(x, updated)}" for key, x in case.arguments.items())
        self.ops[name] = f"{case.op}({arguments})"
        if case.op in LIST_LENGTHS:
            length = case.arguments[LIST_LENGTHS[case.op]]
            return [f"{name}[{i}]" for i in range(length if isinstance(length, int) else len(length))]
        return [f"{name}.{output}" for output in OPS[case.op].outputs] + updated

    def fetch(self, expression):
        name = f"out{next(self._numbers)}"
        self.outputs[name] = expression
        return name

    def run(self, engine, steps):
        spec = {"variables": self.variables, "ops": self.ops, "outputs": self.outputs}
        return start(engine, **spec).step(steps)


def through_spec(cases, engine, writer=Writer):
    """The results of each case."""
    writer = writer()
    names = [list(map(writer.fetch, writer.call(case))) for case in cases]
    records = writer.run(engine, max(case.steps for case in cases))
    lasts = [records[case.steps - 1] for case in cases]
    return [[last[name] for name in each if name in last] for each, last in zip(names, lasts, strict=True)]


def arguments_at(case, step, variables):
    fixed = {name: x.array[step] if isinstance(x, EachStep) else x for name, x in case.arguments.items()}
    return fixed | variables


def variables_of(case):
    return {name: x.array.copy() for name, x in case.arguments.items() if isinstance(x, Var)}


def through_raw_ops(case):
    variables = variables_of(case)
    for step in range(case.steps):
        outputs = getattr(trainops.raw_ops, case.op)(**arguments_at(case, step, variables))
    outputs = outputs if isinstance(outputs, list | tuple) else [outputs]
    return [x for x in (*outputs, *variables.values()) if x is not None]


def results_of(cases, route):
    return list(map(through_raw_ops, cases)) if route == "raw_ops" else through_spec(cases, route)


def epsilon(dtype):
    return 2.0**-7 if dtype.name == "bfloat16" else float(np.finfo(dtype).eps)


def assert_close(actual, expected, ulps=0, what="", *, of_largest=False):
    """Within `ulps` roundings of each value or, where terms cancel, of the largest value."""
    actual = np.asarray(actual)
    assert actual.shape == expected.shape, what
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected, str(what))
        return
    rtol = ulps * epsilon(expected.dtype)
    actual, expected = (x.astype(np.result_type(np.float64, x.dtype)) for x in (actual, expected))
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol, rtol * largest * of_largest, err_msg=str(what))
