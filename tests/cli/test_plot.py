from click.testing import CliRunner

from tests.records.samples import write
from trainops_cli.plot import plot


def test_in_the_terminal(tmp_path):
    write(tmp_path / "run.jsonl", range(1, 13))
    result = CliRunner().invoke(plot, [str(tmp_path / "run.jsonl")])
    assert result.exit_code == 0
    assert result.stdout.startswith("⠒⠒ loss (last 3)   • val_loss (last 6)\n")
    assert "\x1b" not in result.stdout


def test_as_a_picture(tmp_path):
    write(tmp_path / "run.csv", range(1, 13))
    options = ["--only", "loss", "--log", "--save", str(tmp_path / "loss.png")]
    result = CliRunner().invoke(plot, [str(tmp_path / "run.csv"), *options])
    assert (result.exit_code, result.stdout) == (0, "")
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")
