import pytest

from trainops.errors import InputError
from trainops.toolbox.renaming import renamed_keys

SUM = "_trainops/accumulators/{}/sum"
KEYS = [
    *("w", "w/Adam", "w2", "m", "dense/kernel", "dense/bias", "block/w/scale", "block/gain"),
    *("train/_count", "train/w/m", "train/m/m", "train/dense/kernel/m", "uncounted/w2/accum"),
    *(SUM.format("train/w"), SUM.format("acc")),
]


@pytest.mark.parametrize(
    ("renames", "expected"),
    [
        (
            {"w": "a/b"},
            {"w": "a/b", "w/Adam": "a/b/Adam", "train/w/m": "train/a/b/m"}
            | {SUM.format("train/w"): SUM.format("train/a/b")},
        ),
        (
            {"dense": "head", "dense/bias": "b"},
            {"dense/kernel": "head/kernel", "dense/bias": "b", "train/dense/kernel/m": "train/head/kernel/m"},
        ),
        (
            {"m": "w2", "w2": "m"},
            {"m": "w2", "w2": "m", "train/m/m": "train/w2/m", "uncounted/w2/accum": "uncounted/m/accum"},
        ),
        (
            {"train": "fit", "train/m/m": "moment"},
            {"train/_count": "fit/_count", "train/w/m": "fit/w/m", "train/m/m": "moment"}
            | {"train/dense/kernel/m": "fit/dense/kernel/m", SUM.format("train/w"): SUM.format("fit/w")},
        ),
        (
            {"dense": ""},
            {"dense/kernel": "kernel", "dense/bias": "bias", "train/dense/kernel/m": "train/kernel/m"},
        ),
    ],
    ids=["slots follow", "the most specific wins", "a swap", "an optimizer", "a prefix goes"],
)
def test_what_moves(renames, expected):
    assert {old: new for old, new in renamed_keys(KEYS, renames).items() if new != old} == expected


def test_a_rename_that_touches_nothing_is_an_error():
    with pytest.raises(InputError, match=r"'dense/kern'.*did you mean 'dense/kernel'"):
        renamed_keys(KEYS, {"dense/kern": "k"})
