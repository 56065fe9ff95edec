import itertools

import numpy as np
import pytest

import trainops
from tests.compiler.engine.support import assert_same_bits, compute, pretend
from tests.engines import ENGINES
from trainops.compiler.engine.native.products import panels

SHAPES = [
    (1, 1, 2),
    (5, 3, 7),
    (6, 256, 16),
    (7, 257, 17),
    (13, 600, 130),
    (64, 9, 300),
    (701, 600, 3),
    (401, 300, 13),
    (1, 300, 256),
    (2, 257, 270),
    (32, 260, 128),
    (3, 0, 4),
    (0, 3, 4),
]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("m", "k", "n"), SHAPES)
def test_every_layout_gives_the_exact_product_of_whole_numbers(m, k, n, dtype, engine):
    random = np.random.default_rng(m)
    a, b = random.integers(-9, 9, (m, k)), random.integers(-9, 9, (k, n))
    held = {"a": a, "b": b, "at": a.T, "bt": b.T, "a2": np.repeat(a[::-1], 2, 1), "b2": np.repeat(b, 3, 1)}
    sides = ["a", "Transpose(at)", "a2[::-1, ::2]"], ["b", "Transpose(bt)", "b2[:, ::3]"]
    products = [f"{left} @ {right}" for left, right in itertools.product(*sides)]
    got = compute(products, engine, **{name: x.astype(dtype, order="C") for name, x in held.items()})
    for text in products:
        np.testing.assert_array_equal(got[text], a @ b, text)


@pytest.mark.parametrize("engine", ENGINES)
def test_leading_axes_broadcast(engine):
    random = np.random.default_rng(0)
    a, b = random.integers(-9, 9, (3, 1, 7, 20)), random.integers(-9, 9, (4, 20, 18))
    np.testing.assert_array_equal(
        compute({"c": "a @ b"}, engine, a=np.float32(a), b=np.float32(b))["c"], a @ b
    )


def test_a_row_of_a_product_does_not_depend_on_the_other_rows():
    random = np.random.default_rng(0)
    a, b = random.standard_normal((100, 700), np.float32), random.standard_normal((700, 50), np.float32)
    got = compute({"all": "a @ b", "some": "a[37:41] @ b"}, a=a, b=b)
    assert_same_bits(got["some"], got["all"][37:41])


def test_a_column_of_a_product_does_not_depend_on_the_other_columns():
    random = np.random.default_rng(0)
    a, b = random.standard_normal((800, 700), np.float32), random.standard_normal((700, 50), np.float32)
    got = compute({"all": "a @ b", "few": "a @ b[:, 5:8]"}, a=a, b=b)
    assert_same_bits(got["few"], got["all"][:, 5:8])


def test_as_many_matrices_as_the_data_decide_have_the_bits_of_a_fixed_number():
    random = np.random.default_rng(0)
    a, b = random.standard_normal((5, 2, 9, 300), np.float32), random.standard_normal((300, 7), np.float32)
    kept = "Gather(a, Where(keep)[:, 0])"
    got = compute(
        {"some": f"Sum({kept} @ b, 0)", "all": "Sum(a[1::2] @ b, 0)"}, a=a, b=b, keep=np.arange(5) % 2 > 0
    )
    assert_same_bits(got["some"], got["all"])


def test_a_transposed_constant_times_a_vector_has_the_bits_of_a_variable():
    a, v = np.random.default_rng(0).standard_normal((40, 3)), np.arange(40.0) / 7
    constant = f"Transpose(Cast({a.tolist()}, float64))"
    got = compute({"known": f"{constant} @ v", "late": "Transpose(a) @ v"}, a=a, v=v)
    assert_same_bits(got["known"], got["late"])


def test_narrow_products_in_pairs_of_rows_have_the_bits_of_wide_ones(monkeypatch):
    pretend(monkeypatch, vector_bytes=64, registers=32)
    random = np.random.default_rng(0)
    a, b = random.standard_normal((400, 528), np.float32), random.standard_normal((528, 70), np.float32)
    cases = {
        f"{left} @ b[:, :{columns}]": (rows, columns)
        for left, rows in [("a[:391]", 391), ("Transpose(t[:, :384])", 384), ("Transpose(t)", 400)]
        for columns in (7, 13, 29)
    }
    got = compute(["a @ b", *cases], a=a, b=b, t=a.T.copy())
    np.testing.assert_allclose(got["a @ b"], a.astype(float) @ b, atol=1e-3)
    for text, (rows, columns) in cases.items():
        assert_same_bits(got[text], got["a @ b"][:rows, :columns], text)


@pytest.mark.parametrize("units", [128, 96, 70])
def test_a_predictor_lays_transposed_weights_out_once_for_all_its_programs(units, monkeypatch):
    random = np.random.default_rng(0)
    x, w = (np.float32(random.integers(-9, 9, shape)) for shape in [(35, 600), (units, 600)])
    spec = {
        "variables": {"w": {"init": w}},
        "feeds": {"x": x},
        "batch": {"feeds": ["x"], "size": 16},
        "outputs": {"y": "x @ Transpose(w)"},
    }
    monkeypatch.setattr(panels, "_copies", copies := {})
    predict = trainops.Predictor(trainops.load_spec(spec))
    np.testing.assert_array_equal(predict({"x": x})["y"], x @ w.T)
    assert [copy.size for copy in copies.values()] == [w.size]


def test_validation_sees_transposed_weights_change():
    spec = {
        "variables": {"w": {"shape": [64, 64]}},
        "feeds": {"x": np.ones((80, 64), np.float32)},
        "batch": {"feeds": ["x"], "size": 2},
        "ops": {"grow": "AssignAdd(w, OnesLike(w))", "y": "Mean(x @ Transpose(w))"},
        "validate": {"holdout": 0.5, "every": 1, "outputs": ["y"]},
    }
    assert [record["val_y"] for record in trainops.Run(trainops.load_spec(spec)).step(2)] == [64, 128]
