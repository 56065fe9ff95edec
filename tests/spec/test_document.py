import math
from pathlib import Path

import numpy as np
import pytest

import trainops
from tests.spec.support import load, refusal, values
from trainops.spec import limits

NUMBERS = {
    "1e-3": 0.001,
    "1E5": 100000.0,
    "1.0e10": 1e10,
    "010": 10,
    "1_000": 1000,
    "0x10": 16,
    "+.5": 0.5,
    "2.": 2.0,
    "-.inf": -math.inf,
}


@pytest.mark.parametrize(("text", "number"), NUMBERS.items())
def test_a_number_means_the_same_everywhere(text, number):
    spec = f"feeds: {{a: {text}, b: 0, c: 0}}\nops: {{d: {text}}}\noutputs: [a, b, c, d]"
    (found,) = values(spec, settings={"feeds.b": text}, feeds={"c": text})
    assert [(x, type(x)) for x in found.values()] == [(number, type(number))] * 4


def test_text_stays_text():
    spec = load("""
        variables:
          on: {key: 695e0514}
        feeds:
          no: {file: 010, column: 1e3, vocabulary: [no, 010, null, 1.50, 2001-01-01]}
    """)
    assert spec.variables["on"].key == "695e0514"
    source = spec.feeds["no"].source
    assert (source.path, source.column) == (Path("010"), "1e3")
    assert source.vocabulary == ("no", "010", "null", "1.50", "2001-01-01")


def test_merge_keys_yield_to_own_keys_and_to_earlier_merges():
    spec = """
        variables:
          a: &a {shape: [2], init: 1}
          b: &b {shape: [1], init: 2}
          c: {<<: *a, init: 3}
          d: {<<: [*b, *a]}
        outputs: [c, d]
    """
    assert values(spec) == [{"c": [3, 3], "d": [2]}]


def test_merged_ops_run_where_the_merge_stands():
    assert values("ops: {a: 1, <<: {b: a + 1}, c: b + 1}\noutputs: [c]") == [{"c": 3}]


@pytest.mark.parametrize("start", ["", "\ufeff", "---\n", "%YAML 1.2\n---\n"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_as_editors_save_it(start, line_end):
    Path("s.yaml").write_bytes(f"{start}ops:\n  größe: 2 # µ\n".replace("\n", line_end).encode())
    assert list(trainops.load_spec("s.yaml").ops) == ["größe"]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", 1, "the spec is empty"),
        ("- 1", 1, "must be a mapping, not a list"),
        ("ops:\n  a: 1\n  a: 2", 3, "the key 'a' is repeated; it is also at s.yaml:2"),
        ("ops: {}\n---\nops: {}", 2, "a second YAML document"),
        ("ops:\n\ta: 1", 2, "indent with spaces, not tabs"),
        ("ops:\n  a: {value: Sum(1, 0)}", 2, "put it in quotes"),
        ("ops:\n  a: {value: b[0]}", 2, "put it in quotes"),
        ("outputs: [Sum(1, 0)]", 1, "put it in quotes"),
        ("ops:\n  a: [1] + 2", 2, "must be in quotes"),
        ("ops:\n  a: b[0: 1]", 2, "holds ': ' must be in quotes"),
        ("ops:\n  a: 1\n  b:\u00a02\nseed: 1", 3, "U+00A0"),
        ("dtype:\u00a0float32\nseed: 1", 1, "U+00A0"),
        ("ops:\n  a: 'Neg(1)\n  b: 2", 2, "must be in quotes"),
        ("ops: {a: 1,\n  b: 2\nseed: 1", 3, "open on line 1"),
        ("```yaml\nops:\n```", 1, "Markdown fences"),
        ("batch: {size:2}", 1, "put a space after the colon"),
        ("seed: !!python/object/apply:os.getpid []", 1, "has no meaning in a spec"),
        ("seed: &a [*a]", 1, "no finished anchor"),
        ("ops: {<<: 1}", 1, "merges mappings only"),
        ("ops:\n  a: \x00", 2, "not valid YAML"),
    ],
)
def test_bad_yaml(text, line, cause):
    message = refusal(text)
    assert message.startswith(f"s.yaml:{line}: ") and cause in message


def test_other_encodings_are_refused():
    Path("s.yaml").write_bytes("ops:\n  # größe".encode("latin-1"))
    with pytest.raises(trainops.InputError, match=r"s\.yaml:2: this is not UTF-8"):
        trainops.load_spec("s.yaml")


PAST_LIMITS = {
    "8 MiB": lambda: "#" * (limits.MAX_BYTES + 1),
    "a spec may be nested": lambda: "- " * 100_000,
    "an expression may be nested": lambda: "ops:\n  a: " + "-(" * 20_000,
    "characters": lambda: "ops:\n  a: 1" + "+1" * limits.MAX_EXPRESSION,
    "aliases": lambda: "a0: &a0 1\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(50)),
    "values": lambda: f"ops:\n  a: &a 1{'+1' * 40_000}\n" + "".join(f"  a{i}: *a\n" for i in range(99)),
    "25,000 ops": lambda: "ops:\n" + "".join(f"  a{i}: 1\n" for i in range(limits.MAX_NAMES + 1)),
}


@pytest.mark.parametrize("cause", PAST_LIMITS)
def test_past_a_limit(cause):
    assert cause in refusal(PAST_LIMITS[cause]())


def test_up_to_the_limits():
    depth = limits.MAX_DEPTH - 1
    assert values(f"outputs:\n  a: {'Neg(' * depth}1{')' * depth}") == [{"a": -1}]
    assert values(f"outputs:\n  a: 0{' + 1' * 2000}") == [{"a": 2000}]


def test_lists_of_lists_cannot_explode():
    lines = "".join(f"  a{i + 1}: [a{i}, a{i}]\n" for i in range(200))
    assert "16 axes" in refusal(f"ops:\n  a0: 1\n{lines}")


def test_a_dict_with_numpy_values():
    spec = trainops.load_spec(
        {
            "variables": {"w": {"shape": np.array([2]), "init": np.float32(1.5), "dtype": np.float64}},
            "feeds": {"x": {"value": np.arange(6, dtype=">i2").reshape(2, 3).T, "shape": np.array([3, 2])}},
            "batch": {"feeds": ("x",), "size": np.int64(2), "shuffle": np.False_},
            "outputs": {"y": "x @ w"},
        }
    )
    first, second = trainops.Run(spec, engine="numpy").step(2)
    assert (first["y"].tolist(), second["y"].tolist(), first["y"].dtype) == ([4.5, 7.5], [10.5], "float64")


def test_a_dict_names_the_path_to_a_mistake():
    with pytest.raises(trainops.InputError, match=r"^spec\.batch\.size: a spec cannot hold a set"):
        trainops.load_spec({"batch": {"size": {1}}})
    endless = {}
    endless["ops"] = endless
    with pytest.raises(trainops.InputError, match="nested"):
        trainops.load_spec(endless)


def test_a_choice_of_columns_that_was_left_empty_earns_a_warning(caplog):
    load("feeds:\n  x:\n    file: t.csv\n    column:\n    exclude: null")
    assert caplog.messages == ["s.yaml:4: 'column' of feed 'x' has no value, and is ignored"]
