from pathlib import Path

import numpy as np
import pytest

import trainops
from tests.spec.support import load, refusal, values

SPEC = """
    variables:
      w: &pair [1.0, 2.0]
      v: *pair
    feeds:
      lr: 0.5
      x: [1, 2, 3]
    batch: {feeds: [x], size: 2}
    ops:
      total: Sum(x)
      train: {op: Minimize, loss: Sum(w), optimizer: GradientDescent, lr: lr, clip_norm: 100}
    outputs: {total: total, moved: w, still: v}
"""
PLAIN = {"total": 3, "moved": [0.5, 1.5], "still": [1, 2]}


@pytest.mark.parametrize(
    ("settings", "changed"),
    [
        ({}, {}),
        ({"batch.size": "1"}, {"total": 1}),
        ({"batch": "null"}, {"total": 6}),
        ({"feeds.lr": 1}, {"moved": [0, 1]}),
        ({"feeds.x": "[10, 20]"}, {"total": 30}),
        ({"variables.w.0": "5"}, {"moved": [4.5, 1.5]}),
        ({"variables.w.dtype": "float64"}, {}),
        ({"ops.train.lr": "Minimum(2, step)"}, {"moved": [0, 1]}),
        ({"ops.train.when": "step > 1"}, {"moved": [1, 2]}),
        ({"ops.train.clip_norm": "null"}, {}),
        ({"ops.total": "Sum(x[1: 2])"}, {"total": 2}),
        ({"outputs.extra": "lr"}, {"extra": 0.5}),
    ],
)
def test_set(settings, changed):
    assert values(SPEC, settings=settings) == [PLAIN | changed]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"settings": {"lr": "1"}}, "did you mean 'feeds.lr'?"),
        ({"settings": {"feeds.lrr": "1"}}, "--set feeds.lrr: 'feeds' has no 'lrr'; did you mean 'lr'?"),
        ({"settings": {"batch.siz": "1"}}, "--set batch.siz: 'batch' has no key 'siz'; did you mean 'size'?"),
        ({"settings": {"batch.size": "big"}}, "--set batch.size: the size of 'batch' must be a whole number"),
        ({"settings": {"batch.size.a": "1"}}, "a single value"),
        ({"settings": {"variables.w.2": "1"}}, "a list of 2"),
        ({"feeds": {"lrr": "1"}}, "did you mean 'lr'?"),
        ({"feeds": {"lr": "a.npy"}}, "--feed lr: the value must be a number, a list or @FILE"),
        ({"feeds": {"lr": "0,5"}}, "not '0,5'"),
        ({"feeds": {"lr": "@"}}, "not '@'"),
        ({"data": "a.csv"}, "--data: no feed takes its data"),
        ({"fetch": ["totl"]}, "did you mean 'total'?"),
    ],
)
def test_mistakes(overrides, message):
    assert message in refusal(SPEC, **overrides)


def test_fetch_takes_outputs_names_and_expressions():
    found = values(SPEC, fetch=["moved", "lr", "2 * total", "lr", "step"])
    assert found == [{"moved": [0.5, 1.5], "lr": 0.5, "2 * total": 6}]
    assert values(SPEC, fetch="lr") == [{"lr": 0.5}]


def test_a_swapped_file_keeps_the_settings_that_apply():
    Path("b.csv").write_text("a,b\n1,2\n")
    np.savez("c:d.npz", k=[7], other=[0])
    spec = "feeds: {x: {file: a.csv, column: b, dtype: int8}}\noutputs: [x]"
    assert values(spec, feeds={"x": "@b.csv"}) == [{"x": [2]}]
    assert values(spec, feeds={"x": "@c:d.npz:k"}) == [{"x": [7]}]
    assert values(spec, feeds={"x": "[5]"}) == [{"x": [5]}]


def test_paths_are_relative_to_where_they_were_written():
    Path("sub").mkdir()
    Path("sub/s.yaml").write_text("feeds: {x: }\nbatch: {feeds: [x], size: 1, file: a.npy}")

    def file(**overrides):
        return str(trainops.load_spec("sub/s.yaml", **overrides).feeds["x"].file)

    assert file() == "sub/a.npy"
    assert (
        file(data="a.npy") == file(settings={"batch.file": "a.npy"}) == file(feeds={"x": "@a.npy"}) == "a.npy"
    )


def test_the_format_of_a_batch_is_only_a_default():
    spec = load("""
        feeds: {a: , b: {file: b.txt}, c: {file: c.npy}, d: {file: d.txt, format: csv}}
        batch: {feeds: [a, b, c, d], size: 1, file: a.csv, format: libsvm}
    """)
    assert [feed.source.checked_format() for feed in spec.feeds.values()] == [
        "libsvm",
        "libsvm",
        "npy",
        "csv",
    ]


@pytest.mark.parametrize("overrides", [{"data": "both.npz"}, {"feeds": {"x": "@both.npz"}}])
def test_validation_follows_the_file_given_on_the_command_line(overrides):
    np.savez("both.npz", train=[1, 2], test=[10, 20, 30])
    spec = """
        feeds: {x: {key: train}}
        batch: {feeds: [x], size: 2}
        outputs: {total: Sum(x), count: Size(x)}
        validate: {every: 1, feeds: {x: {key: test}}, outputs: [total]}
    """
    assert values(spec, **overrides) == [{"total": 3, "count": 2, "val_total": 60}]


def test_validation_keeps_its_own_file_and_settings():
    Path("test.csv").write_text("a,b\n1,5\n")
    np.save("train.npy", [2])
    spec = """
        feeds: {x: {column: b}}
        batch: {feeds: [x], size: 1, file: gone.csv}
        outputs: [x]
        validate: {every: 1, file: test.csv}
    """
    assert values(spec, data="train.npy", fetch=["x + 1"]) == [{"x + 1": [3], "val_x": [5]}]
