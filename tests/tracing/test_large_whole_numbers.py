import pytest

import trainops


@pytest.mark.parametrize(("dtype", "warns"), [(None, True), ("int64", False)])
def test_rounding_an_id_is_never_silent(dtype, warns, tmp_path, caplog):
    (tmp_path / "ids.csv").write_text("id\n16777217\n3\n")
    feeds = {"x": {"file": tmp_path / "ids.csv", "column": "id", "dtype": dtype}}
    (record,) = trainops.Run(trainops.load_spec({"feeds": feeds, "outputs": {"m": "x % 10"}})).step()
    assert ("'dtype: int64'" in caplog.text) == warns
    assert warns or record["m"].tolist() == [7, 3]


@pytest.mark.parametrize("engine", ["numpy", "native"])
def test_a_uint64_variable_starts_at_any_value_that_it_can_hold(engine):
    inits = {"one": 2**63, "several": [1, 2**63 + 1, 2**64 - 1]}
    variables = {name: {"init": init, "dtype": "uint64"} for name, init in inits.items()}
    (record,) = trainops.Run(
        trainops.load_spec({"variables": variables, "outputs": [*inits]}), engine=engine
    ).step()
    assert {name: record[name].tolist() for name in inits} == inits


@pytest.mark.parametrize(("init", "dtype"), [(2**64, "uint64"), ([-1, 2**63], "uint64"), (2**63, "int64")])
def test_an_init_that_does_not_fit_is_named(init, dtype):
    with pytest.raises(trainops.InputError, match=r"variable 'w'.*(too large|cannot hold)"):
        trainops.check(trainops.load_spec({"variables": {"w": {"init": init, "dtype": dtype}}}))


def test_a_uint64_feed_takes_any_value_that_it_can_hold():
    spec = trainops.load_spec(
        {"feeds": {"x": {"dtype": "uint64"}}, "outputs": ["x"]}, feeds={"x": str(2**64 - 1)}
    )
    assert trainops.evaluate(spec, engine="numpy").values["x"] == 2**64 - 1
