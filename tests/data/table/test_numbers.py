import math

import numpy as np
import pytest

from trainops.data import read_feeds
from trainops.errors import InputError
from trainops.spec.source import Source


@pytest.mark.parametrize("separator", [",", ";"])
def test_a_table_of_several_blocks_reads_back_to_the_same_bits(read, separator):
    values = np.random.default_rng(0).normal(size=(700, 100)) * 10.0 ** np.arange(-50, 50)
    text = "\n".join(separator.join(map(repr, row)) for row in values.tolist())
    assert read(text.replace(".", ",") if separator == ";" else text).tobytes() == values.tobytes()


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("", "a value is missing"),
        ("n/a", "a value is missing"),
        ("#DIV/0!", "'#DIV/0!' is not a number; .* `missing_marks`"),
        ("12%", "'12%' is not a number"),
        ("1_000", "'1_000' is not a number"),
        ("0x10", "'0x10' is not a number"),
        ("\x1b[2J", r"'\\x1b\[2J' is not a number"),
        ("1e999", "'1e999' is too large"),
        ("2,5", "'2,5' is not a number where the decimal mark is '.'"),
        ("1,234", "'1,234' seems to have a thousands separator"),
        ("1.234,5", "'1.234,5' is not a number where the decimal mark is '.'"),
        ("(410)", "'.410.' is not a number; if it is a negative one"),
    ],
)
def test_a_bad_cell_is_named(read, cell, cause):
    with pytest.raises(InputError, match=f"t.csv:4: column 'b': {cause}"):
        read(f"a;b\n1;0.5\n\n2;{cell}\n3;4\n")


def test_a_table_of_digits_alone_is_still_float64(read):
    values = read(f"007,{2**70}\n255,3\n")
    assert values.dtype == np.float64 and values.tolist() == [[7, 2**70], [255, 3]]


def test_cells_in_unused_columns_may_hold_anything(read):
    assert read('a,b\n1,\n2,"x, ""y"""\n', column="a").tolist() == [1, 2]


@pytest.mark.parametrize(("cell", "point", "comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)])
def test_three_digits_after_a_mark_need_the_decimal_setting(read, cell, point, comma):
    text = f"a;b\n{cell};5\n"
    with pytest.raises(InputError, match=f":2: column 'a': '{cell}' could be"):
        read(text)
    assert read(text, decimal=".").tolist() == [[point, 5]]
    assert read(text, decimal=",").tolist() == [[comma, 5]]


def test_other_numbers_settle_the_decimal_mark(read):
    assert read("1,234;5\n0,5;6\n").tolist() == [[1.234, 5], [0.5, 6]]
    assert read("1.234;5\n0.125;6\n").tolist() == [[1.234, 5], [0.125, 6]]
    assert read("1.234,5\n").tolist() == [[1.234, 5]]
    with pytest.raises(InputError, match="could be"):
        read("1.234\t0,5\n", column="0")


def test_thousands_marks_are_dropped_only_beyond_doubt_and_in_threes(either_parser, read):
    text = "a;b\n1.234.567,5;2\u00a0000\n"
    assert read(text).tolist() == [[1234567.5, 2000]]
    assert read('a,b\n"1,250.75",\uff11\uff12\uff0e5\n').tolist() == [[1250.75, 12.5]]
    with pytest.raises(InputError, match='set `decimal: ","`'):
        read(text + "1.500;1\n")
    assert read(text + "1.500;1\n", decimal=",").tolist() == [[1234567.5, 2000], [1500, 1]]
    with pytest.raises(InputError, match=r"'12\.34' is not a number"):
        read("a;b\n12.34;2\n", decimal=",")


def test_written_nan_and_infinity_are_kept_with_a_warning(read, caplog):
    values = read("a\n1\nNaN\n-inf\n", column="a")
    assert math.isnan(values[1]) and values[2] == -math.inf
    assert ":3: column 'a': nan is not a finite number" in caplog.text


def test_only_feeds_that_need_int64_get_it(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text(f"id,even,x\n{2**53 + 1},{2**60},0.5\n{-(2**63)},1e300,1\n2.0,3,4\n")
    data = read_feeds({name: Source(path, column=name) for name in ("id", "even", "x")})
    assert data["id"].dtype == np.int64 and data["id"].tolist() == [2**53 + 1, -(2**63), 2]
    assert data["even"].dtype == data["x"].dtype == np.float64


@pytest.mark.parametrize("other", ["0.5", str(2**63), f"{2**53}.5", "nan"])
def test_a_whole_number_is_never_rounded(read, other):
    with pytest.raises(InputError, match=f":1: column 0: float64 would round '{2**53 + 1}'"):
        read(f"{2**53 + 1},{other}\n")
