"""Scoring a table: by `infer`, with texts and copied columns, and by `Predictor`."""

import csv
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from pyarrow import parquet

import trainops as library
from tests.engines import ENGINES
from tests.job.support import model_data, records, run_n, tensors, trainops, write_spec
from trainops_cli.main import main

# `age` has the median 20, and then the range 10 to 50. The codes of `deck` are "", A, B and unknown.
TRAIN = "age,deck,note,kind\n10,A,red fox,=cat\n,B,red hen,dog\n20,,fox,dog\n50,A,hen hen,=cat\n"
SPEC = """
variables: {by_deck: [1, 2, 3, 4.0], by_word: [10, 20, 30, 40.0]}
feeds:
  factor: 100
  numbers: {columns: [age], missing: median, scale: minmax}
  words: {column: deck, vocabulary: learn, unknown: true}
  bag: {column: note, vocabulary: learn, split: words, unknown: true}
  y: {column: kind, vocabulary: learn}
batch: {file: train.csv, feeds: [numbers, words, bag, y], size: 3}
ops:
  score: factor * numbers[:, 0] + by_deck[words] + bag @ by_word
  guess: y.texts[Cast(score > 100, int64)]
  truth: y.texts[y]
outputs: [score, truth]
"""
NEW = "note,id,deck,age\nfox,9223372036854775809,B,30\nred owl red,007,Z,\nhen,=1+1,,50\n"
ROWS = [
    {"note": "fox", "id": 1, "deck": "B", "age": 30},
    {"note": "red owl red", "id": 2, "deck": "Z", "age": None},
    {"note": "hen", "id": 3, "deck": None, "age": 50.0},
]
IDS, SCORES, GUESSES = ["9223372036854775809", "007", "=1+1"], [63, 129, 121], ["=cat", "dog", "dog"]
INFER = "infer a.h5 --engine numpy --data new.csv --copy id --fetch score --fetch guess"


@pytest.fixture(autouse=True)
def trained(folder):
    Path("train.csv").write_text(TRAIN)
    Path("new.csv").write_text(NEW)
    result = run_n(f"{write_spec('s.yaml', SPEC)} -n 2 --save a.h5")
    os.remove("s.yaml")
    os.remove("train.csv")
    return result


def predictor(*fetch, engine="numpy", **keywords):
    return library.Predictor("a.h5", fetch=fetch or ["score", "guess"], engine=engine, **keywords)


def listed(results):
    return {name: np.asarray(value).tolist() for name, value in results.items()}


def test_steps_record_texts(trained):
    assert [record["truth"] for record in records(trained.stdout)] == [["=cat", "dog", "dog"], ["=cat"]]


def test_texts_and_copies_stay_text_in_every_format():
    expected = {"id": IDS, "score": SCORES, "guess": GUESSES}
    for ending in ("jsonl", "parquet", "npy", "h5", "csv"):
        trainops(f"{INFER} --out out.{ending}")
    assert json.loads(Path("out.jsonl").read_text()) == {"step": 2, **expected}
    assert parquet.read_table("out.parquet").to_pydict() == expected
    assert {name: np.load("out.npy")[name].tolist() for name in expected} == expected
    with h5py.File("out.h5") as file:
        assert [file[name].asstr()[:].tolist() for name in ("id", "guess")] == [IDS, GUESSES]
    assert list(csv.reader(Path("out.csv").read_text().splitlines())) == [
        ["id", "score", "guess"],
        [IDS[0], "63.0", "'=cat"],
        ["007", "129.0", "dog"],
        ["'=1+1", "121.0", "dog"],
    ]


def test_a_filter_in_a_pipe():
    result = CliRunner().invoke(main, f"{INFER.replace('new.csv', '-')} --out - --format jsonl", input=NEW)
    assert [tuple(row.values()) for row in records(result.stdout)] == list(
        zip(IDS, SCORES, GUESSES, strict=True)
    )


def test_a_header_alone_gives_no_rows_in_every_format():
    Path("new.csv").write_text(NEW.partition("\n")[0])
    assert trainops(f"{INFER} --fetch numbers --out - --format csv").stdout == "id,score,guess,numbers_0\n"
    assert trainops(f"{INFER} --out - --format jsonl").stdout == ""
    parquet.write_table(pa.Table.from_pylist(ROWS)[:0], "new.parquet")
    for ending in ("jsonl", "parquet", "npy", "h5"):
        trainops(f"{INFER.replace('.csv', '.parquet')} --out out.{ending}")
    expected = {"id": [], "score": [], "guess": []}
    assert json.loads(Path("out.jsonl").read_text()) == {"step": 2, **expected}
    assert parquet.read_table("out.parquet").to_pydict() == expected
    assert {name: np.load("out.npy")[name].tolist() for name in expected} == expected
    with h5py.File("out.h5") as file:
        assert [file[name].shape for name in expected] == [(0,)] * 3


@pytest.mark.parametrize(
    ("text", "more", "message"),
    [
        ("note,id,deck,age", "--fetch Mean(score)", "no rows"),
        ("note,id,age", "", "'deck'"),
        ("", "", "no rows"),
    ],
)
def test_a_table_without_rows_is_still_checked(text, more, message):
    Path("new.csv").write_text(text)
    assert message in trainops(f"{INFER} {more}", 2).stderr


@pytest.mark.parametrize(
    ("more", "message"), [("--copy idd", "'id'"), ("--copy score", "score"), ("--fetch truth", "kind")]
)
def test_mistakes_of_infer(more, message):
    assert message in trainops(f"{INFER} {more}", 2).stderr


def test_results_never_replace_the_training_data_that_other_data_stands_in_for():
    Path("train.csv").write_text(TRAIN)
    assert "would overwrite the spec's own data" in trainops(f"{INFER} --out train.csv", 2).stderr
    assert Path("train.csv").read_text() == TRAIN


def test_only_scoring_takes_a_checkpoint_for_a_spec():
    assert "a.h5 is HDF5, not a spec" in trainops("run-n a.h5", 2).stderr


@pytest.mark.parametrize("engine", ENGINES)
def test_one_row_and_any_number_from_one_program(engine, monkeypatch):
    predict = predictor(engine=engine)
    os.remove("a.h5")
    monkeypatch.delattr("trainops.compiler.executable.load_program")
    for row, score, guess in zip(ROWS, SCORES, GUESSES, strict=True):
        assert predict(row) == {"score": score, "guess": guess}
    for copies in (1, 3, 1500 if engine == "native" else 5):
        assert listed(predict(ROWS[1:] * copies)) == {
            "score": SCORES[1:] * copies,
            "guess": GUESSES[1:] * copies,
        }


def test_every_form_of_rows():
    predict, frame = predictor("score"), pd.DataFrame(ROWS)
    raw = {"numbers": [[30], [np.nan], [50]], "words": [2, 3, 0], "bag": [row["note"] for row in ROWS]}
    counts = {**raw, "words": ["B", "Z", None], "bag": [[1, 0, 0, 0], [0, 0, 2, 1], [0, 1, 0, 0]]}
    typed = frame.convert_dtypes().astype({"deck": "category"})
    for rows in (frame, typed, pa.Table.from_pylist(ROWS), frame.to_dict("list"), dict(frame), raw, counts):
        assert predict(rows)["score"].tolist() == SCORES
    for row in (frame.iloc[1], typed.iloc[1], {name: x[1] for name, x in raw.items()}):
        assert predict(row) == {"score": SCORES[1]}
    assert predict(frame[:1])["score"].shape == (1,) and predict(frame[:0])["score"].shape == (0,)
    assert predict([])["score"].shape == (0,)
    assert (
        predict({**ROWS[0], "factor": 0}) == predictor("score", feeds={"factor": 0})(ROWS[0]) == {"score": 13}
    )


def test_outputs_that_mix_rows():
    predict = predictor("Sum(score)", "score - Min(score)")
    assert list(listed(predict(ROWS * 3)).values()) == [3 * 313, [0, 66, 58] * 3]
    assert list(listed(predict(ROWS[1:])).values()) == [250, [8, 0]]
    assert list(predict(ROWS[0]).values()) == [63, 0]


def test_threads_share_one():
    predict = predictor("score", engine="native")
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(predict, [*ROWS, ROWS] * 100))
    assert [x["score"].tolist() for x in found] == [*SCORES, SCORES] * 100


def test_feeds_of_arrays_keep_their_rank_and_type():
    run_n("model.yaml -n 3 --save a.h5")
    os.remove("data.npz")
    predict, state, new = predictor("logits"), tensors("a.h5"), model_data(1, rows=12)
    expected = new["x"] @ state["w"] + state["table"][new["id"]]
    np.testing.assert_allclose(predict(new)["logits"], expected, 1e-5, 1e-6)
    one = predict({"x": new["x"][0].tolist(), "id": int(new["id"][0])})["logits"]
    np.testing.assert_allclose(one, expected[0], 1e-5, 1e-6, strict=False)
    assert one.shape == (3,)
    with pytest.raises(library.RunError, match="index 9 is not in"):
        predict({"x": new["x"][0], "id": 9})


def test_a_spec_with_no_batch():
    spec = library.load_spec({"feeds": {"x": {"shape": [None, None]}}, "outputs": {"y": "Sum(x, 1)"}})
    predict = library.Predictor(spec, engine="numpy")
    assert [predict(x)["y"].tolist() for x in ([1, 2], [[1, 2, 3], [4, 5, 6]])] == [3, [6, 15]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"age": 1, "dek": "A", "note": ""}, "'deck'"),
        ({**ROWS[0], "age": "old"}, "'old' is not a number"),
        ({**ROWS[0], "deck": ["A", "B"]}, "one row, or only columns"),
        ({"age": [1], "deck": ["A", "B"], "note": ["", ""]}, "one length"),
        ({"numbers": [[1, 2]], "deck": ["A"], "note": [""]}, "neither a row nor several"),
        ("new.csv", "not str"),
    ],
)
def test_mistakes_in_a_call(rows, message):
    with pytest.raises(library.InputError, match=message):
        predictor("score")(rows)


def test_what_a_checkpoint_does_not_say_comes_from_the_training_data():
    Path("train.csv").write_text(TRAIN)
    predict = library.Predictor(write_spec("s.yaml", SPEC), fetch=["score", "guess"], engine="numpy")
    assert listed(predict(ROWS)) == {"score": SCORES, "guess": GUESSES}


def test_sparse_rows_of_any_length():
    Path("t.svm").write_text("1 0:1 39999:2\n0 5:1\n")
    spec = {
        "feeds": {"x": {"key": "features"}, "y": {"key": "labels"}},
        "batch": {"file": "t.svm", "feeds": ["x", "y"], "size": 2},
        "outputs": {"margin": "y * (x @ Range(0, 40000))"},
    }
    run_n(f"{write_spec('s.yaml', spec)} --save a.h5")
    x = (np.random.default_rng(0).random((5, 40000)) < [[0.1], [0.5], [0], [0.5], [1]]) * 1.0
    predict = predictor("margin", settings={"dtype": "float64"})
    for rows in (slice(4), slice(5), 1):
        assert (
            predict({"x": x[rows], "y": np.full(5, 2)[rows]})["margin"] == 2 * x[rows] @ np.arange(40000)
        ).all()
