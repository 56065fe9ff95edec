"""A mistake in a function names its line, and the calls that led there."""

import pytest

import trainops
from tests.spec.support import load, records, refusal


def test_an_error_in_a_body_names_the_chain_of_calls():
    spec = """
    define:
      Inner(x): x @ [[1.0]]
      Outer(x):
        ops:
          h: Inner(x)
        returns: h
    ops:
      y: Outer([[1.0, 2.0]], repeat=2)
    outputs: [y]
    """
    assert refusal(spec).splitlines() == [
        "s.yaml:2: 'y/0/h/returns' (MatMul): cannot multiply shapes [1, 2] and [1, 1]",
        "  in Inner, called by 'y/0/h' at s.yaml:5",
        "  in Outer, called by 'y' at s.yaml:8",
    ]


def test_a_failure_in_a_step_names_it_too():
    with pytest.raises(trainops.RunError) as caught:
        records("ops:\n  e: nn.Embedding([step], 2, 3)\noutputs: [e]", 2)
    assert "index 2 is not in [0, 2)\n  in nn.Embedding, called by 'e' at s.yaml:2" in str(caught.value)


def test_nan_trace_looks_inside_calls():
    spec = load("define:\n  Root(x): Sqrt(x)\nops:\n  y: Root(1.0 - step)\noutputs: [y]")
    with pytest.raises(
        trainops.NonFiniteError, match=r"s.yaml:2: 'y/returns' \(Sqrt\).*\n  in Root, called by 'y'"
    ):
        trainops.Run(spec, nan="trace", engine="numpy").step(2)


def test_recursion():
    message = refusal("define:\n  A(x): B(x)\n  B(x): A(x)\nops:\n  y: A(1)")
    assert message.splitlines() == [
        "s.yaml:3: 'returns': a function cannot call itself (A -> B -> A); for a loop, use 'repeat' or Scan",
        "  in B, called by 'returns' at s.yaml:2",
        "  in A, called by 'y' at s.yaml:5",
    ]


DOUBLING = "define:\n  F0(x): x + 1\n" + "".join(f"  F{i + 1}(x): F{i}(F{i}(x))\n" for i in range(30))
DEEP = "define:\n" + "".join(f"  F{i}(x): F{i + 1}(x)\n" for i in range(500)) + "  F500(x): x\n"
BOTTOM_UP = "define:\n  F0(x): x\n" + "".join(f"  F{i + 1}(x): F{i}(x)\n" for i in range(500))
NESTED = "define: {A(x): x + 1, B(x): 'A(x, repeat=n)', C(x): 'B(x, repeat=n)'}\nfeeds: {n: 500}\n"
ONE = "define:\n  F(x): x + 1\n"


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (ONE + "ops:\n  y: F(1, z=2)", "s.yaml:4: 'y': F has no argument 'z'"),
        (ONE + "ops:\n  y: F()", "F needs 'x'\n  F(x)"),
        (ONE + "ops:\n  y: F(1, 2)", "too many arguments (2) for F(x)"),
        (ONE + "ops:\n  y: {op: F, x: 1, repeat: 1000000000}", "s.yaml:4: 'y': with its calls and repeats"),
        (ONE + "ops:\n  y: F(1, repeat=10 ** 9)", "1,000,000 parts at most"),
        (ONE + "ops:\n  y: F(1, repeat=-1)", "'repeat' must be at least 0"),
        (ONE + "ops:\n  y: F(1, repeat=step)", "must be known before step 1"),
        (ONE + "ops:\n  y: F(1, key='h.{i}')", "which only 'repeat' fills in"),
        (ONE + "  F(y): y", "s.yaml:3: the function 'F' is already defined at s.yaml:2"),
        (NESTED + "ops: {y: 'C(1, repeat=n)'}", "1,000,000 parts at most"),
        (DOUBLING, "1,000,000 parts at most"),
        (DEEP, "nested 32 deep at most"),
        (BOTTOM_UP, "nested 32 deep at most"),
        ("define:\n  F: 1", "s.yaml:2: the function 'F': expected its arguments in brackets"),
        ("define:\n  F(x, x): 1", "two arguments named 'x'"),
        ("define:\n  F(step): 1", "'step' cannot be the name of an argument"),
        ("define:\n  F(x): {return: x}", "did you mean 'returns'?"),
        ("define:\n  F(x): {ops: {x: 1}}", "the name 'x' is already used"),
        ("define:\n  F(x): x + a\nops: {a: 1}", "gets ops as arguments"),
        ("define:\n  F(x): {ops: {a: x}}\nops: {y: F(1) + 1}", "F gives no value"),
        ("ops:\n  y: nn.Dense(nn.Dense([[1.0]], 2), 2)", "s.yaml:2: 'y' has 2 calls that own variables"),
        ("ops: {y: 'nn.Dense([[1.0]], 2)'}\noutputs: {y: 'nn.Dense(y, 2)'}", "would share its variables"),
        (
            "ops:\n  a: nn.Dense([[1.0]], 2)\n  b: nn.Dense(a, 2, key=a)",
            "in the call of nn.Dense at s.yaml:2",
        ),
        ("variables: {w: {key: a/bias, init: 1}}\nops: {a: 'nn.Dense([[w]], 1)'}", "already that of 'w'"),
        (
            "define:\n  F(x): {variables: {a: 1, b: {key: a, init: 1}}}\nops: {y: F(1)}",
            "two variables with this key",
        ),
        ("ops: {y: \"nn.Dense([[1.0]], 1, key='_trainops')\"}", "kept for the run's own state"),
        ("ops: {y: 'nn.Dens([[1.0]], 1)'}", "did you mean 'nn.Dense'?"),
        ("ops: {y: 'Dense([[1.0]], 1)'}", "did you mean 'nn.Dense'?"),
        ("ops: {y: 1 if step > 1 else 2}", "use SelectV2"),
        ("variables: {a: 1.0, b: {init: 2 * a}}", "not from data or variables"),
    ],
    ids=lambda text: text[-40:],
)
def test_is_refused(spec, words):
    assert words in refusal(spec)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("nn.LSTM(Zeros([8, 3]), 2)", "x must be [row, time, feature]; it is float32[8, 3]"),
        ("nn.GRU(Zeros([1, 3]), 2)", "x must be [row, time, feature]"),
        ("nn.Attention(Zeros([1, 4]), 2)", "x must be [row, time, feature]"),
        ("nn.Attention(Zeros([1, 2, 4]), 3)", "heads must divide the features of x"),
        ("nn.GroupNorm(Zeros([1, 2, 4]), 3)", "groups must divide the channels of x"),
        ("Require([1, 2], 1 > 2, 'too few')", "too few"),
    ],
)
def test_a_layer_says_what_it_needs_of_its_input(call, cause):
    assert cause in refusal(f"ops:\n  y: {call}\noutputs: [y]")
