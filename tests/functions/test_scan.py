"""`Scan`: values against plain loops, gradients against finite differences, and a plan that does not grow."""

import numpy as np
import pytest

import trainops
from tests.engines import ENGINES
from tests.spec.support import load, records, refusal, values
from trainops.session.session import Session


def test_it_stacks_the_carries_and_an_op_can_be_the_function():
    spec = """
    define:
      Decay(total, x, rate): total * rate + x
    feeds: {x: [[1, 2, 3], [4, 5, 6]]}
    ops:
      along: Scan(Decay, 0, x, 10, axis=1)
      back: Scan(Decay, 0, x, 10, axis=-1, reverse=true, lengths=[3, 2])
    outputs: {sums: "Scan(Add, 0, x)", along: along, last: along.last, back: back, first: back.last}
    """
    assert values(spec) == [
        {
            "sums": [[1, 2, 3], [5, 7, 9]],
            "along": [[1, 12, 123], [4, 45, 456]],
            "last": [123, 456],
            "back": [[321, 32, 3], [54, 5, 0]],
            "first": [321, 54],
        }
    ]


def test_carries_of_other_shapes_and_types_and_a_sequence_of_none():
    spec = """
    define:
      Next(a, b, seen, x): "[b, a + b, seen + 1]"
    ops:
      s: Scan(Next, [0.0, 1.0, Cast(0, int32)], Range(0, n))
    feeds: {n: 6}
    outputs: {a: "s[0]", seen: "s.last[2]", b: "s.last[1]"}
    """
    assert values(spec) == [{"a": [1, 1, 2, 3, 5, 8], "seen": 6, "b": 13}]
    assert values(spec, feeds={"n": 0}) == [{"a": [], "seen": 0, "b": 1}]


CELLS = """
dtype: float64
define:
  Cell(h, c, x, u):
    ops:
      mixed: Tanh(x @ w + h @ u)
    returns: "[mixed * Sigmoid(c), c * Cos(Sum(mixed, 1, true)) + h]"
  Inner(a, x): Sin(a + x) * Mean(w)
  Outer(h, x): Scan(Inner, h, x @ w, axis=0).last + h * h
  Looked(h, i): Tanh(h * Gather(w, i))
  Chosen(h, x):
    ops:
      big: {value: h * Sum(x), when: Sum(x) > 0}
    returns: Merge([big, Sin(h)])
variables:
  w: {shape: [3, 2], init: {normal: 1}}
  u: {shape: [2, 2], init: {normal: 1}}
  start: {shape: [4, 2], init: {normal: 1}}
  xs: {shape: [4, 5, 3], init: {normal: 1}}
"""
SCANS = {
    "Scan(Cell, [start, 0.5], xs, u, axis=1)": "Sum(Sin(s[0])) + Sum(s.last[1] ** 2)",
    "Scan(Cell, [start, start], xs, u, axis=1, lengths=[5, 0, 2, 3])": "Sum(s[1] ** 2) + Sum(s.last[0])",
    "Scan(Cell, [start, 0], xs, u @ u, axis=1, reverse=true, lengths=[5, 1, 2, 3])": "Sum(Sin(s[0] * s[1]))",
    "Scan(Outer, start[0] @ u, xs)": "Sum(Sin(s))",
    "Scan(Looked, start @ u + Mean(xs), [[0, 1, 1, 2], [2, 2, 0, 1], [1, 0, 0, 0]])": "Sum(Sin(s))",
    "Scan(Chosen, start @ u + Mean(w), xs, axis=1)": "Sum(Sin(s))",
    "Scan(Cell, [start, start], xs, u, axis=1).last[0]": "Sum(Gradient(Sum(s * s), u) ** 2)",
}
NAMES = ["w", "u", "start", "xs"]


@pytest.mark.parametrize("scan", SCANS)
def test_its_gradient_matches_finite_differences(scan):
    spec = f"{CELLS}ops:\n  s: {scan}\n  loss: {SCANS[scan]}\n"
    [found] = records(
        spec + "outputs:" + "".join(f"\n  {x}: Pack([{x}, Gradient(loss, {x})])" for x in NAMES)
    )
    directions = np.random.default_rng(0)
    for name in NAMES:
        value, gradient = found[name]
        step, losses = 1e-6 * directions.normal(size=value.shape), []
        for sign in (1, -1):
            np.savez("moved.npz", **{each: found[each][0] for each in NAMES} | {name: value + sign * step})
            losses += records(spec, fetch=["loss"], restore="moved.npz")
        assert np.sum(gradient * step) == pytest.approx((losses[0]["loss"] - losses[1]["loss"]) / 2, rel=1e-6)
        assert gradient.any()


@pytest.mark.parametrize("engine", ENGINES[1:])
def test_engines_agree(engine):
    scan = list(SCANS)[2]
    spec = f"{CELLS}ops:\n  s: {scan}\n  t: {list(SCANS)[3]}\n  loss: {SCANS[scan]} + Sum(t)\n"
    spec += "  train: {op: Minimize, loss: loss, optimizer: Adam, lr: 0.1}\noutputs: [loss]"
    ours, plain = (values(spec, 3, engine=each) for each in (engine, "numpy"))
    assert ours == [pytest.approx(each, rel=1e-12) for each in plain]
    assert plain[2]["loss"] < plain[0]["loss"]


def test_all_slices_share_the_functions_variables_but_not_its_draws():
    spec = """
    define:
      Noisy(h, x):
        variables:
          gain: {init: 2.0}
        returns: gain * RandomUniform([])
    ops:
      s: Scan(Noisy, 0.0, Range(0, 50))
    outputs: {s: s, gain: s.gain, slope: "Gradient(Sum(s), s.gain)"}
    """
    first, second = records(spec, 2)
    assert len({*first["s"], *second["s"]}) == 100
    assert first["slope"] == pytest.approx(first["s"].sum() / 2)
    assert "s/gain" in str(trainops.check(load(spec)))


@pytest.mark.parametrize("engine", ENGINES)
def test_the_bounds_of_a_slice_may_come_from_the_carry_or_the_sequence(engine):
    spec = """
    define:
      Own(c, i, x): "[c + Sum(x[i : i + 1]), i + 1]"
      Rest(c, i, x): c + Sum(x[i:])
    feeds: {x: [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]}
    ops:
      own: Scan(Own, [0.0, 0], x)[0]
      rest: Scan(Rest, 0.0, Range(0, 3), x[0] * step)
    outputs: {own: own, rest: rest, slope: "Gradient(Sum(own), x)"}
    """
    assert values(spec, engine=engine) == [
        {"own": [1, 6], "rest": [6, 11, 14], "slope": [[2, 0, 0], [0, 1, 0]]}
    ]


def test_a_check_in_the_body_names_its_line():
    spec = """
    define:
      Pick(total, i): total + Gather([1.0, 2.0], i)
    outputs: {s: "Scan(Pick, 0.0, Range(0, 2) + step - 1).last"}
    """
    assert values(spec) == [{"s": 3}]
    with pytest.raises(trainops.TrainopsError, match=r"s.yaml:2.*Gather.* 2 "):
        values(spec, 2)


def test_every_slice_must_give_a_value():
    spec = "define:\n  F(h, x): Switch(h + x, x < step).output_true\noutputs: {s: 'Scan(F, 0, [0, 1, 0])'}"
    with pytest.raises(trainops.TrainopsError, match="F gave no value for a slice"):
        values(spec)
    assert values(spec.replace("< step", "<= step")) == [{"s": [0, 1, 1]}]


@pytest.mark.parametrize(
    ("body", "call", "message"),
    [
        ("Concat(0, [h, h])", "Scan(F, [1.0, 2.0] * 1, x)", "the carry starts as"),
        (
            "h + w[None][x[0] - 1:x[0]]",
            "Scan(F, 0, x)",
            r"F returns float32\[\?\], whose length may differ",
        ),
        ("h[0]", "Scan(F, [0, 0], x)", "'init' has 2 carries, but F returns 1"),
        ("AssignAdd(w, 1)", "Scan(F, 0.0, x)", "F changes 'w', but in a loop only carries can change"),
        ("h + x", "Scan(F, 0, x, lengths=[3, 1])", "the length 3 is not between 0 and the 2 slices"),
        ("h + x", "Scan(F, 0, x, lengths=[1, 1, 1])", r"'lengths' has shape \[3\], but a carry has \[2\]"),
        ("h + x", "Scan(G, 0, x)", "unknown op 'G'"),
    ],
)
def test_mistakes(body, call, message):
    spec = f"define:\n  F(h, x): {body}\n"
    spec += f"variables: {{w: 0.5}}\nfeeds: {{x: [[1, 2], [3, 4]]}}\nops:\n  s: {call}"
    with pytest.raises(trainops.InputError, match=message):
        raise trainops.InputError(refusal(spec))


def plan_of(spec, **feeds):
    session = Session(load(spec, feeds=feeds), None)
    session.start("numpy", 1)
    return session.stepper.executable.plans[0]


def test_the_plan_does_not_grow_with_the_slices_and_its_memory_is_linear():
    spec = """
    feeds: {times: 1}
    ops:
      y: nn.LSTM(RandomUniform([4, times, 8]), 16)
      train: {op: Minimize, loss: Mean(y), optimizer: Adam}
    """
    short, long = (plan_of(spec, times=times) for times in (64, 1024))
    assert list(map(len, long.loops())) == list(map(len, short.loops()))
    assert len(long.instructions) <= len(short.instructions) + 1  # A large sum goes by blocks.
    # The inputs of the four gates, their sums and their gradients, and the same again for the states.
    gate_bytes = 4 * (4 * 16) * 4
    assert short.arena_bytes < 4 * 64 * gate_bytes and long.arena_bytes < 4 * 1024 * gate_bytes
