"""Models that take any length, against infer at lengths that were not traced."""

import numpy as np
import pytest

import trainops
from tests.interop.export.support import Exported, assert_gives_what_infer_does
from tests.reference.case import F32, Draws

draw = Draws(21)


def spec_of(shape, *expressions, **sections):
    outputs = {f"y{i}": each for i, each in enumerate(expressions)}
    return {"feeds": {"x": {"shape": shape}}, "outputs": outputs, **sections}


def export(spec, **options):
    return Exported(trainops.load_spec(spec, **options))


@pytest.mark.parametrize(
    "expressions",
    [
        ["Mean(x, 1)", "Sum(x) / Size(x)", "Reshape(x, [-1, 4])", "Transpose(x)", "Mean(Cast(x, float64))"],
        ["x[:, -1]", "x[:, 1:] - x[:, :-1]", "x[:, ::-1]", "x[:, ::5]", "Cumsum(x, 1)", "Sort(x, 1)"],
        ["Mean(x[:, :100], 1)", "Mean(x[:, -100:], 1)", "Mean(x[:, :3], 1)"],
        ["Range(0, Shape(x)[1]) * 2", "Shape(x)", "Minimum(Shape(x)[1], 9)", "Sqrt(Shape(x)[0] * 1.0)"],
        ["Concat(1, [x, x[:, 1:]])", "Pad(x, [[0, 0], [1, 2], [0, 0]])", "Tile(x, [2, 2, 1])"],
        [
            "Attention(x, x, x, causal=true)",
            "Gradient(x[:, 1:] * x[:, :-1] * x[..., :1][:, 1:], x)",
            "ArgMax(x, 1)",
        ],
        ["Reshape(x, [-1])[Where(Reshape(x, [-1]) > 0)[:, 0]]"],
    ],
    ids=lambda each: each[0],
)
def test_rows_and_times_are_free(expressions):
    model = export(spec := spec_of([None, None, 4], *expressions))
    assert model.made.inputs == {"x": "float32[batch, x_1, 4]"}
    for rows, times in [(1, 1), (3, 6), (2, 130)]:
        assert_gives_what_infer_does(model, spec, {"x": draw(rows, times, 4, dtype=F32)})


def test_images_of_any_size_use_the_operators_for_them():
    ops = {
        "wide": "nn.Conv(x, 3, 3, strides=2, padding='same')",
        "first": "Relu(nn.BatchNorm(wide))",
        "second": "nn.ConvTranspose(AvgPool(first, 2, 2, 'SAME'), 2, 3, strides=2, padding='same')",
    }
    model = export(spec := spec_of([None, None, None, 2], "Softmax(Mean(second, [1, 2]))", ops=ops))
    assert model.made.outputs == {"y0": "float32[batch, 2]"}
    assert {"Conv", "Relu", "AveragePool", "ConvTranspose", "Softmax"} <= set(model.operators)
    for size in [(1, 8, 7), (2, 5, 10)]:
        assert_gives_what_infer_does(model, spec, {"x": draw(*size, 2, dtype=F32)})


def test_axes_that_must_agree_share_a_name():
    spec = {
        "variables": {"places": {"shape": [16, 4], "init": {"normal": 1}}},
        "feeds": {
            "ids": {"shape": [None, None], "dtype": "int64"},
            "memory": {"shape": [None, None, 4]},
            "mask": {"shape": [None, None], "dtype": "bool"},
        },
        "ops": {
            "tokens": "nn.Embedding(ids, 9, 4)",
            "y": "nn.Attention(tokens + places[:Shape(ids)[1]], 2, memory, mask, rotary=true)",
        },
        "outputs": ["y"],
    }
    model = export(spec)
    assert model.made.inputs == {
        "ids": "int64[batch, ids_1]",
        "memory": "float32[batch, memory_1, 4]",
        "mask": "bool[batch, memory_1]",
    }
    for rows, queries, keys in [(1, 1, 5), (3, 16, 2)]:
        feeds = {"ids": draw.below(9, rows, queries), "memory": draw(rows, keys, 4, dtype=F32)}
        assert_gives_what_infer_does(model, spec, {**feeds, "mask": draw.below(2, rows, keys) > 0})


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("Reshape(x, [-1, 6])", "cannot reshape"),
        ("x * 2 if Shape(x)[1] > 1 else x * 3", "a condition depends on the length"),
        ("SelectV2(Shape(x)[1] > 999, x * 2, x * 3)", "a condition depends on the length"),
        ("nn.Dense(x, 2)", "the shape of 'y/kernel' follows from it"),
    ],
)
def test_an_axis_that_cannot_be_free_is_fixed_with_a_warning(expression, cause, caplog):
    spec = spec_of([1, None], "y", ops={"y": expression})
    model = export(spec, feeds=(feeds := {"x": draw(1, 6, dtype=F32)}))
    assert model.made.inputs == {"x": "float32[1, 6]"}
    assert "axis 1 of 'x' cannot have any length" in caplog.text and cause in caplog.text
    assert_gives_what_infer_does(model, spec, feeds)


def test_a_length_that_is_not_known_is_never_guessed():
    with pytest.raises(trainops.InputError, match=r"(?s)axis 1 of 'x'.*y/kernel.*State the length"):
        export(spec_of([None, None], "y", ops={"y": "nn.Dense(x, 2)"}))
    with pytest.raises(trainops.InputError, match="the shape of feed 'x' is not known"):
        export({"feeds": {"x": {"dtype": "float32"}}, "outputs": {"y": "x * 2"}})


def test_the_branch_that_is_not_taken_does_no_harm():
    spec = {
        "variables": {"table": [10, 20, 30]},
        "feeds": {"x": {"shape": [], "dtype": "int64"}},
        "ops": {"inside": {"value": "table[x] + 6 // (x - 7)", "when": "x < 3"}},
        "outputs": {"y": "Merge([inside, -1.0])"},
    }
    model = export(spec)
    assert [model({"x": np.array(x)})["y"] for x in (1, 7)] == [19, -1]


@pytest.mark.parametrize(
    "y",
    [
        "nn.LSTM(x, 3, lengths=Sum(x[..., 0] > 0, 1), reverse=true)",
        "Gradient(Sum(nn.GRU(x, 3)[:, -1] ** 2), x)",
        "Scan(Rows, 0, x)",
    ],
)
def test_loops_take_any_number_of_times(y):
    define = {"Add2(sum, x)": "Tanh(sum) + x", "Rows(sum, row)": "Scan(Add2, sum, row).last"}
    model = export(spec := spec_of([None, None, 2], "y", define=define, ops={"y": y}))
    assert model.made.inputs == {"x": "float32[batch, x_1, 2]"} and "Scan" in model.operators
    for rows, times in [(1, 1), (3, 5)]:
        assert_gives_what_infer_does(model, spec, {"x": draw(rows, times, 2, dtype=F32)})
