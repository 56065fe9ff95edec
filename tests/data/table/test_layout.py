import gzip

import pytest

from trainops.data import read_feeds
from trainops.errors import InputError
from trainops.spec.source import Source

CLEAN = "a,b,c\n1.5,2,-3\n4,5.25,6\n7,8,9\n"
BODY = CLEAN.partition("\n")[2]
NUMBERS = [[1.5, 2, -3], [4, 5.25, 6], [7, 8, 9]]

QUIET_FORMS = {
    "clean": CLEAN,
    "no header": BODY,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": "  a     b   c\n1.5     2  -3\n  4  5.25 \t6\n  7     8   9 \n",
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas, no header": BODY.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": BODY.replace(",", "\t").replace(".", ","),
    "decimal commas and spaces": BODY.replace(",", " ").replace(".", ","),
    "quoted decimal commas": 'a,b,c\n"1,5",2,-3\n4,"5,25",6\n7,8,9\n',
    "BOM": "\ufeff" + BODY,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "quotes and padding": '"a" , "b" , "c"\n"1.5" , "2" , "-3" \n4,5.25,6\n7,8,9\n',
    "padding": CLEAN.replace(",", " , "),
    "space after, no header": BODY.replace(",", ", "),
    "space before, no header": BODY.replace(",", " ,"),
    "comma and tab": BODY.replace(",", ",\t"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": "a,b,c\n" + BODY.replace("\n", ",,\n"),
    "bare separators at the foot": CLEAN + ",,\n,,\n",
    "Excel's sep line": "sep=:\n" + CLEAN.replace(",", ":"),
    "savetxt": "# a b c\n" + BODY.replace(",", " "),
    "savetxt with commas": "# " + CLEAN,
    "exponents and a typeset minus": "15e-1,+2,\N{MINUS SIGN}3\n4.,.525E1,6\n7,8,9\n",
    "a line break in a name": '"a\n(cm)",b,c\n' + BODY,
    "gzip": gzip.compress(CLEAN.encode()),
}
TITLED_FORMS = {
    "title": "Results for 2024\n\n" + CLEAN,
    "padded title": "Results,,\n,,\n" + CLEAN,
    "title with a comma": "Results, final\n" + CLEAN.replace(",", ";"),
    "export details": "Exported,2024-01-02\nRows,3\n\n" + CLEAN,
    "padded export details": "Exported,2024-01-02,\nRows,3,\n" + CLEAN,
    "group names": "size,,weight\n" + CLEAN,
    "comments": "# made by fit, seed 1, run 2\n" + CLEAN,
    "comments and spaces": "# run 1\n# a b c\n" + BODY.replace(",", " "),
    "title and no header": "Results\n" + BODY,
}


@pytest.mark.parametrize("form", QUIET_FORMS)
def test_forms_of_one_table_give_the_same_numbers(read, caplog, form):
    assert read(QUIET_FORMS[form]).tolist() == NUMBERS
    assert not caplog.text


@pytest.mark.parametrize("form", TITLED_FORMS)
def test_titles_are_left_out_with_a_warning(read, caplog, form):
    assert read(TITLED_FORMS[form]).tolist() == NUMBERS
    assert "the title above it is left out" in caplog.text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("7", [[7]]),
        ("1,2\n3,4\n", [[1, 2], [3, 4]]),
        ("0,1,2\n3,4,5\n", [[0, 1, 2], [3, 4, 5]]),
        ("0,1,2,3,4\n5,6,7,8,9\n", [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]),
        ("1,5;2,5\n3,5;4,5\n", [[1.5, 2.5], [3.5, 4.5]]),
        ("sepal length\n5.1\n4.9\n", [[5.1], [4.9]]),
        ("price\n1,5\n2\n3\n4\n", [[1.5], [2], [3], [4]]),
        ("x, in cm;y, in cm\n1,5;2\n", [[1.5, 2]]),
    ],
)
def test_small_tables(read, text, expected):
    assert read(text).tolist() == expected


@pytest.mark.parametrize(
    ("text", "message", "settings", "expected"),
    [
        ("id,2019,2020\n1,2,3\n4,5,6\n", ":1: cannot tell", {"header": True}, [[1, 2, 3], [4, 5, 6]]),
        ("0,1,2\n.5,.25,.75\n", ":1: cannot tell", {"header": True}, [[0.5, 0.25, 0.75]]),
        ("0,1\n.5,.25\n", ":1: cannot tell", {"header": False}, [[0, 1], [0.5, 0.25]]),
        ("2019,2020\n1,2\n", ":1: cannot tell", {"header": True}, [[1, 2]]),
        ("price\n1,5\n2,5\n", ':1: .*\n.*`decimal: ","`', {"decimal": ","}, [[1.5], [2.5]]),
        ("2 3\n1,2,3\n4,5,6\n", ":1: .*\n.*`skip`", {"skip": 1}, [[1, 2, 3], [4, 5, 6]]),
        ("a,b\ncm,kg\n1,2\n3,4\n", ":2: a second row .*\n.*`skip`", {"skip": 1}, [[1, 2], [3, 4]]),
        ('"5 inch\na,b\n1,2\n', ":1: a quoted cell", {"skip": 1}, [[1, 2]]),
        ("1:2\n3:4\n", "'1:2' is not a number", {"separator": ":"}, [[1, 2], [3, 4]]),
    ],
)
def test_what_is_ambiguous_is_refused_until_a_setting_settles_it(read, text, message, settings, expected):
    with pytest.raises(InputError, match=message):
        read(text)
    assert read(text, **settings).tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("a,b\n", ":1: the table has a header and no rows"),
        ("a,b,c\n1,2,3\n\n4,5\n", ":4: this row has 2 cells where the table, cut at ',', has 3"),
        ("a,b,c\n1,2,3\n4,5,6,7\n8,9,0\n", ":3: this row has 4 cells"),
        ("1,2\n3,4,5\n6,7,8\n", ":1: this row has 2 cells"),
        ("1,2\n" * 500 + "3\n", ":501: this row has 1 cell "),
        ('a,b\n1,"x\ny"\n2,z,3\n4,w\n', ":4: this row has 3 cells"),
        ('a,b\n1,2\n3,"4\n5,6\n', ":3: a quoted cell is not closed"),
        ("a,b\n1,2\n3,4\na,b\n5,6\n7,8\n", ":4: this row repeats the header"),
        ("n,b\n1,2.5\n3,4\nTotal,6.5\n", ":4: the last row, 'Total', sums up"),
        ("a;b\n1;2,5\n3;4,5\n2;Mean:\n", ":4: the last row, 'Mean:', sums up"),
        (b"a,b\n1,\xe9\n", ":2: not UTF-8"),
        (b"a,b\n1,2\n\0\0\0", ":3: a NUL byte"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged or cut short"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_broken_table_is_refused_even_where_the_chosen_column_is_sound(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, column="0", buckets=5, header=True if text == "a,b\n" else None)


@pytest.mark.parametrize("first", ["NA,x", "?,x", "$5,x", "12kg,x", ",x", "about 5,y"])
def test_a_spoilt_first_row_is_not_dropped_as_a_header(read, first):
    with pytest.raises(InputError, match=r"t\.csv:1: "):
        read(f"{first}\n1,y\n2,z\n", column="0")


def test_a_header_of_text_over_text_is_told_by_name_vocabulary_or_repetition(read):
    words = ("cat", "dog")
    assert read("pet\ndog\ncat\n", column="pet", vocabulary=words).tolist() == [1, 0]
    assert read("dog\ncat\n", column="0", vocabulary=words).tolist() == [1, 0]
    assert len(read("New York\nOslo\nNew York\n", buckets=9)) == 3
    with pytest.raises(InputError, match="cannot tell"):
        read("dgo\ndog\ncat\n", column="0", vocabulary=words)


def test_commas_that_could_be_separators_or_decimal_marks(read):
    text = "1,5 Oslo\n2,5 Rome\n"
    with pytest.raises(InputError, match=":1: the commas could be separators or decimal marks"):
        read(text, column="0")
    assert read(text, column="0", separator="space").tolist() == [1.5, 2.5]
    assert read(text, column="0", separator=",").tolist() == [1, 2]


@pytest.mark.parametrize(
    ("settings", "expected", "warns"),
    [
        ({}, [[1, 5], [-2, 25]], True),
        ({"column": "0"}, [1, -2], True),
        ({"column": "1"}, [5, 25], False),
        ({"separator": ","}, [[1, 5], [-2, 25]], False),
        ({"decimal": ","}, [[1.5], [-2.25]], False),
    ],
)
def test_one_column_of_decimal_commas_is_never_cut_silently(read, caplog, settings, expected, warns):
    assert read("1,5\n-2,25\n", **settings).tolist() == expected
    assert (":1: '1,5' is read as two whole numbers" in caplog.text) == warns


def test_separators_within_text_do_not_mislead(read):
    assert read("1,a;b,2\n3,c;d,4\n", columns=("0", "2")).tolist() == [[1, 2], [3, 4]]
    assert read("1,room 12\n2,room 14\n", column="0").tolist() == [1, 2]
    assert read("1\troom 12\t5\n2\troom 14\t6\n", column="2").tolist() == [5, 6]
    assert read('1 "a b" 2\n3 "c,d" 4\n', column="2").tolist() == [2, 4]


@pytest.mark.parametrize(
    ("text", "rows", "warning"),
    [
        ("a,b\n1,2\n,\n3,4\n", 2, ":3: a row with no values is left out"),
        ("a\n1\n\n3\n", 2, ":3: a row with no values is left out"),
        ("1,20\n2,30\n4,50\n7,100\n", 4, ":4: the last row is the sum of the others"),
        ("1,apple\n2,pear\n9,total\n", 3, ":3: the last row, 'total', is read as data"),
    ],
)
def test_doubtful_rows_earn_a_warning(read, caplog, text, rows, warning):
    assert len(read(text, column="0")) == rows
    assert warning in caplog.text


@pytest.mark.parametrize("settings", [{"separator": "ab"}, {"decimal": ";"}, {"skip": -1}, {"skip": 9}])
def test_bad_layout_settings(read, settings):
    with pytest.raises(InputError, match=f"`{next(iter(settings))}` must be"):
        read(CLEAN, **settings)


def test_one_feeds_layout_serves_the_others_so_their_rows_stay_in_step(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("10,20\n1,2\n3,4\n")
    data = read_feeds({"x": Source(path, column="0", header=True), "y": Source(path, column="1")})
    assert (data["x"].tolist(), data["y"].tolist()) == ([1, 3], [2, 4])


def test_names_above_true_and_false_are_a_header(read):
    assert read("a,b\nTrue,FALSE\nfalse,true\n").tolist() == [[1, 0], [0, 1]]


def test_a_separator_may_have_letters_between_its_marks(read, either_parser):
    assert read(CLEAN.replace(",", "<SEP>"), separator="<SEP>").tolist() == NUMBERS


@pytest.mark.parametrize("written", ["latin-1", "utf-8"])
def test_utf8_under_another_encoding_earns_a_warning(read, caplog, written):
    read("a,b\n1,José\n".encode(written), column="a", encoding="latin-1")
    assert ("looks like UTF-8" in caplog.text) == (written == "utf-8")
