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


def test_several_runs(tmp_path):
    runs = [tmp_path / "slow" / "run.jsonl", tmp_path / "fast" / "run.h5", tmp_path / "queued" / "run.csv"]
    for run, steps in zip(runs, (12, 6, 0), strict=True):
        run.parent.mkdir()
        write(run, range(1, steps + 1)) if steps else run.touch()
    result = CliRunner().invoke(plot, [*map(str, runs), "--only", "loss"])
    assert result.stdout.splitlines()[:4] == [
        "⠒⠒ slow/run.jsonl: loss (last 3)",
        "• slow/run.jsonl: val_loss (last 6)",
        "⠒⠒ fast/run.h5: loss (last 1.5)",
        "x fast/run.h5: val_loss (last 3)",
    ]
    assert CliRunner().invoke(plot, [*map(str, runs), "--save", str(tmp_path / "all.svg")]).exit_code == 0
    assert "fast/run.h5: val_loss" in (tmp_path / "all.svg").read_text()
