import importlib.metadata
import re
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner

import trainops
from trainops_cli.main import main


def test_version():
    expected = f"trainops {importlib.metadata.version('trainops')}\n"
    assert CliRunner().invoke(main, ["--version"]).stdout == expected


@pytest.mark.parametrize("name", main.commands)
def test_help_has_examples_that_parse(name):
    text = CliRunner().invoke(main, [name, "--help"]).stdout
    examples = re.findall(rf"^ +trainops {name}\b([^>\n]*)", re.sub(r"\\\n", "", text), re.MULTILINE)
    assert examples
    for arguments in examples:
        main.commands[name].make_context(name, shlex.split(arguments))


def test_help_loads_no_numpy():
    script = (
        "import sys; from trainops_cli.main import main\n"
        "for name in ['', *main.commands]: main([*name.split(), '--help'], standalone_mode=False)\n"
        "sys.exit('numpy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("run", ["run-n"]),
        ("run-n --che", ["--checkpoint-dir"]),
        ("run-n --engine nu", ["numpy"]),
        ("ops Gel", ["Gelu"]),
        ("ops AdaM", ["AdaMax"]),
        ("example digits_", ["digits_conv", "digits_mlp"]),
    ],
)
def test_completion(typed, offered):
    request = {"_TRAINOPS_COMPLETE": "bash_complete", "COMP_WORDS": f"trainops {typed}"}
    request["COMP_CWORD"] = str(len(typed.split()))
    result = CliRunner().invoke(main, prog_name="trainops", env=request)
    assert result.stdout.split() == [f"plain,{word}" for word in offered]


def test_an_error_is_plain_text_on_stderr(tmp_path):
    (tmp_path / "s.yaml").write_text('"\\e[2J": 1')
    result = CliRunner().invoke(main, ["check", str(tmp_path / "s.yaml")])
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith(f"error: {tmp_path}/s.yaml:1: a spec has no key '\\x1b[2J'")


def test_all_that_is_public_can_be_imported():
    assert all(getattr(trainops, name) for name in trainops.__all__)
