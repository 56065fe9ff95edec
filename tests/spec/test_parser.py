import numpy as np
import pytest

from tests.spec.support import values

X = np.arange(24).reshape(2, 3, 4)


def value_of(expression):
    return values("feeds: {x: }", feeds={"x": X}, fetch=[expression])[0][expression]


@pytest.mark.parametrize(
    "expression",
    [
        "1 - 2 - 3",
        "2 + 3 * 4 ** 2 / 8",
        "-2 ** 2",
        "2 ** 3 ** 2",
        "2 ** -1 * 4",
        "-7 // 2 + -7 % 3",
        "7 / 2",
        "0.1 + 0.2",
        "10 ** 20 / 10 ** 19",
        "- - + 3",
        "not 1 == 2 and 2 <= 2",
        "1 > 2 and 1 > 2 or 1 != 2",
        "not (1 < 2 or 1 >= 2)",
        "x[1]",
        "x[-1, 0, 2]",
        "x[:, 1:-1]",
        "x[..., ::-2]",
        "x[0, None, :2]",
        "x[[1, 0, 1]]",
        "x[0][1][2:]",
        "2 * x @ x[0, 0] + 1",
        "x[:, :, :3] @ x[0]",
        "x % 5 > x[0] // 3",
        "[1, 2, 3,][1]",
    ],
)
def test_an_expression_means_what_it_does_in_python(expression):
    assert value_of(expression) == np.asarray(eval(expression, {"x": X})).tolist()


def test_arguments_and_outputs_by_name():
    assert value_of("Sum(keep_dims=true, axis=[0, 2], input=x)") == [[[60], [92], [124]]]
    assert value_of("TopKV2([3.0, 9.0, 5.0], 2)") == [9, 5]
    assert value_of("TopKV2([3.0, 9.0, 5.0], 2).indices") == [1, 2]


def test_own_names_win_over_constants():
    assert values("feeds: {pi: 3, float32: 4}\noutputs: {a: pi + float32}") == [{"a": 7}]
