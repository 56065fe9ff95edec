import importlib.metadata
import re
import shlex
import subprocess
import sys
from pathlib import Path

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


def test_a_plain_run_loads_no_package_that_it_can_do_without(tmp_path):
    """Start-up is mostly imports, and one stray package can double it."""
    spec = Path(__file__).parents[2] / "configs" / "digits_mlp.yaml"
    script = (
        "import sys; before = set(sys.modules); from trainops_cli.main import main\n"
        f"main(['run-n', {str(spec)!r}, '--save', 'a.h5', '--out', 'out.jsonl'], standalone_mode=False)\n"
        "from importlib.metadata import packages_distributions as installed\n"
        "print(*{name.partition('.')[0] for name in sys.modules.keys() - before} & installed().keys())"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True, text=True
    )
    loaded = set(done.stdout.split()) - {"trainops", "trainops_cli"}
    assert {"numpy"} < loaded <= {"click", "h5py", "llvmlite", "numpy", "orjson", "psutil", "xxhash", "yaml"}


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
