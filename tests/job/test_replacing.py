"""No command destroys a file that it did not mean to replace, or drops a value that it was given."""

import zipfile
from pathlib import Path

import click
import h5py
import numpy as np
import pytest
import safetensors.numpy

import trainops as library
from tests.checkpoint.tf_bundle.record import RECORDED
from tests.job.support import records, run_n, trainops, write_spec
from trainops_cli.main import main

SAVING = [
    "run-n counter.yaml --engine numpy --save",
    "run-n counter.yaml --engine numpy --save-only total --save",
    "convert own.h5",
    "average own.h5 own.h5 --save",
]


def keras_archive(name):
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("config.json", "{}")


def keras_hdf5(name):
    with h5py.File(name, "w") as file:
        file["total"], file.attrs["model_config"] = 0, "{}"


FOREIGN = [
    ("model.keras", keras_archive),
    ("model.h5", keras_archive),
    ("model.npz", keras_archive),
    ("model.h5", keras_hdf5),
    ("model.safetensors", keras_hdf5),
    ("model.safetensors", lambda name: safetensors.numpy.save_file({"other": np.ones(1)}, name)),
    ("more.npz", lambda name: np.savez(name, images=np.ones(1))),
    ("model.ckpt", lambda name: Path(name).write_bytes((RECORDED / "single/model.ckpt-7").read_bytes())),
    ("notes", lambda name: Path(name).write_text("Do not lose this.")),
    ("records.h5", lambda name: run_n(f"counter.yaml --out {name}")),
]
OWN = ("own.ckpt", lambda name: run_n(f"counter.yaml --save {name}"))


@pytest.mark.parametrize(("name", "write"), FOREIGN)
def test_a_checkpoint_replaces_only_a_checkpoint_of_its_format(name, write):
    run_n("counter.yaml --save own.h5")
    write(name)
    before = Path(name).read_bytes()
    for command in SAVING:
        assert name in trainops(f"{command} {name}", status=2).stderr
    with pytest.raises(library.InputError, match=name):
        library.Run(library.load_spec("counter.yaml"), engine="numpy").save(name)
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize("name", ["m.onnx", "m.pt", "m.PTH", "m.keras", "m.pb", "m.index", "m.npy"])
def test_hdf5_never_goes_under_another_formats_name(name):
    run_n("counter.yaml --save own.h5")
    for command in SAVING:
        assert "use .h5, .npz or .safetensors" in trainops(f"{command} {name}", status=2).stderr
    assert not Path(name).exists()


@pytest.mark.parametrize("name", ["a.h5", "a.npz", "a.safetensors", "a.ckpt"])
def test_its_own_checkpoint_of_another_model_is_replaced(name):
    run_n(f"model.yaml --save {name}")
    run_n(f"counter.yaml -n 3 --save {name}")
    assert records(run_n(f"counter.yaml --restore {name}").stdout) == [{"step": 4, "total": 10}]


def test_a_restored_file_of_another_tool_is_saved_over_with_all_that_it_held():
    keras_hdf5("model.h5")
    run_n("counter.yaml --restore model.h5 --save model.h5")
    with h5py.File("model.h5") as file:
        assert (file.attrs["step"], file.attrs["model_config"]) == (1, "{}")


@pytest.mark.parametrize(("name", "write"), [FOREIGN[0], FOREIGN[3], FOREIGN[5], OWN])
def test_results_never_replace_a_model(name, write):
    write(name)
    before, format = Path(name).read_bytes(), None if name.endswith(".h5") else "csv"
    with pytest.raises(library.InputError, match="would overwrite"):
        library.evaluate("counter.yaml", engine="numpy", out=name, format=format)
    with pytest.raises(library.InputError, match="would overwrite"):
        library.evaluate("counter.yaml", engine="numpy").write(name, format)
    assert Path(name).read_bytes() == before


SINGLE_VALUED = [
    (name, option)
    for name, command in main.commands.items()
    for option in command.params
    if isinstance(option, click.Option) and not (option.multiple or option.is_flag)
]


def test_no_option_of_any_command_drops_an_earlier_value_silently():
    for name, option in SINGLE_VALUED:
        flag = option.opts[0]
        said = trainops(
            [name, flag, "1", flag, "2", "--help"], 2 * isinstance(option.type, click.Path)
        ).stderr
        assert f"{flag} is given 2 times" in said


@pytest.mark.parametrize("flag", ["--feed rate", "--set seed"])
def test_a_setting_that_is_given_twice_says_which_holds(flag):
    assert f"{flag}=2 replaces" in run_n(f"model.yaml {flag}=1 {flag}=2").stderr


def test_records_replace_no_later_data_file_and_no_included_spec():
    for name in ("a.csv", "b.csv"):
        Path(name).write_text("x\n1\n")
    write_spec("base.json", '{"feeds": {"x": {"column": "x"}}}')
    write_spec("top.yaml", "include: [base.json]\nbatch: {file: '?.csv', feeds: [x], size: 1}\noutputs: [x]")
    assert "would overwrite the data of feed 'x'" in run_n("top.yaml --out b.csv", status=2).stderr
    assert "would overwrite an included spec" in run_n("top.yaml --out base.json", status=2).stderr
