"""`define` and `repeat`: values, keys, sharing, and draws."""

import numpy as np
import pytest

import trainops
from tests.spec.support import load, records, values
from trainops.checkpoint import open_checkpoint

SCALE = """
define:
  Scale(x, by=2):
    variables:
      gain: {init: by}
    ops:
      doubled: x * gain
    returns: doubled + 1
  Twice(x):
    ops:
      inner: Scale(x)
    returns: Scale(inner, 3)
"""


def keys(text):
    with trainops.Run(load(text), engine="numpy") as run:
        run.save("keys.h5")
    with open_checkpoint("keys.h5") as saved:
        return sorted(saved.entries)


def test_arguments_go_by_position_name_or_default_and_order_of_definitions_is_free():
    spec = """
    define:
      Outer(x, y=x + 1): Inner(x) * y
      Inner(x, by=10): x * by
    ops:
      c: {op: Outer, x: 2, y: 5}
    outputs: {a: Outer(2), b: "Outer(y=4, x=3)", c: c}
    """
    assert values(spec) == [{"a": 60, "b": 120, "c": 100}]


def test_a_call_owns_its_variables_under_its_key():
    ops = "ops:\n  a: Scale(1)\n  b: Twice(a)\n  c: {op: Scale, x: b, key: my.name}\n  d: Scale(c, repeat=2)"
    assert keys(SCALE + ops) == [
        "a/gain",
        "b/inner/gain",
        "b/returns/gain",
        "d/0/gain",
        "d/1/gain",
        "my.name/gain",
    ]
    assert values(SCALE + ops, fetch=["d"]) == [
        {"d": (((((1 * 2 + 1) * 2 + 1) * 3 + 1) * 2 + 1) * 2 + 1) * 2 + 1}
    ]


def test_keys_that_start_with_a_dot_spell_pytorchs_names():
    spec = """
    define:
      Linear(x):
        variables: {weight: {init: 2, key: .weight}, shared: {init: 1, key: /everywhere}}
        returns: x * weight * shared
      Block(x): Linear(x, key='.mlp.fc')
    ops:
      y: {op: Block, x: 1, repeat: 2, key: 'transformer.h.{i}'}
    """
    assert keys(spec) == ["everywhere", "transformer.h.0.mlp.fc.weight", "transformer.h.1.mlp.fc.weight"]


def test_equal_keys_tie_weights():
    spec = SCALE + "ops:\n  a: Scale(5)\n  b: Scale(a, key=a)\n  g: Gradient(b, a.gain)\noutputs: [g]"
    assert keys(spec) == ["a/gain"]
    assert values(spec) == [{"g": 2 * 5 * 2 + 1}]


def test_what_is_saved_does_not_depend_on_what_is_fetched():
    assert keys(SCALE + "ops: {a: Scale(1), b: Scale(2)}\noutputs: [a]") == ["a/gain", "b/gain"]


def test_members_are_outputs_variables_and_inner_entries():
    spec = SCALE + "  Both(x):\n    returns: {low: x - 1, high: x + 1}\nops: {t: Twice(1), both: Both(5)}"
    fetch = ["t.inner", "t.inner.gain", "t.inner.doubled", "both", "both.high"]
    assert list(values(spec, fetch=fetch)[0].values()) == [3, 2, 2, 4, 6]


def test_a_body_sees_the_specs_variables_and_feeds_and_may_update_under_a_condition():
    spec = """
    define:
      Tally(amount):
        variables: {calls: 0}
        ops:
          count: AssignAdd(calls, 1)
          add: {value: "AssignAdd(total, amount * rate)", when: step % 2 == 0}
    variables: {total: 0.0}
    feeds: {rate: 10}
    ops: {tally: Tally(step)}
    outputs: [total, tally.calls]
    """
    found = records(spec, 4)
    assert [each["total"] for each in found] == [0, 20, 20, 60]
    assert (found[-1]["tally.calls"], found[-1]["tally.calls"].dtype) == (4, np.int64)


def test_own_names_hide_the_specs_but_not_from_inner_calls():
    spec = """
    define: {Outer(w): Inner(w), Inner(x): x + w}
    variables: {w: 100.0}
    outputs: {y: Outer(1)}
    """
    assert trainops.evaluate(load(spec), engine="numpy").values["y"] == 101


def test_nothing_new_takes_a_name_away():
    spec = """
    define:
      Relu(x): x + 1
      Pick(key, repeat): key * repeat
    variables: {nn: 1.0, Dense: 2.0, repeat: 3.0, if: 4.0, define: 5.0}
    outputs: {y: "Relu(-nn - Dense)", z: "Pick(repeat, repeat=if)", d: "Shape(nn.Dense([[nn]], 2))"}
    """
    assert values(spec) == [{"y": -2, "z": 12, "d": [1, 2]}]


def test_a_choice_traces_one_side_and_a_variable_may_be_absent():
    spec = """
    define:
      Shift(x, by=null, mode='add'):
        variables: {own: {init: 7, when: by == null}}
        returns: (x + own if by == null else x + by) if mode == 'add' else x[5]
    ops: {a: Shift(1), b: "Shift(1, 2)", c: {op: Shift, x: "Range(0, 9)", by: 0, mode: pick}}
    outputs: [a, b, c]
    """
    assert values(spec) == [{"a": 8, "b": 3, "c": 5}]
    assert keys(spec) == ["a/own"]


def test_text_and_functions_pass_through_arguments():
    spec = """
    define:
      Pool(x, padding): MaxPool(x, 2, 2, padding)
    ops: {y: {op: Pool, x: "Ones([1, 3, 3, 1])", padding: SAME}}
    outputs: {same: Shape(y), valid: "Shape(Pool(y, VALID))"}
    """
    assert values(spec) == [{"same": [1, 2, 2, 1], "valid": [1, 1, 1, 1]}]


def test_variables_take_the_float_type_of_the_first_argument():
    fetch = ["y.kernel", "CastLike(1, y)", "KeyMatches(y.bias, '*/bias')", "KeyMatches(y.bias, 'z/*')"]
    found = list(records("ops: {y: 'nn.Dense(Ones([1, 2], float64), 3)'}", fetch=fetch)[0].values())
    assert [x.dtype for x in found[:2]] == [np.float64] * 2
    assert found[2:] == [True, False]


def test_adding_a_layer_changes_no_other_layers_draws_or_start():
    layers = "  a: Dropout(nn.Dense(x, 50), 0.5)\n  b: Noisy(x, repeat=2)\n"
    head = "define: {Noisy(x): 'Dropout(nn.Dense(x, 50), 0.5)'}\nfeeds: {x: [[1.0, 2.0]]}\nops:\n"
    (before,) = records(head + layers, fetch=["a", "b"])
    (after,) = records(head + "  new: Noisy(x)\n" + layers, fetch=["a", "b", "new"])
    (reseeded,) = records(head + layers + "seed: 1", fetch=["a"])
    assert all(np.array_equal(before[name], after[name]) for name in "ab")
    assert len({tuple(x[0] == 0) for x in (*after.values(), reseeded["a"])}) == 4


def test_an_init_may_be_computed():
    spec = """
    variables:
      ramp: {init: "Range(0, n) / 2"}
      noise: {init: "RandomUniform([n]) + 1"}
      spread: {shape: [n], init: {normal: 1 / Sqrt(n)}}
    feeds: {n: 10000}
    outputs: [ramp, noise, spread]
    """
    first, second = records(spec, 2)
    assert np.array_equal(first["ramp"], np.arange(10000) / 2)
    assert first["noise"].min() >= 1 and first["noise"].mean() == pytest.approx(1.5, abs=0.02)
    assert first["spread"].std() == pytest.approx(0.01, rel=0.05)
    assert np.array_equal(first["noise"], second["noise"])


@pytest.mark.parametrize(
    ("init", "deviation", "largest"),
    [
        ("glorot_normal", (2 / 300) ** 0.5, 2 * (2 / 300) ** 0.5 / 0.8796),
        ("he_uniform", (2 / 100) ** 0.5, (6 / 100) ** 0.5),
        ("{truncated_normal: 0.5}", 0.5 * 0.8796, 1),
    ],
)
def test_initialisers_have_the_spread_of_kerass(init, deviation, largest):
    w = records(f"variables: {{w: {{shape: [100, 200], init: {init}}}}}\noutputs: [w]")[0]["w"]
    assert w.std() == pytest.approx(deviation, rel=0.02)
    assert 0.99 * largest < abs(w).max() <= largest


@pytest.mark.parametrize("shape", [[5, 9], [9, 5], [2, 3, 4]])
def test_orthogonal(shape):
    w = records(f"variables: {{w: {{shape: {shape}, init: orthogonal}}}}\noutputs: [w]")[0]["w"]
    w = w.reshape(-1, shape[-1])
    gram = w @ w.T if len(w) < shape[-1] else w.T @ w
    np.testing.assert_allclose(gram, np.eye(len(gram)), atol=1e-6)


def test_check_shows_a_tree_of_layers():
    spec = "define: {Block(x): 'nn.Dense(x, 3)'}\nfeeds: {x: [[1.0, 2.0]]}\nops: {y: 'Block(x, repeat=2)'}"
    assert [layer[:5] for layer in trainops.check(load(spec)).layers] == [
        (0, "y/0", "Block", "float32[1, 3]", 9),
        (1, "y/0/returns", "nn.Dense", "float32[1, 3]", 9),
        (0, "y/1", "Block", "float32[1, 3]", 12),
        (1, "y/1/returns", "nn.Dense", "float32[1, 3]", 12),
    ]
