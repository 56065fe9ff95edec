"""Runs ONNX's own cases for single nodes: each is imported, run, and compared with the expected outputs.

python -m tests.interop.onnx.conformance [--engine native] [--stored] [PATTERN]
"""

import argparse
import collections
import importlib
import logging
import re
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case import node

from tests.interop.onnx.support import imported, outputs_of
from trainops.checkpoint.onnx_file import dtype_of
from trainops.errors import InputError

LEFT_OUT = re.compile(r"_expanded|quantize|qlinear|integer|bernoulli|training_dropout(?!_zero)")


def is_ordinary(case):
    ends = (*case.model.graph.input, *case.model.graph.output)
    return not LEFT_OUT.search(case.name) and all(dtype_of(x.type.tensor_type.elem_type) for x in ends)


def cases(modules=None):
    """All of them, or those that some of ONNX's modules make as they are imported."""
    with warnings.catch_warnings(action="ignore"):
        for name in modules or ():
            importlib.import_module(f"{node.__name__}.{name}")
        return list(filter(is_ordinary, node._NodeTestCases if modules else node.collect_testcases()))


def _array(x):
    return numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)


def check(case, folder, engine="numpy", *, stored=False):
    """Returns the message of a refusal to import, or None. With `stored`, the inputs are initializers."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    inputs, expected = ([_array(x) for x in each] for each in case.data_sets[0])
    arrays = dict(zip((x.name for x in model.graph.input), inputs, strict=True))
    if case.name.startswith("test_dft_inverse"):
        # ONNX computes this one in float32, and expects its rounding error of 2e-7 where the answer is 0.
        exact = np.fft.ifft(inputs[0].astype(float) @ [1, 1j], axis=1)
        expected = [np.stack([exact.real, exact.imag], -1).astype(np.float32)]
    if stored:
        model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in arrays.items())
    try:
        made = imported(model, folder)
    except InputError as error:
        assert any(f"{each.op_type} (" in str(error) for each in model.graph.node), error
        return str(error)
    found = outputs_of(folder, {name: arrays[origin] for name, origin in made.feeds.items()}, engine)
    for name, wanted in zip(made.outputs, expected, strict=True):
        assert (found[name].dtype, found[name].shape) == (wanted.dtype, wanted.shape), name
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(found[name], wanted)
        else:
            # ONNX's own runner allows two roundings of bfloat16.
            rtol = max(case.rtol, 2**-6 * (wanted.dtype.name == "bfloat16"))
            np.testing.assert_allclose(found[name].astype(float), wanted.astype(float), rtol, case.atol)
    return None


def main(everything=cases):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--engine", default="numpy")
    parser.add_argument("--stored", action="store_true")
    options, tally = parser.parse_args(), collections.Counter()
    logging.disable(logging.WARNING)
    for case in (case for case in everything() if re.search(options.pattern, case.name)):
        with tempfile.TemporaryDirectory() as folder:
            try:
                note = check(case, Path(folder), options.engine, stored=options.stored)
                outcome = "refused" if note else "passed"
            except Exception as error:
                outcome, note = "WRONG", f"{type(error).__name__}: {error}"
        tally[outcome] += 1
        if note:
            print(outcome, case.name, " ".join(note.replace(folder, "").split())[:260])
    print(
        f"onnx {onnx.__version__}: {tally.total()} cases,",
        ", ".join(f"{n} {x}" for x, n in tally.most_common()),
    )
    return bool(tally["WRONG"])


if __name__ == "__main__":
    raise SystemExit(main())
