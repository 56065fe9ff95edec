"""Rows in memory get the codes and numbers that a file's rows would, whichever way they are encoded."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import trainops
from tests.data.table.support import results, spec_of, trained, write
from trainops.errors import InputError

pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture(params=["cells", "blocks"])
def either_way(request, monkeypatch):
    if request.param == "blocks":
        monkeypatch.setattr("trainops.data.table.memory._FEW_ROWS", 0)
        monkeypatch.setattr("trainops.data.table.frame._BLOCK_CELLS", 0)
        monkeypatch.setattr("trainops.data.table.frame._LEAST_BLOCK_ROWS", 2)


def predictor(text, feeds, **more):
    write("t.csv", text)
    return trainops.Predictor(trained(spec_of(feeds, **more)), engine="numpy")


def listed(found):
    return {name: np.asarray(value).tolist() for name, value in found.items()}


def test_every_kind_of_feed_agrees_with_the_file(either_way):
    feeds = {
        "x": {"columns": ["b", "a"], "missing": "mean", "missing_marks": [-9], "scale": "standard"},
        "learnt": {"columns": ["t", "u"], "vocabulary": "learn", "min_count": 2},
        "hashed": {"columns": ["t", "u"], "buckets": 1000},
        "bag": {"columns": ["t", "u"], "buckets": 7, "split": "words"},
    }
    outputs = ["x", "learnt", "hashed", "bag @ 10.0 ** Range(0, 7)"]
    text = "a,b,t,u / 1,,p q,é / ,4,p q, / 3,-9,,r r / 8,2,s,é / 0,1,,r r"
    predict, frame = predictor(text, feeds, outputs=outputs), pd.read_csv("t.csv")
    table = pa.concat_tables([pa.table(frame[:3]), pa.table(frame)[3:]], promote_options="permissive")
    expected = results("m.h5")
    for rows in (frame, table, table.to_pydict(), table.to_pylist()):
        assert listed(predict(rows)) == expected


@pytest.mark.parametrize(
    ("cells", "codes"),
    [("1.0 2.50 3.0", [0, 1, 2]), ("true FALSE true", [1, 0, 1]), ("02134 10001 00501", [1, 2, 0])],
)
def test_a_cell_that_pandas_read_as_a_number_finds_its_text(either_way, cells, codes):
    predict = predictor(f"c {cells}".replace(" ", " / "), {"c": {"column": "c", "vocabulary": "learn"}})
    (frame := pd.read_csv("t.csv")).to_parquet("t.parquet")
    assert predict(frame)["c"].tolist() == [predict(row)["c"] for _, row in frame.iterrows()] == codes
    parsed, cached = (results("m.h5", data="t.parquet")["c"] for _ in range(2))
    assert parsed == cached == codes


def test_a_text_is_never_taken_for_another_spelling_and_a_number_only_for_a_sole_one(either_way):
    predict = predictor("c / 01 / 001 / 02", {"c": {"column": "c", "vocabulary": "learn", "unknown": True}})
    assert predict({"c": [1, 2]})["c"].tolist() == [3, 2]
    assert predict({"c": ["01", "2"]})["c"].tolist() == [1, 3]


@pytest.mark.parametrize(("known", "new"), [("1", "1.0"), ("male", "Male"), (">50K", ">50K.")])
def test_an_unknown_text_that_is_a_known_one_respelt_earns_a_warning(caplog, known, new):
    predictor(f"c / {known}", {"c": {"column": "c", "vocabulary": "learn", "unknown": True}})
    assert results("m.h5", data=write("n.csv", "c / other")) == {"c": [1]} and not caplog.text
    assert results("m.h5", data=write("n.csv", f"c / {new}")) == {"c": [1]}
    assert f"'{new}' gets the unknown code, though the vocabulary has '{known}'" in caplog.text


def test_whole_numbers_beyond_float64_stay_exact(either_way):
    predict, ids = predictor("n / 1", {"n": {"column": "n", "dtype": "int64"}}), [1, 2, 3, 2**53 + 1]
    assert predict({"n": ids})["n"].tolist() == [int(predict({"n": x})["n"]) for x in ids] == ids


@pytest.mark.parametrize(
    ("settings", "cells", "message"),
    [
        ({}, [1, 2, 1, None], "no `missing` setting"),
        ({}, [1, 2, 1, "x"], "'x' is not a number"),
        ({"missing": "drop"}, [1, 2, 1, np.nan], "no result"),
        ({"vocabulary": "learn"}, ["1", "2", "1", "3"], "'3' is not in"),
        ({"vocabulary": "learn", "split": "|"}, ["1", "2", "1|2", "2|3"], "'3' is not in"),
        ({"vocabulary": "learn", "missing": "drop"}, ["1", "2", "1", None], "no result"),
        ({"buckets": 5, "missing": "drop"}, ["1", "2", "1", "NA"], "no result"),
    ],
)
def test_a_fault_names_its_row(either_way, settings, cells, message):
    outputs = ["Sum(c, 1)" if "split" in settings else "c"]
    predict = predictor("c / 1 / 2", {"c": {"column": "c", **settings}}, outputs=outputs)
    with pytest.raises(InputError, match=f"row 3: column 'c': .*{message}"):
        predict({"c": cells})
