import pytest

import trainops


@pytest.mark.parametrize(("dtype", "warns"), [(None, True), ("int64", False)])
def test_rounding_an_id_is_never_silent(dtype, warns, tmp_path, caplog):
    (tmp_path / "ids.csv").write_text("id\n16777217\n3\n")
    feeds = {"x": {"file": tmp_path / "ids.csv", "column": "id", "dtype": dtype}}
    (record,) = trainops.Run(trainops.load_spec({"feeds": feeds, "outputs": {"m": "x % 10"}})).step()
    assert ("'dtype: int64'" in caplog.text) == warns
    assert warns or record["m"].tolist() == [7, 3]
