import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from trainops_cli.main import main


@pytest.mark.parametrize("prefix", ["model", "model.meta", "model.index", "."])
def test_the_command_that_it_prints_runs_a_step(recording, monkeypatch, prefix):
    graph = recording("conditions_ref")
    monkeypatch.chdir(graph.folder)
    (graph.folder / "checkpoint").write_text('model_checkpoint_path: "model"\n')
    np.save("x.npy", graph.arrays("batched")["x"][:6])
    options = "--target GradientDescent --fetch loss --spec a.yaml --save a.h5"
    result = CliRunner().invoke(main, ["import-tf", prefix, *options.split()])
    command = "trainops run-n a.yaml --restore a.h5 --feed x=@FILE"
    assert (result.exit_code, result.stdout.splitlines()[-1].strip()) == (0, command)
    assert f"#   {command}\n" in (graph.folder / "a.yaml").read_text()
    result = CliRunner().invoke(
        main, [*shlex.split(command.replace("FILE", "x.npy"))[1:], "--engine", "numpy"]
    )
    assert json.loads(result.stdout) == {"step": 1, "loss": pytest.approx(graph.arrays("fetch")["0"][0])}


def test_without_a_target(recording):
    result = CliRunner().invoke(main, ["import-tf", str(recording("conditions_ref").prefix)])
    assert result.exit_code == 2
    assert "Likely targets:\n  GradientDescent (AssignAdd)\n" in result.stderr


def test_the_core_does_not_load_the_importer():
    program = "import sys, trainops; trainops.train; print([x for x in sys.modules if 'interop' in x])"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_a_spec_replaces_an_imported_one_and_destroys_nothing_else(recording, monkeypatch):
    graph = recording("conditions_ref")
    monkeypatch.chdir(graph.folder)
    for name in ("mine.yaml", "data.csv"):
        Path(name).write_text("mine")
    command = "import-tf model --target GradientDescent --save a.h5 --spec"
    names = ("data.csv", "mine.yaml", "mine.yaml")
    assert [CliRunner().invoke(main, f"{command} {name}").exit_code for name in names] == [2, 0, 0]
    assert Path("data.csv").read_text() == Path("mine.1.yaml").read_text() == "mine"
    assert not Path("mine.2.yaml").exists()
