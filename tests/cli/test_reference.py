import json

import pytest
from click.testing import CliRunner

import trainops
from trainops_cli.main import main


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_example_lists_them():
    lines = invoke("example").stdout.splitlines()
    assert any(line.split()[:3] == ["digits_mlp", "A", "64-64-10"] for line in lines)


def test_example_makes_its_folder_and_shares_data_files(tmp_path):
    folder = tmp_path / "a" / "b"
    assert invoke("example", "digits", folder).stdout.splitlines()[0] == str(folder / "digits.yaml")
    before = (folder / "digits_train.csv").stat()
    assert invoke("example", "digits_mlp.yaml", folder).exit_code == 0
    assert (folder / "digits_train.csv").stat().st_ino == before.st_ino
    names = ["digits.yaml", "digits_mlp.yaml", "digits_test.csv", "digits_train.csv"]
    assert sorted(path.name for path in folder.iterdir()) == names


@pytest.mark.parametrize(
    "make", [lambda x: x.write_text("mine"), lambda x: x.mkdir(), lambda x: x.symlink_to("a")]
)
def test_example_copies_nothing_if_a_file_is_in_the_way(tmp_path, make):
    make(mine := tmp_path / "digits_test.csv")
    before = mine.lstat().st_ino
    result = invoke("example", "digits", tmp_path)
    assert result.exit_code == 2 and f"{mine} exists" in result.stderr
    assert list(tmp_path.iterdir()) == [mine] and mine.lstat().st_ino == before


def test_example_mistakes(tmp_path):
    assert "did you mean 'digits_mlp'?" in invoke("example", "digit_mlp", tmp_path).stderr
    (tmp_path / "file").touch()
    result = invoke("example", "digits", tmp_path / "file" / "sub")
    assert result.exit_code == 2 and "cannot copy the example" in result.stderr


def test_ops():
    assert invoke("ops", "Sqrt").stdout == "Sqrt(x) -> y\n\nThe square root.\n"
    assert invoke("ops", "--markdown").stdout.startswith("# Ops\n")
    assert invoke("ops", "Nothing").exit_code == 2


def test_schema():
    assert json.loads(invoke("schema").stdout) == trainops.spec_schema()
