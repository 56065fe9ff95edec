"""What `Gradient` can be taken with respect to, and what slices cost."""

import numpy as np
import pytest

from tests.functions.test_scan import plan_of
from tests.spec.support import records, refusal, values

VARIABLES = "variables: {w: [2.0, 3.0], b: 5.0, unused: 1.0}\n"


def value_of(expression):
    return values(f"{VARIABLES}ops:\n  first: w[0]\n  g: {expression}\noutputs: [g]")[0]["g"]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("Gradient(first * b, [first, b])", [5, 2]),
        ("Gradient(w * b, [w, b])[0]", [5, 5]),
        ("Gradient(w * b, [w, b])[1]", 5),
        ("Gradient(Sum(w * w), w[0])", 4),
        ("Gradient(Sum(w * w), first)", 4),
        ("Gradient(Sum(w * w), Reshape(w[::-1], [2, 1]))", [[6], [4]]),
        ("Gradient(Sum(w * w), Gather(w, [1, 1]))", [6, 6]),
        ("Gradient(Sum(w * w) * b, Concat(0, [w, [b]]))", [20, 30, 13]),
        ("Gradient(Sum(StopGradient(w)) * b, w)", [0, 0]),
        ("Gradient(Floor(b), b)", 0),
    ],
)
def test_lists_and_parts_of_variables(expression, expected, caplog):
    assert value_of(expression) == expected
    assert not caplog.text


def test_a_tensor_that_the_value_never_used_is_no_silent_zero(caplog):
    assert "'y' was not computed from 'x'" in refusal(
        f"{VARIABLES}outputs: {{g: 'Gradient(Sum(w * w), Exp(w))'}}"
    )
    assert value_of("Gradient(Sum(w), unused)") == 0
    assert "'y' does not depend on 'x'" in caplog.text


def sliced(count, width):
    parts = ", ".join(f"x[{i}] * {i}" for i in range(count))
    return (
        f"variables: {{x: {{shape: [{count}, {width}]}}}}\noutputs:\n  g: Gradient(Concat(0, [{parts}]), x)"
    )


def test_the_gradient_of_many_slices_has_the_right_values_in_linear_memory():
    assert np.array_equal(records(sliced(9, 2))[0]["g"], np.arange(9)[:, None] * [1, 1])
    assert plan_of(sliced(256, 64)).arena_bytes <= 4 * 256 * 64 * 4


def test_slices_that_overlap_add_up():
    spec = "variables: {x: [1.0, 1.0, 1.0, 1.0]}\n"
    spec += "ops:\n  y: Sum(x[:2]) + Sum(2 * x[1:]) + Sum(4 * x[::3]) + Sum(8 * x)"
    assert values(spec, fetch=["Gradient(y, x)"]) == [{"Gradient(y, x)": [13, 11, 10, 14]}]
