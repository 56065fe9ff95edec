"""Whatever is typed, the outcome is a result or a trainops error."""

import contextlib
import re
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import trainops
from trainops.ops.registry import REQUIRED
from trainops.spec.catalogue import OPS

quickly = settings(
    max_examples=100, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)

SOUND = """\
variables:
  w: &w {shape: [2, 2], init: {normal: 0.5}, dtype: float32}
  v: {<<: *w, init: w, key: a/b}
  t: 0
feeds:
  x: {value: [[1, 2], [3, 4.5], [0, 1]], shape: [null, 2]}
  i: [1, 0]
batch: {feeds: [x], size: 2, shuffle: true}
ops:
  y: Relu(x @ w)[:, 0] + Sum(v[i])
  tick: {value: "AssignAdd(t, 1)", when: step % 2 == 0}
  train: {op: Minimize, loss: Mean(y), optimizer: Adam, lr: 1e-2, var_list: [w]}
outputs: [y, t]
validate: {every: 2, feeds: {i: [0]}}
"""
PIECES = re.findall(r"\w+|\W", SOUND)
ODD = st.sampled_from([*sorted(set(PIECES)), *"~!?|>#'\t\0é", "null", "-1", "1e400", "nan", "2j", "9" * 30])

NAMES = ["w", "v", "t", "x", "i", "step", "training", "true", "null", "'SAME'", "int8", "bfloat16"]
NUMBERS = ["0", "1", "2", "-1", "0.5", "1e300", "nan", "2j", "[]", "[0]", "[1, 1]", "[[1, 0]]"]
LEAVES = st.sampled_from(NAMES + NUMBERS)
OPERATORS = st.sampled_from(["+", "-", "*", "/", "//", "%", "**", "@", "<", "==", "and", "or"])
BINARY = st.sampled_from(["{}[{}]", "{}[{}:]", "{}[..., ::{}]", "[{}, {}]"])


def calls(arguments):
    @st.composite
    def call(draw):
        op = OPS[draw(st.sampled_from(sorted(OPS)))]
        required = sum(each.default is REQUIRED for each in op.parameters.values())
        count = draw(st.integers(required, min(required + 2, len(op.parameters))))
        return f"{op.name}({', '.join(draw(arguments) for _ in range(count))})"

    return call()


EXPRESSIONS = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, OPERATORS, inner),
        st.builds(str.format, BINARY, inner, inner),
        st.builds(str.format, st.sampled_from(["-{}", "(not {})", "Abs({}).y"]), inner),
    ),
    max_leaves=4,
)


def try_to_run(text=SOUND, **overrides):
    Path("s.yaml").write_text(text, "utf-8")
    with contextlib.suppress(trainops.TrainopsError):
        return trainops.Run(trainops.load_spec("s.yaml", **overrides), engine="numpy").step(2)


def test_the_spec_to_be_damaged_is_sound():
    assert [record["t"] for record in try_to_run()] == [0, 1]


@quickly
@given(st.lists(st.tuples(st.integers(0, len(PIECES) - 1), st.just("") | ODD), min_size=1, max_size=2))
def test_damaged_specs(edits):
    pieces = list(PIECES)
    for position, piece in edits:
        pieces[position] = piece
    try_to_run("".join(pieces))


@quickly
@given(st.lists(ODD, max_size=8).map("".join) | st.text(max_size=12))
def test_any_text_as_an_expression_or_a_value(text):
    try_to_run(settings={"ops.y": text})
    try_to_run(feeds={"i": text})


def paths(tree, start=""):
    children = tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ()
    for key, child in children:
        yield f"{start}{key}"
        yield from paths(child, f"{start}{key}.")


@quickly
@given(st.data(), LEAVES | ODD | st.sampled_from(["{}", "{a: 1}", "[[]]", "[null]"]))
def test_any_value_in_any_place(data, value):
    Path("s.yaml").write_text(SOUND)
    path = data.draw(st.sampled_from(list(paths(trainops.load_spec("s.yaml").settings))))
    try_to_run(settings={path: value})


@settings(quickly, max_examples=200)
@given(EXPRESSIONS | calls(LEAVES) | calls(EXPRESSIONS))
def test_tracing_any_expression(expression):
    try_to_run(settings={"ops.tick": {"value": expression}, "validate": None}, fetch=["tick"])
