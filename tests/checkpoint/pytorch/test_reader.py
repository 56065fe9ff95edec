import json
import os
import pickle
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import trainops
from tests.checkpoint.support import bits, damage, listed, loaded, saved
from trainops import import_model
from trainops.checkpoint import DamagedCheckpoint, open_checkpoint
from trainops.errors import InputError

RECORDED = Path(__file__).parent / "recorded"


def archive(path, members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as file:
        for name, data in members.items():
            file.writestr(name, data)
    return path


@pytest.mark.parametrize("name", ["tensors.pt", "legacy.pth", "unchecked.bin"])
def test_every_dtype_and_layout_has_pytorchs_values(name):
    assert bits(loaded(RECORDED / name)) == bits(loaded(RECORDED / "tensors.safetensors"))
    with open_checkpoint(RECORDED / name) as checkpoint:
        assert checkpoint.ties == {"head": "embedding"}


@pytest.mark.parametrize("name", ["training.ckpt", "protocol_5.pt"])
def test_a_training_checkpoint_has_the_paths_to_its_values_as_keys(name):
    assert bits(loaded(RECORDED / name)).items() > bits(loaded(RECORDED / "training.safetensors")).items()
    plain = {"epoch": 5, "best": 0.25, "history": [[1, 2], [3, 4]], "arguments/width": 2}
    plain |= {"optimizer/param_groups/0/betas": [0.9, 0.999], "schedule/milestones/3": 1}
    assert listed(RECORDED / name).items() > plain.items()
    with open_checkpoint(RECORDED / name) as checkpoint:
        assert checkpoint.others.items() > {"arguments/name": "text", "sparse": "sparse"}.items()


def test_float8_is_read_as_float32():
    assert bits(loaded(RECORDED / "float8.pt")) == bits({"w": np.float32([[1, 448], [-3, 0.5]])})


def test_a_run_trains_a_tied_tensor_under_both_names(tmp_path):
    spec = trainops.load_spec({"variables": {"w": {"key": "head"}}, "ops": {"halve": "Assign(w, w / 2)"}})
    with trainops.Run(spec, restore=RECORDED / "tensors.pt", engine="numpy") as run:
        run.step()
        run.save(tmp_path / "tuned.h5")
    tuned = loaded(tmp_path / "tuned.h5")
    assert tuned["head"].ravel().tolist() == tuned["embedding"].ravel().tolist() == list(np.arange(24) / 2)


@pytest.mark.parametrize("name", ["", "model.safetensors.index.json"])
def test_shards_are_read_as_one(name):
    assert bits(loaded(RECORDED / "sharded" / name)) == bits(loaded(RECORDED / "training.safetensors"))


@pytest.mark.parametrize(
    ("shard", "cause"),
    [
        ("../outside.safetensors", "not a file of weights in its own folder"),
        ("model.safetensors.index.json", "not a file of weights in its own folder"),
        ("gone.safetensors", "gone.safetensors: no such file"),
        ("model-00001-of-00002.safetensors", "says that 'w' is in model-00001"),
    ],
)
def test_an_index_that_points_astray_is_refused(tmp_path, shard, cause):
    saved(tmp_path / "outside.safetensors", {"w": 1.0})
    folder = shutil.copytree(RECORDED / "sharded", tmp_path / "model")
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"w": shard}}))
    with pytest.raises(InputError, match=cause):
        open_checkpoint(folder)


@pytest.mark.parametrize("protocol", [0, 2, 5])
@pytest.mark.parametrize("zipped", [False, True])
def test_a_pickle_that_calls_a_function_is_refused_and_runs_nothing(tmp_path, protocol, zipped):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (path := tmp_path / "model.pt").write_bytes(data := pickle.dumps({"w": Call()}, protocol))
    if zipped:
        archive(path, {"model/data.pkl": data})
    with pytest.raises(InputError, match=r"asks for 'posix\.mkdir', which could run code"):
        open_checkpoint(path)
    assert not (tmp_path / "ran").exists()


def test_a_whole_module_is_refused_with_what_to_save_instead():
    with pytest.raises(InputError, match=r"torch\.nn\.modules\.linear\.Linear.*state_dict"):
        open_checkpoint(RECORDED / "module.pt")


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"m/data.pkl": b"}.", "../m/data/0": b""}, "leads outside the archive"),
        ({"m/data.pkl": bytes(65 << 20)}, "decompression bomb"),
        ({"m/data.pkl": b"]q\x00h\x00a."}, "a key of over 1,000 characters"),
        ({"m/data.pkl": pickle.dumps([[0] * 600_000] * 2)}, "over 1,000,000 values"),
        ({"m/data.pkl": b"\x8e" + (1 << 60).to_bytes(8, "little")}, "damaged"),
        ({"m/data.pkl": pickle.dumps({"a/b": 1, "a": {"b": 2}})}, "would have the key 'a/b'"),
        ({"m/data.pkl": b"}.", "m/constants.pkl": b"."}, "TorchScript"),
        (
            {
                "m/data.pkl": b"c_codecs\nencode\nq\x00V"
                + b"a" * 99_999
                + b"\n\x85q\x01"
                + b"h\x00h\x01R" * 99
                + b"."
            },
            "over and over",
        ),
        ({"other": b""}, "holds no data.pkl"),
    ],
)
def test_a_hostile_archive_is_refused(tmp_path, members, cause):
    with pytest.raises(InputError, match=cause):
        open_checkpoint(archive(tmp_path / "model.pt", members, zipfile.ZIP_DEFLATED))


def test_a_changed_value_fails_its_checksum(tmp_path):
    damage(path := Path(shutil.copy(RECORDED / "tensors.pt", tmp_path)), np.arange(24, dtype=np.float32))
    with pytest.raises(DamagedCheckpoint, match="CRC"):
        loaded(path)


def test_a_damaged_pickle_gives_an_error_and_never_a_crash(tmp_path):
    sound, path = (RECORDED / "legacy.pth").read_bytes(), tmp_path / "model.pt"
    random = np.random.default_rng(0)
    for place in random.integers(len(sound), size=150):
        path.write_bytes(sound[:place])
        with pytest.raises(DamagedCheckpoint):
            loaded(path)
        path.write_bytes(sound[:place] + random.bytes(1) + sound[place + 1 :])
        with suppress(InputError):
            loaded(path)


@pytest.mark.parametrize("name", ["model.pt", "model.ckpt", "model.keras", "model.onnx"])
def test_hdf5_opens_under_any_name(tmp_path, name):
    assert listed(saved(tmp_path / "model.h5", {"w": 2.0}).rename(tmp_path / name)) == {"w": 2.0}


@pytest.mark.parametrize("name", ["training.ckpt", "tensors.safetensors", "sharded"])
def test_an_import_of_mere_weights_says_what_to_do(tmp_path, name):
    with pytest.raises(InputError, match="holds weights but no model"):
        import_model(RECORDED / name, spec=tmp_path / "model.yaml", save=tmp_path / "model.h5")
