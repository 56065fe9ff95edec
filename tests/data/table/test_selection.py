import pytest

from trainops.errors import InputError

TABLE = "id,Sepal Width,label\n1,2,3\n4,5,6\n"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"column": "label"}, [3, 6]),
        ({"column": "sepal_width"}, [2, 5]),
        ({"column": "-3"}, [1, 4]),
        ({"columns": ("label",)}, [[3], [6]]),
        ({"columns": ("label", "0")}, [[3, 1], [6, 4]]),
        ({"exclude": ("id", "-1")}, [[2], [5]]),
        ({"exclude": ()}, [[1, 2, 3], [4, 5, 6]]),
    ],
)
def test_selection(read, settings, expected):
    values = read(TABLE, **settings)
    assert values.tolist() == expected and values.flags.c_contiguous


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (TABLE, {"column": "lable"}, "feed 'x': .*did you mean 'label'.*\nIts columns are 'id', 'Sepal"),
        (TABLE, {"exclude": ("3",)}, "positions run from 0 to 2"),
        (TABLE, {"exclude": ("0", "1", "2")}, "no columns are selected"),
        (TABLE, {"columns": ()}, "no columns are selected"),
        ("1,2\n", {"column": "a"}, "the table has no header"),
        ("a,a\n1,2\n", {"column": "a"}, "columns 0 and 1 are both called 'a'"),
        ("1,2,3\n4,5,6\n", {"column": "1", "header": True}, "write -2 for the position, or -3 for the name"),
    ],
)
def test_bad_selection(read, text, settings, message):
    with pytest.raises(InputError, match=message):
        read(text, **settings)


def test_an_exact_name_beats_one_in_another_case(read):
    assert read("t,T\n1,2\n", column="T").tolist() == [2]


def test_a_number_beyond_the_positions_is_a_name(read):
    assert read("id,2019\n1,2\n", column="2019", header=True).tolist() == [2]


def test_the_unnamed_index_that_pandas_writes_earns_a_warning(read, caplog):
    assert read(",a\n0,5\n1,6\n", exclude=("0",)).tolist() == [[5], [6]]
    assert not caplog.text
    assert read(",a\n0,5\n1,6\n").tolist() == [[0, 5], [1, 6]]
    assert "column 0 has no name" in caplog.text
