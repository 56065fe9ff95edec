"""What is learnt from a table, and from which of its rows."""

import json
from pathlib import Path

import numpy as np
import pyarrow
import pytest
from pyarrow import parquet

import trainops
from tests.data.table import learning_cases as cases
from tests.data.table.support import by_arrow, results, spec_of, trained, write
from tests.job.support import tensors
from trainops.errors import InputError

pytestmark = pytest.mark.usefixtures("folder")
ANSWERS = json.loads(cases.ANSWERS.read_text())
LEARNING = {
    "x": {"columns": ["a", "b"], "missing": "mean", "scale": "standard"},
    "m": {"column": "a", "missing": "median", "scale": "minmax"},
    "t": {"column": "t", "vocabulary": "learn", "unknown": True},
    "id": {"column": "id"},
}


def on_old_and_new(feed, output="x", files=("t.csv", "new.csv")):
    Path("t.csv").write_text(cases.TRAINING)
    Path("new.csv").write_text(cases.NEW)
    return results(trained(spec_of({"x": feed}, outputs={"out": output})), data=files)["out"]


def learnt(checkpoint):
    (note,) = (value for key, value in tensors(checkpoint).items() if key.endswith("/tables"))
    return json.loads(note)


def numbered_rows(count):
    numbers = np.random.default_rng(0).lognormal(size=(count, 2)).tolist()
    return [f"{i},{a if i % 7 else ''},{b},t{i}" for i, (a, b) in enumerate(numbers)]


def write_rows(rows):
    return write("t.csv", " / ".join(["id,a,b,t", *rows]))


def ids_of_an_epoch(spec):
    with trainops.Run(trainops.load_spec(spec), engine="numpy") as run:
        seen = np.concatenate([record["id"] for record in run.step(30)]).astype(int).tolist()
    return list(dict.fromkeys(seen))


@pytest.mark.parametrize("name", cases.NUMBER_CASES)
def test_filling_and_scaling_are_scikit_learns(either_parser, name):
    found = on_old_and_new({"columns": cases.NUMBERS, **cases.NUMBER_CASES[name]}, "SelectV2(x == x, x, -99)")
    np.testing.assert_allclose(found, np.nan_to_num(ANSWERS[name], nan=-99), rtol=1e-9, atol=1e-10)


def test_vocabularies_are_scikit_learns(either_parser):
    feed, marks = {"columns": cases.TEXTS, "vocabulary": "learn"}, "Sum(OneHot(x, x.size), 1)"
    assert on_old_and_new(feed, marks, ["t.csv"]) == ANSWERS["one-hot"]
    assert on_old_and_new(feed | {"min_count": 2}, marks) == ANSWERS["one-hot of the frequent"]
    with pytest.raises(InputError, match=r"(?s)new.csv:2: column 'town': 'Rome' is not in.*unknown: true"):
        on_old_and_new(feed)


def test_bags_of_words_are_scikit_learns(either_parser):
    feed = {"column": "note", "split": "words", "vocabulary": "learn", "unknown": True}
    counts = np.array(on_old_and_new(feed, "x @ OneHot(Range(0, x.size), x.size)"))
    assert counts[:, :-1].tolist() == ANSWERS["counts"]
    assert counts[:, -1].tolist() == [0] * 8 + [2, 0, 0]
    assert on_old_and_new(feed, "x.texts[Range(0, x.size - 1)]") == ANSWERS["words"]


@pytest.mark.parametrize("split", [{"holdout": 0.25}, {"fold": [2, 4]}])
def test_nothing_is_learnt_from_validation_rows(split):
    write_rows(rows := numbered_rows(40))
    spec = spec_of(LEARNING, outputs=["id"], validate={"every": 1, "outputs": {"n": "Sum(x)"}, **split})
    training, with_validation = ids_of_an_epoch(spec), learnt(trained(spec))
    write_rows(rows[i] for i in training)
    assert len(training) == 30
    assert with_validation == learnt(trained(spec_of(LEARNING)))


def test_nothing_is_learnt_from_a_validation_file():
    write_rows(numbered_rows(9))
    write("v.csv", "id,a,b,t / 0,1e6,,new")
    outputs = {"out": "Sum(x) + Sum(m) + Sum(t)"}
    validated = spec_of(LEARNING, outputs=["id"], validate={"every": 1, "file": "v.csv", "outputs": outputs})
    assert learnt(trained(validated)) == learnt(trained(spec_of(LEARNING)))


def test_folds_share_out_the_rows():
    write_rows(numbered_rows(41))
    folds = [{"every": 99, "fold": [k, 3]} for k in (1, 2, 3)]
    kept = [set(ids_of_an_epoch(spec_of({"id": {"column": "id"}}, validate=fold))) for fold in folds]
    assert sorted(i for each in kept for i in set(range(41)) - each) == list(range(41))


def test_no_bit_depends_on_blocks_or_cores(monkeypatch):
    write_rows(numbered_rows(300))
    whole = learnt(trained(spec_of(LEARNING))), results("m.h5")
    write_rows(numbered_rows(300))
    by_arrow(monkeypatch.setattr, 700)
    monkeypatch.setattr("trainops.data.table.stash._BLOCK_CELLS", 26)
    monkeypatch.setattr("trainops.data.table.threads.usable_cores", lambda: 5)
    assert (learnt(trained(spec_of(LEARNING))), results("m.h5")) == whole


def test_holes_are_counted_by_column(either_parser):
    write("t.csv", "a,b,c / 1,2,3 / 4,na,#N/A / NULL,?,5 / 6,none,7")
    with pytest.raises(InputError, match=r"(?s)t.csv:3: column 'b'.*1 in 'a', 3 in 'b', 1 in 'c'.*`missing`"):
        trained(spec_of({"x": {}}, validate={"every": 1, "holdout": 0.5}))


def test_stated_marks_replace_the_usual_ones(either_parser):
    write("t.csv", "a,t / -999.0,NA / 2,- / -,NA")
    marks = {"missing_marks": [-999, "-"]}
    feeds = {
        "a": {"column": "a", "missing": 0, **marks},
        "t": {"column": "t", "vocabulary": "learn", **marks},
    }
    assert results(spec_of(feeds), fetch=["a", "t.texts[t]"]) == {
        "a": [0, 2, 0],
        "t.texts[t]": ["NA", "", "NA"],
    }


def test_a_dropped_row_leaves_every_feed_whatever_is_fetched(either_parser, caplog):
    write("t.csv", "a,b,t / 1,10,x / ,900,y / 3,30,z")
    np.save("y.npy", [5, 6, 7])
    feeds = {"a": {"column": "a", "missing": "drop"}, "y": {"file": "y.npy"}}
    spec = spec_of(
        feeds | {"b": {"column": "b", "scale": "minmax"}, "t": {"column": "t", "vocabulary": "learn"}}
    )
    assert results(spec) == {"a": [1, 3], "y": [5, 7], "b": [0, 1], "t": [0, 1]}
    assert "1 of 3 rows" in caplog.text
    assert results(spec, fetch=["y"]) == {"y": [5, 7]}


def test_feeds_outside_the_batch_learn_and_are_restored(either_parser):
    write("t.csv", "a,t / 1,y / ,x / 5,y")
    feeds = {"a": {"column": "a", "missing": "mean"}, "t": {"column": "t", "vocabulary": "learn"}}
    spec = {"feeds": {name: {"file": "t.csv", **x} for name, x in feeds.items()}, "outputs": ["a", "t"]}
    assert results(trained(spec)) == {"a": [1, 3, 5], "t": [1, 0, 1]}
    write("t.csv", "t,a / y,NA / y,100")
    assert results("m.h5") == {"a": [3, 100], "t": [1, 1]}


def test_cells_with_several_texts_are_counted_and_stay_sparse(either_parser):
    write("t.csv", "g,n / b|a| b,1 / ,2 / c,3")
    outputs = {"squares": "(2 * g * g) @ [1, 10, 100.0]", "entries": "Size(g.values)"}
    spec = spec_of({"g": {"column": "g", "split": "|", "vocabulary": "learn"}}, outputs=outputs)
    assert results(spec, fetch=["squares"]) == {"squares": [82, 0, 200]}
    spec["feeds"]["g"] = {"column": "g", "split": "|", "buckets": 1}
    assert results(spec, fetch=["g @ [1.0]"]) == {"g @ [1.0]": [3, 0, 1]}


def test_the_rows_that_are_not_dropped_get_a_line_each():
    write("t.csv", "id,a / A, / B,3 / C,5")
    spec = trainops.load_spec(spec_of({"a": {"column": "a", "missing": "drop"}}))
    trainops.evaluate(spec, copy="id", out="scores.csv", engine="numpy")
    assert Path("scores.csv").read_text() == "id,a\nB,3.0\nC,5.0\n"


@pytest.mark.parametrize(("text", "line"), [('t / "" / x', 2), ('t / x / ""', 3), ("t,u / , / x,y", 2)])
def test_an_empty_row_at_an_end_is_not_left_out_silently(either_parser, caplog, text, line):
    write("t.csv", text)
    assert results(spec_of({"t": {"column": "t", "vocabulary": ["x"]}})) == {"t": [0]}
    assert f"t.csv:{line}: a row with no values is left out" in caplog.text


def test_hashing_whole_numbers_that_were_written_as_floats_earns_a_warning(either_parser, caplog):
    write("t.csv", "c,z / 1.0,0 / 2.0,0")
    results(spec_of({"c": {"column": "c", "buckets": 100}}))
    assert "'1.0' is hashed apart from '1', as Parquet" in caplog.text


def test_a_mark_is_found_among_float32s():
    parquet.write_table(pyarrow.table({"a": np.float32([1, -999.9])}), "t.parquet")
    feeds = {"a": {"column": "a", "missing": 0, "missing_marks": [-999.9]}}
    assert results(spec_of(feeds, "t.parquet")) == {"a": [1, 0]}
