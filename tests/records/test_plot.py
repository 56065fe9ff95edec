import sys

import click
import numpy as np
import pytest

from tests.records.samples import write_columns
from trainops.errors import InputError
from trainops.records import plot_records
from trainops.records.panels import group_names, thin


@pytest.fixture(autouse=True)
def narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")


def drawing(tmp_path, columns, **options):
    path = write_columns(tmp_path / "out.h5", **{name: np.array(values) for name, values in columns.items()})
    return click.unstyle(plot_records(path, **options))


def test_thinning_keeps_ends_and_spikes():
    steps, values = np.arange(1, 100_001), np.sin(np.arange(100_000) / 7)
    values[[31_416, 77_777]] = 50, -50
    kept, kept_values = thin(steps, values, 100)
    assert len(kept) <= 202
    assert {1, 31_417, 77_778, 100_000} <= set(kept)
    assert (np.diff(kept) > 0).all()
    np.testing.assert_array_equal(kept_values, values[kept - 1])


def test_panels():
    names = ["w_0", "val_loss", "loss", "val_accuracy"]
    assert group_names(names) == [["loss", "val_loss"], ["val_accuracy"], ["w_0"]]


def test_a_spike_reaches_the_top_of_the_terminal_plot(tmp_path):
    values = np.zeros(10_000)
    values[5000] = 10
    key, _, top, *rest = drawing(tmp_path, {"loss": values}).splitlines()
    label, canvas = top.split("┤")
    assert (key, label.strip()) == ("⠒⠒ loss (last 0)", "10")
    assert [place for place, mark in enumerate(canvas[:-1]) if mark != " "] == [25]  # The middle of 51.
    assert max(map(len, rest)) == 60


def test_undrawable_values_are_named(tmp_path):
    text = drawing(tmp_path, {"loss": [1, 0, 10, np.inf, np.nan]}, log_scale=True)
    assert "loss (last nan)" in text
    assert "loss is NaN or infinite at 2 steps, from step 4" in text
    assert "loss is zero or negative at step 2" in text


@pytest.mark.parametrize("log_scale", [False, True])
@pytest.mark.parametrize(
    "values", [[0.0], [np.nan] * 2, [-1.7e308, 1.7e308, 1], [1e-320, 2e-320], [1, 1 + 2e-16], [1e-199, 1e200]]
)
def test_awkward_ranges(tmp_path, values, log_scale):
    assert "x " in drawing(tmp_path, {"x": values}, log_scale=log_scale)


def test_choosing_outputs(tmp_path, caplog):
    columns = {name: [1, 2] for name in ["loss", "val_loss", *(f"w_{index}" for index in range(12))]}
    assert drawing(tmp_path, columns).count("┌") == 12
    assert "showing 12 of 13 panels" in caplog.text
    assert drawing(tmp_path, columns, only=["loss"]).startswith("⠒⠒ loss (last 2)   • val_loss (last 2)\n")
    assert drawing(tmp_path, columns, only=["val_*"]).startswith("⠒⠒ val_loss (last 2)\n")
    with pytest.raises(InputError, match="did you mean 'loss'"):
        drawing(tmp_path, columns, only=["los"])


def test_names_cannot_steer_the_terminal(tmp_path):
    assert drawing(tmp_path, {"a\x1b]0;\nb": [1, 2]}).startswith(r"⠒⠒ a\x1b]0;\nb (last")


def test_pictures(tmp_path):
    columns = {"$a^$": np.array([2.0, 1.0]), "val_$a^$": np.array([np.nan, 3.0])}
    path = write_columns(tmp_path / "out.csv", **columns)
    assert plot_records(path, tmp_path / "curve.svg") is None
    picture = (tmp_path / "curve.svg").read_text()
    assert "<!-- val_" in picture
    assert "is NaN or infinite at step 1" in picture


def test_refusals(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="nothing to plot"):
        drawing(tmp_path, {"vector": [[1, 2]]})
    with pytest.raises(InputError, match=r"ends in \.png"):
        drawing(tmp_path, {"x": [1]}, save=tmp_path / "out.h5")
    monkeypatch.setitem(sys.modules, "plotext", None)
    with pytest.raises(InputError, match=r"pip install.*\[plot\]"):
        drawing(tmp_path, {"x": [1]})
