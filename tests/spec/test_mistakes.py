"""Each mistake is found before step 1, with its file, line and cause."""

import pytest

from tests.spec.support import refusal

START = "variables:\n  weights: [1.0, 2.0]\n"


def assert_refused(text, line, cause):
    message = refusal(text)
    assert message.startswith(f"s.yaml:{line}: ") and cause in message, message


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("wieghts", "'a': unknown name 'wieghts'; did you mean 'weights'?"),
        ("later", "only names above may be used, and 'later' is defined at s.yaml:5"),
        ("a + 1", "only names above"),
        ("relu(weights)", "did you mean 'Relu'?"),
        ("ReduceMean(weights)", "did you mean 'Mean'?"),
        ("tf.math.reduce_sum(weights)", "did you mean 'Sum'?"),
        ("weights.sum()", "did you mean 'Sum'?"),
        ("__import__('os')", "unknown op"),
        ("Relu", "write Relu(...)"),
        ("Relu()", "Relu needs 'features'"),
        ("Relu(1, 2)", "too many arguments"),
        ("Mean(weights, axes=0)", "did you mean 'axis'?"),
        ("Mean(weights, axis=0, axis=0)", "'axis' twice"),
        ("Mean(axis=0, weights)", "a positional argument follows"),
        ("Mean(weights, step)", "'a' (Mean): argument 'axis': its value must be known before step 1"),
        ("Cast(weights, flaot32)", "did you mean 'float32'?"),
        ("weights ^ 2", "use '**'"),
        ("1 < 2 < 3", "cannot be chained"),
        ("Fill((2, 3), 0)", "square brackets"),
        ("99999999999999999999", "too large"),
        ("weights.T", "use Transpose(x)"),
        ("TopKV2(weights, 1).indeces", "did you mean 'indices'?"),
        ("weights + [1, 2, 3]", "'a' (AddV2): shapes [2] and [3]"),
        ("weights[2]", "index 2 is not in [0, 2)"),
        ("weights + Cast(1, float64)", "float32 meets float64: convert one with Cast"),
        ("Assign(weights * 1, 0)", "expected the name of a variable"),
        ("AssignVariableOp(weights, weights) + 1", "gives no value"),
        ("", "must be an expression or a mapping"),
        ("{op: Mean, inpt: weights}", "'a' (Mean) has no key 'inpt'; did you mean 'input'?"),
        ("{Op: Mean}", "did you mean 'op'?"),
        ("{value: 1, if: true}", "did you mean 'when'?"),
        ("{value: 1, when: step}", "a condition must be one true or false"),
        ("{value: , when: true}", "must be an expression, not nothing"),
        ("{op: Minimize, loss: weights, optimizer: Adam, learning_rate: 1}", "did you mean 'lr'?"),
        ("{op: Minimize, loss: weights, optimizer: adam}", "did you mean 'Adam'?"),
    ],
)
def test_in_an_op_even_if_nothing_needs_it(entry, cause):
    assert_refused(f"{START}ops:\n  a: {entry}\n  later: 1", 4, cause)


@pytest.mark.parametrize("loss", ["wieghts", "weights + [1, 2, 3]"])
def test_an_argument_is_blamed_on_its_own_line(loss):
    assert_refused(f"{START}ops:\n  a:\n    op: Minimize\n    loss: {loss}\n    optimizer: Adam", 6, "'a'")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("w: {shap: [2]}", "did you mean 'shape'?"),
        ("w: {shape: [-1]}", "cannot be negative"),
        ("w: {shape: [2.5]}", "whole numbers"),
        ("w: {shape: [1e9, 1e9]}", "more memory"),
        ("w: {shape: [3], init: [1, 2]}", "its init has shape [2], not [3]"),
        ("w: {shape: [3], init: weights}", "its init 'weights' has [2]"),
        ("w: {init: weights, dtype: int32}", "cannot hold its init 'weights'"),
        ("w: {init: 0.5, dtype: int32}", "cannot hold its init 0.5"),
        ("w: {init: 300, dtype: uint8}", "cannot hold its init 300"),
        ("w: {init: 1e10, dtype: float16}", "cannot hold its init"),
        ("w: {init: 1j, dtype: float32}", "cannot hold its init"),
        ("w: {init: glorot}", "did you mean 'glorot_uniform'?"),
        ("w: {init: {uniform: [1, 0]}}", "[LOW, HIGH]"),
        ("w: {init: he_normal}", "it needs a 'shape'"),
        ("w: {init: he_normal, shape: 2, dtype: int8}", "gives floats"),
        ("w: {key: dense/kernel}", "--restore"),
        ("w: {key: weights, init: 0}", "already that of 'weights'"),
        ("w: {key: _trainops/a}", "kept for the run's own state"),
        ("w: [[1], [1, 2]]", "differ in length"),
        ("dense/kernel: 0", "use 'key'"),
        ("010: 0", "is no name"),
        ("step: 0", "choose another name"),
    ],
)
def test_in_a_variable(entry, cause):
    assert_refused(f"{START}  {entry}", 3, cause)


@pytest.mark.parametrize(
    ("rest", "line", "cause"),
    [
        ("output: [weights]", 3, "did you mean 'outputs'?"),
        ("outputs: [weight]", 3, "did you mean 'weights'?"),
        ("outputs: [weights, weights]", 3, "listed twice"),
        ("outputs: {step: weights}", 3, "cannot be named 'step'"),
        ("outputs:\n  a: Assign(weights, weights)", 4, "changes state"),
        ("outputs: {a: float32}", 3, "expected a number or a tensor"),
        ("ops: {weights: 1}", 3, "already used at s.yaml:2"),
        ("future: 1\nversion: 2", 4, "version 1, not 2"),
        ("dtype: int32", 3, "a float type"),
        ("seed: 1.5", 3, "a whole number"),
        ("feeds: {x: data.csv}", 3, "{file: NAME}"),
        ("feeds: {x: {value: 1, file: a.npy}}", 3, "'file' does not apply"),
        ("feeds: {x: {format: hdf}}", 3, "did you mean 'hdf5'?"),
        ("feeds: {x: }\noutputs: [x]", 3, "--feed x="),
        ("feeds: {x: {file: s.yml}}\noutputs: [x]", 3, "s.yml: no such file; did you mean 's.yaml'?"),
        ("feeds: {x: {value: [1], shape: [2]}}", 3, "must have shape [2]"),
        ("feeds: {x: {value: [1, 1.5], dtype: int32}}", 3, "cannot hold 1.5 at [1]"),
        ("feeds: {xs: [1]}\nbatch: {feeds: [x], size: 1}", 4, "did you mean 'xs'?"),
        ("feeds: {x: [1]}\nbatch: {feeds: [x], size: 0}", 4, "at least 1"),
        ("feeds: {x: [1]}\nbatch: {feeds: [x]}", 4, "needs 'size'"),
        ("feeds: {x: 1}\nbatch: {feeds: x, size: 1}\noutputs: x", 4, "cannot be batched"),
        ("feeds: {x: [1], y: [1, 2]}\nbatch: {feeds: [x, y], size: 1}\noutputs: [x, y]", 4, "'y' has 2"),
        ("feeds: {x: [1, 2, 3]}\nbatch: {feeds: x, size: 2}\noutputs:\n  a: Reshape(x, 2)", 6, "last batch"),
        ("validate: {outputs: [weights]}", 3, "needs 'every'"),
        ("validate: {every: 1, file: a.csv}", 3, "no feed takes its data"),
    ],
)
def test_elsewhere(rest, line, cause):
    assert_refused(START + rest, line, cause)
