import shutil
import sys

import pytest

from tests.checkpoint.support import bits, damage, loaded
from tests.checkpoint.tf_bundle.record import IN_A_SINGLE_FILE, KERNEL, PARTITIONED, PLAIN, RECORDED, SHARDED
from trainops.checkpoint import DamagedCheckpoint, open_checkpoint
from trainops.errors import InputError
from trainops.toolbox import inspect_checkpoint


@pytest.fixture
def sharded(tmp_path):
    return shutil.copytree(RECORDED / "sharded", tmp_path / "sharded") / "model"


@pytest.mark.parametrize(
    "name", ["", "checkpoint", "model.ckpt-7", "model.ckpt-7.index", "model.ckpt-7.data-00000-of-00001"]
)
def test_every_dtype_and_partitioned_variable_is_read_by_any_of_the_bundles_names(name):
    whole = {key: value for key, (value, _) in PARTITIONED.items()}
    assert bits(loaded(RECORDED / "v1" / name)) == bits(PLAIN | whole)


def test_strings_are_listed_as_not_numeric():
    with open_checkpoint(RECORDED / "v1") as checkpoint:
        assert (checkpoint.step, checkpoint.others) == (0, {"vocabulary": "text"})


def test_an_object_checkpoint():
    assert loaded(RECORDED / "v2")["layer/kernel/.ATTRIBUTES/VARIABLE_VALUE"].tolist() == KERNEL.tolist()


@pytest.mark.parametrize(
    "named",
    [
        "/long/gone/model",
        r"C:\\Users\\Jos\351\\model",
        r".\\runs/best\\model",
        r"D:\new\Users\model",  # As typed by hand.
    ],
)
@pytest.mark.parametrize(("mark", "end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_shards_in_a_folder_that_has_moved(sharded, named, mark, end):
    lines = f'{mark}model_checkpoint_path: "{named}"{end}all_model_checkpoint_paths: "{named}"{end}'
    sharded.with_name("checkpoint").write_bytes(lines.encode())
    assert bits(loaded(sharded.parent)) == bits(SHARDED)


def test_no_other_checkpoint_stands_in_for_the_one_that_is_named(sharded):
    sharded.with_name("checkpoint").write_text('model_checkpoint_path: "newer"\n')
    with pytest.raises(InputError, match="names the checkpoint newer, which is not there"):
        loaded(sharded.parent)


def test_a_folder_without_a_state_file_means_the_last_of_its_one_series(tmp_path):
    def copy(pattern, prefix):
        for file in RECORDED.glob(pattern):
            shutil.copy(file, tmp_path / f"{prefix}{file.suffix}")

    copy("v2/ckpt-1.*", "model-9")
    copy("sharded/*", "model-10")
    assert bits(loaded(tmp_path)) == bits(SHARDED)
    copy("sharded/*", "best")
    with pytest.raises(InputError, match="name one of best, model-9, model-10"):
        loaded(tmp_path)


@pytest.mark.parametrize("name", ["", ".index", ".data-00001-of-00002"])
def test_a_prefix_that_is_only_a_folder(sharded, name):
    for file in sharded.parent.iterdir():
        file.rename(file.with_name(file.suffix))
    assert bits(loaded(sharded.parent / name)) == bits(SHARDED)


def test_an_index_alone_lists_its_tensors(tmp_path):
    found = inspect_checkpoint(shutil.copy(RECORDED / "sharded/model.index", tmp_path))
    assert [(each.key, each.shape, each.checksum) for each in found.tensors] == [
        ("first", (2,), "unread"),
        ("second", (1, 1), "unread"),
    ]


def test_an_index_that_is_compressed_with_snappy():
    assert bits(loaded(RECORDED / "snappy/model")) == bits(SHARDED)


@pytest.mark.parametrize("name", ["", "model.ckpt-7", "model.ckpt-7.meta"])
def test_a_single_file(name):
    whole = {key: value for key, (value, _) in PARTITIONED.items()}
    assert bits(loaded(RECORDED / "single" / name)) == bits(IN_A_SINGLE_FILE | whole)


@pytest.mark.parametrize("name", ["", "model", "model-?????-of-00002", "model-00001-of-00002"])
def test_single_files_in_shards(name):
    assert bits(loaded(RECORDED / "single_sharded" / name)) == bits(SHARDED)


def test_a_damaged_single_file_gives_no_value(tmp_path):
    path = shutil.copy(RECORDED / "single/model.ckpt-7", tmp_path / "model.ckpt")
    damage(path, PLAIN["typed/float64"])
    with pytest.raises(DamagedCheckpoint, match="does not match its checksum"):
        loaded(path)


def test_a_missing_shard_is_named(sharded):
    sharded.with_suffix(".data-00001-of-00002").unlink()
    with pytest.raises(InputError, match=r"model\.data-00001-of-00002: no such file"):
        loaded(sharded)


@pytest.mark.parametrize("suffix", [".index", ".data-00001-of-00002"])
def test_no_flipped_or_lost_byte_gives_a_wrong_value(sharded, suffix):
    path = sharded.with_suffix(suffix)
    sound = path.read_bytes()
    for place in range(len(sound)):
        path.write_bytes(sound[:place])
        with pytest.raises(DamagedCheckpoint, match="model"):
            loaded(sharded)
        path.write_bytes(sound[:place] + bytes([sound[place] ^ 1 << place % 8]) + sound[place + 1 :])
        try:
            assert bits(loaded(sharded)) == bits(SHARDED)
            assert suffix == ".index" and sound[place] == 0, "only the footer's padding has no checksum"
        except DamagedCheckpoint:
            pass


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "google_crc32c", None)
    with pytest.raises(InputError, match="needs the 'tf' extra"):
        open_checkpoint(RECORDED / "v2")
