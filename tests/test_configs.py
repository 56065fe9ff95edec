"""Each example runs from a copy, and learns."""

import runpy
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import trainops
from tests.reference import tiny_gpt2
from trainops.checkpoint import open_checkpoint

CONFIGS = Path(__file__).parents[1] / "configs"


@pytest.fixture
def run(tmp_path):
    def run(name, n, every=None):
        with trainops.Run(trainops.load_spec(trainops.copy_example(name, tmp_path)[0])) as job:
            return job.step(n, every=every or n)

    return run


def test_every_example_is_described_and_tested():
    readme, tests = (CONFIGS / "README.md").read_text(), Path(__file__).read_text()
    for name in trainops.list_examples():
        assert f"[{name}]({name}.yaml)" in readme and f'"{name}"' in tests


def test_the_script_makes_the_synthetic_data():
    for name, lines in runpy.run_path(str(CONFIGS / "synthesize.py"))["files"]().items():
        assert (CONFIGS / name).read_text().splitlines() == lines


@pytest.mark.parametrize(
    ("name", "steps"), [("digits", 900), ("digits_mlp", 900), ("digits_conv", 450), ("resnet20", 92)]
)
def test_digits_reach_95_percent_on_held_out_rows(run, name, steps):
    assert run(name, steps)[-1]["val_accuracy"] >= 0.95


def test_ftrl_beats_the_majority_with_few_weights(run):
    labels = Counter(line.rpartition(",")[2] for line in (CONFIGS / "clicks_test.csv").read_text().split())
    last = run("clicks_ftrl", 200)[-1]
    assert last["val_accuracy"] > max(labels.values()) / 500 + 0.2
    assert 50 < last["val_nonzero"] < 40 + 25 + 4 + 24 + 60  # Fewer than the values that occur.


def test_factorisation_finds_what_biases_cannot(run):
    user, item, rating = np.loadtxt(CONFIGS / "ratings_test.csv", int, delimiter=",", skiprows=1).T
    biases = np.hstack([np.eye(100)[user], np.eye(80)[item]])
    residual = biases @ np.linalg.lstsq(biases, rating)[0] - rating
    assert run("ratings_mf", 640)[-1]["val_rmse"] < 0.7 * residual.std()


def test_a_mixed_table_with_holes_predicts_better_than_its_best_column(run):
    area, price = np.genfromtxt(CONFIGS / "houses.csv", delimiter=",", skip_header=1, usecols=(1, 5)).T
    area, price = area[area > 0], price[area > 0]
    residual = np.polyval(np.polyfit(area, price, 1), area) - price
    assert run("houses_mixed", 90)[-1]["val_rmse"] < residual.std() / 2


def test_a_factorisation_machine_finds_what_a_linear_model_cannot(run):
    rows = np.loadtxt((CONFIGS / "outfits.svm").read_text().replace(":1", "").splitlines(), int)
    worn, signs = np.eye(36)[rows[:, 1:]].sum(1), 2 * rows[:, 0] - 1
    linear = np.mean(np.sign(worn @ np.linalg.lstsq(worn, signs)[0]) == signs)
    assert run("outfits_fm", 500)[-1]["val_accuracy"] > max(0.95, linear + 0.2)


def test_a_bag_of_words_tells_praise_from_blame(run):
    # Most of a review's three remarks agree with its verdict 97% of the time.
    assert run("reviews_words", 100)[-1]["val_accuracy"] > 0.93


@pytest.mark.parametrize("name", ["char_transformer", "char_lstm"])
def test_a_language_model_looks_back_but_not_ahead(run, name):
    text = (CONFIGS / "stories.txt").read_bytes()
    singles, pairs = Counter(text), Counter(pairwise(text))
    bigram_entropy = -sum(n * np.log(n / singles[first]) for (first, _), n in pairs.items()) / len(text)
    # Each story draws a plot, two names, a colour and a thing, which no honest model can foresee.
    least = 700 * np.log(4 * 8 * 7 * 5 * 8) / len(text)
    assert least < run(name, 200)[-1]["val_loss"] < bigram_entropy / 2


def test_gpt2_gives_pytorchs_losses_and_saves_only_its_adapters(tmp_path):
    path, _ = trainops.copy_example("gpt2", tmp_path)
    spec, theirs = trainops.load_spec(path, feeds=tiny_gpt2.FEEDS), tiny_gpt2.WEIGHTS
    with trainops.Run(spec, restore=theirs, init_missing=True, engine="numpy") as job:
        losses = [record["loss"] for record in job.step(20)]
        job.save(adapters := tmp_path / "lora.h5", save_only="*/lora/?")
    assert losses[0] == pytest.approx(tiny_gpt2.recorded_loss(), abs=1e-5)
    with open_checkpoint(adapters) as saved:
        assert set(saved.entries) == {f"transformer.h.{i}.attn.c_attn/lora/{x}" for i in "01" for x in "ab"}
    assert (
        trainops.evaluate(spec, restore=[theirs, adapters], engine="numpy").values["loss"] < losses[0] - 0.1
    )


def test_sparse_proximal(run):
    # Each visit subtracts half the gradient, then shrinks towards 0 by 0.125.
    assert run("sparse_proximal", 1)[0]["table"].tolist() == [[0.375, -0.375], [0.5, 0.5], [1.25, 0], [-3, 3]]


def test_stale_gradient(run):
    records = run("stale_gradient", 2, every=1)
    assert [(each["held"], each["w"].tolist()) for each in records] == [(2, [8, 7]), (2, [6, 4])]
