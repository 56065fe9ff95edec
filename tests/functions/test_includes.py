"""`include`."""

import json
from pathlib import Path

import pytest

import trainops
from tests.spec.support import load, refusal, values
from trainops.checkpoint import open_checkpoint

BASE = """
define: {F(x): x + 1}
variables: {w: 1.0}
feeds: {x: {file: x.csv, column: a}, k: 2}
batch: {feeds: [x], size: 1, shuffle: true}
ops: {a: F(w), b: a * k, c: b + Sum(x)}
outputs: [a, b, c]
"""


@pytest.fixture(autouse=True)
def base():
    Path("lib").mkdir()
    Path("lib/base.yaml").write_text(BASE)
    Path("lib/x.csv").write_text("a\n10\n20\n")


def test_names_are_replaced_in_their_place_and_other_sections_whole():
    spec = """
    include: [lib/base.yaml]
    define: {"F(x, by=5)": x + by}
    feeds: {k: 3}
    batch: {feeds: [x], size: 2}
    ops: {d: c + 1, b: a * k * 2}
    outputs: [d]
    """
    assert values(spec) == [{"d": (1 + 5) * 3 * 2 + 30 + 1}]
    assert not load(spec).batch.shuffle


def test_an_op_may_replace_a_feed_and_a_feed_an_op():
    spec = "include: lib/base.yaml\nfeeds: {a: 7}\nops: {k: w + 3}\noutputs: [b]"
    assert values(spec) == [{"b": 28}]


def test_settings_reach_what_was_included():
    changes = {"feeds.k": "5", "define.F": "x + 2"}
    assert values("include: [lib/base.yaml]", settings=changes, fetch=["b"]) == [{"b": 15}]


def test_a_file_that_two_others_include_comes_in_once():
    Path("left.yaml").write_text("include: [lib/base.yaml]\nfeeds: {k: 9}")
    Path("right.yaml").write_text("include: [lib/base.yaml]\nvariables: {w: 2.0}")
    assert values("include: [left.yaml, right.yaml]", fetch=["b"]) == [{"b": 27}]


def test_the_checkpoint_stores_the_merged_spec():
    with trainops.Run(load("include: [lib/base.yaml]\nfeeds: {k: 3}"), engine="numpy") as run:
        run.save("m.h5")
    with open_checkpoint("m.h5") as saved:
        stored = json.loads(saved.notes["spec"])
    assert "include" not in stored
    assert (stored["feeds"]["k"], stored["define"]) == ("3", {"F(x)": "x + 1"})


def test_an_included_spec_is_never_overwritten():
    with (
        trainops.Run(load("include: [lib/base.yaml]"), engine="numpy") as run,
        pytest.raises(trainops.InputError),
    ):
        run.save("lib/base.yaml")
    assert Path("lib/base.yaml").read_text() == BASE


def test_a_cycle_is_refused():
    Path("lib/base.yaml").write_text("include: [../s.yaml]")
    assert refusal("include: [lib/base.yaml]").splitlines() == [
        "lib/base.yaml:1: these specs include one another: s.yaml -> lib/base.yaml -> lib/../s.yaml",
        "  included at s.yaml:1",
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ops:\n  a: nope", "lib/base.yaml:2: 'a': unknown name"),
        ("op: {}", "did you mean 'ops'"),
        ("version: 9", "9"),
    ],
)
def test_a_mistake_names_the_included_file(text, words):
    Path("lib/base.yaml").write_text(text)
    assert words in (message := refusal("include: [lib/base.yaml]")) and message.startswith("lib/base.yaml:")


def test_a_missing_file_names_the_line_that_asks_for_it():
    assert refusal("seed: 1\ninclude: [gone.yaml]").endswith("included at s.yaml:2")
