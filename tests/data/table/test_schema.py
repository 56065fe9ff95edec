"""A checkpoint holds how its tables were read."""

from pathlib import Path

import h5py
import pytest

import trainops
from tests.data.table.support import results, spec_of, trained, write
from trainops.errors import InputError

pytestmark = pytest.mark.usefixtures("folder")


def weighed(**more):
    write("t.csv", "a,b,y / 1,10,21")
    return spec_of({"x": {"exclude": "y"}, "y": {"column": "y"}}, outputs={"p": "Sum(x @ [1, 2.0])"}, **more)


@pytest.mark.parametrize(
    "text", ["b,a,y / 10,1,21", "b,a / 10,1", "id,B,note,a / 7,10,so,1", "1,10,21", "b;y;a / 10;;1"]
)
def test_columns_are_found_by_their_stored_names(text, caplog):
    assert results(trained(weighed()), data=write("new.csv", text)) == {"p": 21}
    assert not caplog.text


def test_validation_finds_columns_by_name():
    spec = weighed(validate={"every": 1, "file": write("v.csv", "b,a,y / 10,1,21")})
    with trainops.Run(trainops.load_spec(spec), engine="numpy") as run:
        assert run.step(1)[0]["val_p"] == 21


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("zip,age,y / 1,10,21", r"(?s)no column 'a', 'b'.*'zip', 'age', 'y'"),
        ("1,10", "2 columns where the first file had 3"),
        ("a,b,a / 1,2,3", "several columns are called 'a'"),
    ],
)
def test_columns_that_cannot_be_matched(text, message):
    with pytest.raises(InputError, match=message):
        results(trained(weighed()), data=write("new.csv", text))


def test_other_names_go_by_position_with_a_warning(caplog):
    assert results(trained(weighed()), data=write("new.csv", "p,q,r / 1,10,21")) == {"p": 21}
    assert "taken by position" in caplog.text


def test_features_never_shift_in_a_file_without_a_header():
    write("t.csv", "1,a,x / 0,b,z")
    model = trained(spec_of({"x": {"exclude": 0, "buckets": 99}}))
    with pytest.raises(InputError, match="2 columns where the first file had 3"):
        results(model, data=write("new.csv", "a,x / b,z"), settings={"feeds.x.header": False})


def test_hashed_columns_keep_their_codes_when_they_move():
    write("t.csv", "y,s,t / 1,a,x / 0,b,z")
    model = trained(spec_of({"x": {"exclude": 0, "buckets": 9999}}))
    assert results(model, data=write("new.csv", "t,s / x,a / z,b")) == results(model)


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ({"buckets": 8}, {"buckets": 9}, "`buckets` is 9, and was 8"),
        ({"vocabulary": ["1", "2"]}, {"vocabulary": ["2", "1"]}, "`vocabulary` is"),
        ({"vocabulary": "learn"}, {"vocabulary": "learn", "unknown": True}, "`unknown` is true"),
        ({"scale": "minmax"}, {}, "`scale` is not set, and was minmax"),
        ({"missing": "mean"}, {"missing": 0}, "`missing` is 0"),
        ({}, {"columns": ["b", "a"]}, r"now select \['b', 'a'\], and it was trained on \['a', 'b'\]"),
    ],
)
def test_a_setting_that_changes_a_meaning_needs_refit(before, after, message):
    write("t.csv", "a,b / 1,2 / 2,1")
    model, changed = trained(spec_of({"x": before})), spec_of({"x": after})
    with pytest.raises(InputError, match=f"(?s){message}.*--refit"):
        trained(changed, "next.h5", restore=model)
    assert results(trained(changed, "next.h5", restore=model, refit=True)) == results(changed)


def test_a_restored_run_learns_nothing_again():
    write("t.csv", "a,b / 0,1 / 10,1")
    model = trained(spec := spec_of({"x": {"column": "a", "scale": "minmax"}}))
    write("t.csv", "a,b / 0,1 / 40,1")
    assert results(trained(spec, "next.h5", restore=model)) == {"x": [0, 4]}
    assert results(trained(spec, "next.h5", restore=model, refit=True)) == {"x": [0, 1]}


def test_a_checkpoint_without_a_schema_reads_the_file_by_the_spec():
    with h5py.File("old.h5", "w") as file:
        file["w"] = [1.0, 2.0]
    spec = weighed(variables={"w": {"shape": [2]}}) | {"outputs": {"p": "x @ w"}}
    assert results(spec, restore="old.h5") == {"p": [21]}


def test_the_decimal_mark_does_not_depend_on_what_is_fetched(either_parser):
    write("t.csv", "a;b / 1.234;2,5")
    spec = spec_of({"a": {"column": "a"}, "b": {"column": "b", "decimal": ","}})
    assert results(spec) == {"a": [1234], "b": [2.5]}
    assert results(spec, fetch=["a"]) == {"a": [1234]}


def test_ids_are_copied_as_they_are(either_parser):
    ids = ["20000001", str(2**63 + 1), "007", " padded", "NA", ""]
    Path("t.csv").write_text("id,a\n" + "".join(f"{each},1\n" for each in ids))
    found = trainops.evaluate(trainops.load_spec(spec_of({"a": {"column": "a"}})), copy="id", engine="numpy")
    assert found.copied["id"].tolist() == ids
