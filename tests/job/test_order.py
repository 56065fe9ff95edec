"""Which rows each step gets, and when a restored run keeps its place in them."""

import numpy as np
import pytest
import xxhash

from tests.job.support import records, run_n, write_spec

SPEC = """
feeds: {row: {file: rows.npy}}
batch: {feeds: [row], size: 4}
outputs: [row]
"""


@pytest.fixture(autouse=True)
def rows(folder):
    np.save("rows.npy", np.arange(10))
    write_spec("rows.yaml", SPEC)


def batches(flags):
    return [record["row"] for record in records(run_n(f"rows.yaml {flags}").stdout)]


def test_file_order_with_a_short_last_batch():
    assert batches("-n 4") == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9], [0, 1, 2, 3]]


def test_drop_remainder():
    assert batches("--epochs 2 --set batch.drop_remainder=true") == [[0, 1, 2, 3], [4, 5, 6, 7]] * 2


def test_a_batch_larger_than_the_data():
    assert batches("-n 2 --set batch.size=99") == [list(range(10))] * 2
    refused = run_n("rows.yaml --set batch.size=99 --set batch.drop_remainder=true", status=2)
    assert "10 rows make no batch of 99" in refused.stderr


def test_each_epoch_visits_each_row_once_in_an_unbiased_order_of_its_own():
    count = 1000
    epochs = np.concatenate(batches(f"--epochs {count} --set batch.shuffle=true")).reshape(count, 10)
    assert (np.sort(epochs) == np.arange(10)).all()
    assert len(np.unique(epochs, axis=0)) > 0.99 * count
    visits = (epochs[:, :, None] == np.arange(10)).sum(0)
    assert 50 < ((visits - count / 10) ** 2 / (count / 10)).sum() < 140  # Chi-squared, with mean 90.


def test_the_seed_picks_the_shuffle():
    first, again, other = (batches(f"-n 3 --set batch.shuffle=true --set seed={seed}") for seed in (1, 1, 2))
    assert first == again != other


def test_the_shuffle_is_the_documented_one():
    """A saved position means nothing unless every version shuffles alike."""

    def place(row):
        x = (xxhash.xxh3_64_intdigest(b"(7, 'shuffle', 1)") + row * 0x9E3779B97F4A7C15) % 2**64
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        return (x ^ x >> 27) * 0x94D049BB133111EB % 2**64 >> 4, row

    second_epoch = batches("-n 2 --set batch.size=10 --set batch.shuffle=true --set seed=7")[1]
    assert second_epoch == sorted(range(10), key=place)


def test_a_restored_run_goes_on_even_if_the_file_has_moved():
    batches("-n 1 --save a.h5")
    np.save("moved.npy", np.arange(10))
    assert batches("-n 2 --restore a.h5 --feed row=@moved.npy") == [[4, 5, 6, 7], [8, 9]]


@pytest.mark.parametrize(
    ("flags", "changed", "first"),
    [
        ("--feed row=@reversed.npy", "the data", [9, 8, 7, 6]),
        ("--feed row=@longer.npy", "the data", [0, 1, 2, 3]),
        ("--set batch.size=3", "'batch'", [0, 1, 2]),
        ("--set seed=1", "'seed'", [0, 1, 2, 3]),
    ],
)
def test_after_a_change_batches_start_at_the_first_row_once(flags, changed, first):
    np.save("reversed.npy", np.arange(10)[::-1])
    np.save("longer.npy", np.arange(11))
    batches("-n 1 --save a.h5")
    result = run_n(f"rows.yaml --restore a.h5 --save b.h5 {flags}")
    assert records(result.stdout) == [{"step": 2, "row": first}]
    assert f"{changed} changed since the checkpoint was saved, so batches start at the first" in result.stderr
    assert batches(f"--restore b.h5 {flags}") == batches(f"-n 2 {flags}")[1:]


def test_epochs_count_even_if_nothing_reads_the_batch():
    assert records(run_n("rows.yaml --epochs 2 --fetch 1 --every 99").stdout) == [{"step": 6, "1": 1}]


def test_a_spec_that_cannot_take_the_short_batch_is_told_the_two_remedies():
    result = run_n("rows.yaml --fetch Reshape(row,[2,2])", status=2)
    assert "last batch, of 2 rows" in result.stderr
    assert "drop_remainder" in result.stderr
