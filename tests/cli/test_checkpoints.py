import json
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from click.testing import CliRunner

from tests.checkpoint.support import damage, listed, saved
from trainops.errors import InputError
from trainops_cli.checkpoints import average, convert, diff, inspect


def run(command, arguments):
    return CliRunner().invoke(command, arguments)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved("a.h5", {"w": [1.0, 2.0, np.nan], "w/m": [0.5], "n": 4}, 4, notes={"spec": "seed: 1"})
    saved("b.h5", {"w": [1.0, 2.5, np.nan], "w/m": [1.5], "n": 6}, 6)


def test_inspect_prints_a_table_in_which_keys_stay_text():
    with h5py.File("a.h5", "r+") as file:
        file["\x1b[2J\nlabels"] = ["cat"]
    assert run(inspect, "a.h5").stdout.splitlines() == [
        "a.h5: trainops format 1, step 4, 3 tensors, 5 values",
        "",
        "key  shape  dtype    min  mean  max  non-finite  checksum",
        "n    []     int64      4     4    4           0  ok",
        "w    [3]    float64    1   1.5    2           1  ok",
        "w/m  [1]    float64  0.5   0.5  0.5           0  ok",
        "",
        "not numeric tensors:",
        r"\x1b[2J\nlabels  text",
    ]


def test_inspect_as_json():
    found = json.loads(run(inspect, "a.h5 --json").stdout)
    assert (found["path"], found["step"], found["notes"]) == ("a.h5", 4, {"spec": "seed: 1"})
    statistics = {"min": 1, "mean": 1.5, "max": 2, "non_finite": 1}
    assert (
        found["tensors"][1] == {"key": "w", "shape": [3], "dtype": "float64", "checksum": "ok"} | statistics
    )


def test_inspect_shows_a_damaged_file_and_then_fails():
    damage(Path("a.h5"), [1.0, 2.0])
    result = run(inspect, "a.h5")
    assert result.stdout.splitlines()[4].split() == ["w", "[3]", "float64", "-", "-", "-", "-", "damaged"]
    assert isinstance(result.exception, InputError)


def test_diff_says_why():
    saved("c.h5", {"w": [1.0, 2.5, 3.0], "w/m": np.zeros((1, 1), np.float32)})
    result = run(diff, "a.h5 c.h5")
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        "n    missing from c.h5",
        "w    NaN against a number in 1 place; largest difference 0.5 at [1] (1 of 3 values)",
        "w/m  shape [1] against [1, 1]; dtype float64 against float32",
        "different: 3 of 3 tensors",
    ]


@pytest.mark.parametrize(
    ("arguments", "status", "verdict"),
    [
        ("a.h5 a.h5", 0, "same: 3 tensors"),
        ("a.h5 b.h5 --atol 2", 0, "same within the tolerance: 3 tensors"),
        ("a.h5 b.h5 --rtol 0.5", 1, "different: 1 of 3 tensors"),
    ],
)
def test_diff_exits_with_its_verdict(arguments, status, verdict):
    result = run(diff, arguments)
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (status, verdict)


def test_convert_and_its_dry_run():
    arguments = "a.h5 c.npz --rename w=v --only w* --dtype float32"
    assert run(convert, f"{arguments} --dry-run").stdout.splitlines() == [
        "w    -> v    float64[3] -> float32",
        "w/m  -> v/m  float64[1] -> float32",
        "would write 2 tensors to c.npz, leaving out 1",
    ]
    assert not os.path.exists("c.npz")
    assert run(convert, arguments).exit_code == 0
    assert list(listed("c.npz")) == ["v", "v/m"]


@pytest.mark.parametrize("renames", ["--rename w", "--rename =w", "--rename w=a --rename w=b"])
def test_a_malformed_rename_is_a_usage_error(renames):
    assert run(convert, f"a.h5 c.h5 {renames}").exit_code == 2


def test_average():
    assert run(average, "a.h5 b.h5 --save mean.h5").stdout.splitlines() == [
        "wrote mean.h5: 2 tensors averaged over 2 checkpoints",
        "from b.h5: step 6 and 1 other tensor",
    ]
    assert listed("mean.h5")["w/m"] == [1]


@pytest.mark.parametrize("command", [inspect, diff, convert, average])
def test_the_help_has_an_example(command):
    assert f"  trainops {command.name} " in run(command, "--help").stdout
