import doctest
import json
import math
import re
import shlex

import click
import numpy as np
import pytest
from click.testing import CliRunner

import trainops
from tests.docs.pages import DOCS, ROOT, blocks, follow
from trainops.spec import limits
from trainops.spec.batching import BATCH_KEYS, VALIDATE_KEYS
from trainops.spec.model import TOP_KEYS
from trainops.spec.variables import KEYS
from trainops_cli.main import main


@pytest.mark.parametrize("name", ["tutorial", "commands", "spec"])
def test_commands_print_what_the_page_shows(name, tmp_path):
    assert follow(DOCS / f"{name}.md", tmp_path) >= 5


def test_the_readmes_model_stops_early_and_tells_the_digits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    (tmp_path / "net.yaml").write_text(blocks(ROOT / "README.md", "yaml")[0])
    lines = blocks(ROOT / "README.md", "sh")[0].splitlines()
    train, infer = (CliRunner().invoke(main, shlex.split(line, comments=True)[1:]) for line in lines)
    assert "stopped early" in train.stderr and infer.exit_code == 0
    digits = np.genfromtxt("configs/digits_test.csv", delimiter=",", names=True)["digit"]
    assert np.mean(np.loadtxt("guesses.csv", skiprows=1) == digits) > 0.94


def test_the_readmes_first_run_reaches_97_percent(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    (arguments,) = re.findall(r"\.venv/bin/trainops (.*)", (ROOT / "README.md").read_text())
    done = CliRunner().invoke(main, shlex.split(arguments))
    assert json.loads(done.stdout.splitlines()[-1])["val_accuracy"] >= 0.97


def test_the_python_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "\n".join(blocks(DOCS / "python.md", "pycon"))
    failed, tried = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, "", None, 0))
    assert tried > 10 and not failed


def test_the_python_page_names_all_that_is_public():
    words = set(re.findall(r"\w+", (DOCS / "python.md").read_text()))
    assert set(trainops.__all__) - words <= {"Spec"}


def test_schedules_have_their_textbook_values(tmp_path):
    (text,) = (block for block in blocks(DOCS / "spec.md", "yaml") if "warm_cosine" in block)
    (tmp_path / "s.yaml").write_text(text)
    with trainops.Run(trainops.load_spec(tmp_path / "s.yaml"), engine="numpy") as run:
        at = {record["step"]: record for record in run.step(1200, every=50)}
    assert [at[step]["warm_up"] for step in (50, 100, 150)] == [0.005, 0.01, 0.01]
    assert [at[step]["staircase"] for step in (250, 300, 600)] == [0.01, 0.005, 0.0025]
    cosine = [at[step]["cosine"] for step in (250, 500, 1200)]
    assert cosine == pytest.approx([0.005 * (1 + math.sqrt(0.5)), 0.005, 0])
    assert [at[step]["warm_cosine"] for step in (50, 100, 550)] == pytest.approx([0.005, 0.01, 0.005])


def test_every_command_and_option_is_documented():
    page, manual = (DOCS / "commands.md").read_text(), "".join(x.read_text() for x in DOCS.glob("*.md"))
    for name, command in main.commands.items():
        assert f"[`{name}" in page
        for option in command.params:
            assert not isinstance(option, click.Option) or option.opts[0] in manual, (name, option.opts)


def test_every_key_and_limit_is_documented():
    page = (DOCS / "spec.md").read_text()
    assert [key for key in (*TOP_KEYS, *KEYS, *BATCH_KEYS, *VALIDATE_KEYS) if f"`{key}`" not in page] == []
    for limit in (limits.MAX_VALUES, limits.MAX_NAMES, limits.MAX_DEPTH, limits.MAX_EXPRESSION):
        assert f"| {limit:,} |" in page
    assert f"| {limits.MAX_BYTES >> 20} MiB |" in page
    assert f"each {limits.TEXT_PER_VALUE} characters" in page
