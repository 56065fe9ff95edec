"""Numbers that other tools store in their own ways: packed, compressed, opaque or in eight bits."""

import json
import subprocess
import sys
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
from numpy import nan

from tests.checkpoint.support import bits, listed, loaded, saved
from trainops.base import dtypes
from trainops.checkpoint import open_checkpoint
from trainops.data import read_feeds
from trainops.errors import InputError
from trainops.spec.source import Source
from trainops.toolbox import average_checkpoints, convert_checkpoint, diff_checkpoints, inspect_checkpoint

BFLOAT16 = dtypes.named("bfloat16")
PACKED = {
    "scale_factor": np.float32([0.01]),
    "add_offset": np.float32([273.15]),
    "_FillValue": np.int16([-32767]),
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def hdf5(name, values, attributes=(), **options):
    with h5py.File(name, "w") as file:
        file.create_dataset("w", data=values, **options).attrs.update(attributes)
    return name


def keras(name, values):
    """As Keras 3 writes a weight."""
    return hdf5(name, np.array(values, BFLOAT16), {"dtype": "bfloat16"})


def as_keras_reads(name):
    with h5py.File(name) as file:
        dtype = BFLOAT16 if file["w"].attrs.get("dtype") == "bfloat16" else None
        return np.array(file["w"], dtype)


def safetensors(name, code, shape, data, **metadata):
    tensor = {"dtype": code, "shape": shape, "data_offsets": [0, len(data)]}
    header = json.dumps({"w": tensor, "__metadata__": metadata}).encode()
    with open(name, "wb") as file:
        file.write(len(header).to_bytes(8, "little") + header + data)
    return name


def header_of(name):
    with open(name, "rb") as file:
        return json.loads(file.read(int.from_bytes(file.read(8), "little")))


def fed(name):
    return read_feeds({"x": Source(Path(name))})["x"]


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}])
@pytest.mark.parametrize(
    ("stored", "attributes", "expected"),
    [
        (np.int16([685, 1685, -32767]), PACKED, np.float32([280, 290, nan])),
        (np.array([3, -1], ">i2"), {"scale_factor": 0.5, "missing_value": [-1, -2]}, np.float64([1.5, nan])),
        (np.int32([2**24 + 1]), {"add_offset": np.float32(2)}, np.float64([2**24 + 3])),
        (np.float32([1, 1e20]), {"missing_value": 1e20}, np.float32([1, nan])),
        (np.float32([1, 2]), {"_FillValue": np.float32(-9)}, np.float32([1, 2])),
        (np.int16([7, -9]), {"_FillValue": np.int16(-9)}, np.float32([7, nan])),
        (np.int16([7, 0]), {"_FillValue": np.int16(-9), "missing_value": 0.5}, np.int16([7, 0])),
        (np.int8([-2, 1]), {"_Unsigned": np.bytes_("true")}, np.uint8([254, 1])),
        (np.int8([-2, -1]), {"_Unsigned": "true", "_FillValue": np.int8(-1)}, np.float32([254, nan])),
    ],
)
def test_netcdf_is_unpacked_as_a_feed_and_as_a_checkpoint(monkeypatch, stored, attributes, expected, options):
    monkeypatch.setattr("trainops.data.files.MAP_FROM_BYTES", 1)
    hdf5("t.nc", stored, attributes, **options)
    for found in (fed("t.nc"), loaded("t.nc")["w"]):
        np.testing.assert_array_equal(np.array(found), expected, strict=True)


def test_nothing_is_unpacked_twice_or_not_at_all_after_a_save():
    with open_checkpoint(hdf5("t.nc", np.int16([685]), {**PACKED, "units": "K"})) as packed:
        saved("carried.h5", {}, carry=packed)
        saved("trained.h5", {"w": np.float32([281])}, carry=packed)
    assert (listed("carried.h5"), listed("trained.h5")) == ({"w": [280]}, {"w": [281]})
    assert (fed("carried.h5").tolist(), fed("trained.h5").tolist()) == ([280], [281])
    with h5py.File("trained.h5") as file:
        assert file["w"].attrs["units"] == "K"


def test_a_scale_that_is_no_number_is_named():
    with pytest.raises(InputError, match=r"t\.nc: 'w' is packed, and its scale_factor is not one number"):
        fed(hdf5("t.nc", [1], {"scale_factor": "0.1"}))


def test_keras_bfloat16_is_compared_averaged_and_handed_back():
    a, b = keras("a.h5", [1, -2.5]), keras("b.h5", [3, -2.5])
    [difference] = diff_checkpoints(a, b).differences
    assert (difference.largest, difference.index) == (2, (0,))
    assert fed(a).tolist() == [1, -2.5]
    average_checkpoints([a, b], "mean.h5")
    convert_checkpoint("mean.h5", "copy.h5")
    convert_checkpoint("mean.h5", "wide.h5", dtype="float32")
    for name, dtype in (("mean.h5", BFLOAT16), ("copy.h5", BFLOAT16), ("wide.h5", np.float32)):
        assert (
            bits({"w": as_keras_reads(name)}) == bits(loaded(name)) == bits({"w": np.array([2, -2.5], dtype)})
        )


def _npz(name, number):
    np.savez(f"{name}.npz", w=np.array([(number, 1.0)], "i4,f4"))
    return f"{name}.npz"


@pytest.mark.parametrize(
    "write",
    [
        lambda name, number: hdf5(f"{name}.h5", np.array([number], BFLOAT16)),
        lambda name, number: hdf5(f"{name}.h5", np.array([(number, 1.0)], "i4,f4")),
        lambda name, number: hdf5(
            f"{name}.h5", np.array([np.ones(1), np.ones(2000) * number], h5py.vlen_dtype("f8"))
        ),
        lambda name, number: safetensors(f"{name}.safetensors", "F4", [2], bytes([number])),
        _npz,
    ],
)
def test_what_cannot_be_read_is_equal_only_where_its_bytes_are(write):
    a, twin, b = write("a", 1), write("twin", 1), write("b", 2)
    assert diff_checkpoints(a, twin).same
    average_checkpoints([a, twin], "mean.h5")
    assert not diff_checkpoints(a, b, atol=1e9).same
    assert not diff_checkpoints(a, saved("none.h5", {})).same


def test_what_cannot_be_read_never_passes_for_an_average(caplog):
    opaque = [hdf5(f"{number}.h5", np.array([number], BFLOAT16)) for number in (1, 2)]
    with pytest.raises(InputError, match=r"cannot average 'w' of 1\.h5 and 2\.h5: opaque"):
        average_checkpoints(opaque, "mean.h5")
    average_checkpoints([_npz("a", 1), _npz("b", 2)], "mean.h5")
    assert "cannot average 'w' of a.npz and b.npz: records, and the bytes differ" in caplog.text


def test_a_file_is_not_replaced_by_one_that_lacks_its_unread_tensors():
    path = safetensors("a.safetensors", "F4", [2], b"1")
    with pytest.raises(InputError, match="its 'w' would be lost"):
        convert_checkpoint(path, path, dtype="float16")


def test_text_differs_but_a_conversion_may_leave_it_out():
    a, b = hdf5("a.h5", ["cat", "dog"]), hdf5("b.h5", ["cat", "dot"])
    assert not diff_checkpoints(a, b).same
    convert_checkpoint(a, "a.npz")
    comparison = diff_checkpoints(a, "a.npz")
    assert comparison.same
    assert [each.finding for each in comparison.unread] == ["text, missing from a.npz"]


@pytest.mark.parametrize(
    ("code", "data", "values"),
    [
        ("F8_E4M3", [0x38, 0xC4, 0x7E], [1, -3, 448]),
        ("F8_E5M2", [0x3C, 0x01, 0xFC], [1, 2**-16, -np.inf]),
        ("F8_E8M0", [127, 0, 130], [1, 2**-127, 8]),
    ],
)
def test_float8_is_read_exactly_and_stays_float8_until_it_changes(code, data, values):
    path = safetensors("a.safetensors", code, [3], bytes(data))
    assert bits(loaded(path)) == bits({"w": np.float32(values)})
    assert inspect_checkpoint(path).tensors[0].dtype.startswith(f"float8_{code[3:].lower()}")
    with open_checkpoint(path) as narrow:
        saved("kept.safetensors", {}, carry=narrow)
        saved("tuned.safetensors", {"w": np.float32([1, 2, 0.3])}, carry=narrow)
    assert (header_of("kept.safetensors")["w"]["dtype"], listed("kept.safetensors")) == (code, {"w": values})
    assert bits(loaded("tuned.safetensors")) == bits({"w": np.float32([1, 2, 0.3])})


@pytest.mark.parametrize("suffix", [".h5", ".npz", ".safetensors"])
def test_a_tie_in_safetensors_metadata_is_read_converted_and_trained(suffix):
    path = safetensors("a.safetensors", "F32", [1], np.float32(2).tobytes(), head="w", format="pt")
    convert_checkpoint(path, f"copy{suffix}")
    assert listed(path) == listed(f"copy{suffix}") == {"w": [2], "head": [2]}
    with open_checkpoint(path) as tied:
        saved(f"tuned{suffix}", {"head": np.float32([3])}, carry=tied)
    assert listed(f"tuned{suffix}") == {"w": [3], "head": [3]}
    if suffix == ".safetensors":
        assert header_of("copy.safetensors")["__metadata__"]["head"] == "w"


# In a process of its own, since a filter stays registered.
WITHOUT_AND_WITH_THE_PLUGINS = """
import sys
from trainops.checkpoint import open_checkpoint
from trainops.errors import InputError
from trainops.toolbox import convert_checkpoint

sys.modules["hdf5plugin"] = None
with open_checkpoint("a.h5") as checkpoint:
    try:
        checkpoint.read("Zstd")
    except InputError as error:
        print(type(error).__name__, error)
del sys.modules["hdf5plugin"]
convert_checkpoint("a.h5", "b.h5")
"""


def test_other_compressions_are_read_or_the_extra_is_named():
    names = ["Blosc", "Blosc2", "Bitshuffle", "LZ4", "Zstd"]
    with h5py.File("a.h5", "w") as file:
        for name in names:
            file.create_dataset(name, data=np.arange(999.0), **getattr(hdf5plugin, name)())
    said = subprocess.check_output([sys.executable, "-c", WITHOUT_AND_WITH_THE_PLUGINS], text=True)
    assert said.startswith("InputError a.h5: 'Zstd' is compressed with filter 32015")
    assert "the 'hdf5' extra" in said
    assert listed("b.h5") == {name: list(range(999)) for name in names}


def test_shapes_that_no_array_or_no_hdf5_file_can_have():
    with h5py.File("empty.h5", "w") as file:
        file.create_dataset("w", (0, 2**62), "f4")
    for read in (fed, loaded):
        with pytest.raises(InputError, match=r"empty\.h5: 'w' has an impossible shape"):
            read("empty.h5")
    np.savez("deep.npz", w=np.ones([1] * 33))
    with pytest.raises(InputError, match="'w' has more than HDF5's 32 axes"):
        convert_checkpoint("deep.npz", "deep.h5")
