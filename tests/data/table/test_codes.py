import numpy as np
import pytest
from xxhash import xxh3_64_intdigest

import trainops
from tests.data.table.support import by_arrow, spec_of
from trainops.errors import InputError

BUCKETS = 1_000_003
TRIPS = "From City,to,km\nOslo,Oslo,1\nRome,Oslo,2\n"


def bucket(data):
    return xxh3_64_intdigest(data) % BUCKETS


def test_vocabulary_codes_are_places_in_the_list(read):
    text = "n,w\n1, no \n2,010\n3,Zu\u0308rich\n4,\n"
    codes = read(text, column="w", vocabulary=("010", "Zürich", "no", ""))
    assert codes.tolist() == [2, 0, 1, 3]


def test_codes_stay_with_their_rows_across_blocks(read):
    codes = np.random.default_rng(0).integers(3, size=(700, 100))
    text = "\n".join(map(",".join, np.array(["a", "b", "c"])[codes]))
    assert np.array_equal(read(text, vocabulary=("a", "b", "c")), codes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vocabulary": ("Oslo", "rome")}, ":3: column 'From City': 'Rome' is not in .*did you mean 'rome'"),
        ({"vocabulary": ("Oslo", "Oslo")}, "lists 'Oslo' twice"),
        ({"buckets": 0}, "`buckets` must be"),
        ({}, "text needs `vocabulary` or `buckets`"),
    ],
)
def test_bad_text(read, settings, message):
    with pytest.raises(InputError, match=message):
        read(TRIPS, column="0", **settings)


def test_one_column_hashes_its_text_alone(read):
    assert read(TRIPS, column="0", buckets=BUCKETS).tolist() == [bucket(b"Oslo"), bucket(b"Rome")]


def test_named_columns_hash_their_names_wherever_they_stand(read):
    to_oslo = bucket(b"to\0Oslo")
    expected = [[bucket(b"from_city\0Oslo"), to_oslo], [bucket(b"from_city\0Rome"), to_oslo]]
    moved = "km;TO;note;from_city\n1;Oslo;a;Oslo\n2;Oslo;b;Rome\n"
    assert read(TRIPS, columns=("From City", "to"), buckets=BUCKETS).tolist() == expected
    assert read(moved, columns=("From City", "to"), buckets=BUCKETS).tolist() == expected
    assert read(TRIPS, exclude=("km",), buckets=BUCKETS).tolist() == expected


@pytest.mark.parametrize("text", [TRIPS, TRIPS.partition("\n")[2]])
@pytest.mark.parametrize("settings", [{"columns": ("0", "-2")}, {"exclude": ("2",)}])
def test_numbered_columns_hash_their_positions_with_or_without_a_header(read, text, settings):
    assert read(text, buckets=BUCKETS, **settings)[0].tolist() == [bucket(b"0\0Oslo"), bucket(b"1\0Oslo")]


@pytest.mark.parametrize(
    ("cell", "warning"),
    [
        ("oslo", "'oslo' is hashed apart from 'Oslo'"),
        ("Oslo.", "'Oslo.' is hashed apart"),
        ("", "empty cells"),
    ],
)
def test_likely_slips_earn_a_warning(read, caplog, cell, warning):
    codes = read(f"n,w\n1,Oslo\n2,{cell}\n", column="w", buckets=BUCKETS)
    assert codes.tolist() == [bucket(b"Oslo"), bucket(cell.encode())]
    assert f":3: column 'w': {warning}" in caplog.text


@pytest.mark.parametrize("buckets", [1 << 20, 1_000_003, 2**63 - 1])
def test_whole_columns_hash_as_single_texts_of_any_length_do(read, monkeypatch, buckets):
    by_arrow(monkeypatch.setattr, 4000)
    texts = [("0123456789abcdef g" * 9)[:length].strip() for length in range(150)] + ["é", "x\ty", "z"]
    content = "n,Long Name\n" + "".join(f"1,{' ' * (i % 3)}{x}{' ' * (i % 2)}\n" for i, x in enumerate(texts))
    for prefix, settings in (("", {"column": "Long Name"}), ("long_name\0", {"columns": ("Long Name",)})):
        expected = [xxh3_64_intdigest((prefix + text).encode()) % buckets for text in texts]
        assert read(content, buckets=buckets, **settings).reshape(-1).tolist() == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vocabulary": "Learn", "unknown": True}, "learn, or a list"),
        ({"vocabulary": "learn", "split": "word"}, "did you mean 'words'"),
        ({"vocabulary": "learn", "split": "comma"}, "a separator such as"),
    ],
)
def test_a_mistyped_keyword_is_not_taken_for_a_text(settings, message):
    with pytest.raises(InputError, match=message):
        trainops.load_spec(spec_of({"x": settings}))
