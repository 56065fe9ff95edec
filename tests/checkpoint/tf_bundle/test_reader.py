import shutil
import sys

import pytest

from tests.checkpoint.support import bits, loaded
from tests.checkpoint.tf_bundle.record import KERNEL, PARTITIONED, PLAIN, RECORDED, SHARDED
from trainops.checkpoint import DamagedCheckpoint, open_checkpoint
from trainops.errors import InputError


@pytest.fixture
def sharded(tmp_path):
    return shutil.copytree(RECORDED / "sharded", tmp_path / "sharded") / "model"


@pytest.mark.parametrize(
    "name", ["", "model.ckpt-7", "model.ckpt-7.index", "model.ckpt-7.data-00000-of-00001"]
)
def test_every_dtype_and_partitioned_variable_is_read_by_any_of_the_bundles_names(name):
    whole = {key: value for key, (value, _) in PARTITIONED.items()}
    assert bits(loaded(RECORDED / "v1" / name)) == bits(PLAIN | whole)


def test_strings_are_listed_as_not_numeric():
    with open_checkpoint(RECORDED / "v1") as checkpoint:
        assert (checkpoint.step, checkpoint.others) == (0, {"vocabulary": "text"})


def test_an_object_checkpoint():
    assert loaded(RECORDED / "v2")["layer/kernel/.ATTRIBUTES/VARIABLE_VALUE"].tolist() == KERNEL.tolist()


def test_shards_in_a_folder_that_has_moved(sharded):
    sharded.with_name("checkpoint").write_text('model_checkpoint_path: "/long/gone/model"\n')
    assert bits(loaded(sharded.parent)) == bits(SHARDED)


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
