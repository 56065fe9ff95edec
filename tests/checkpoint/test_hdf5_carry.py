"""Nothing in someone else's HDF5 file is lost by saving over it."""

import h5py
import numpy as np
import pytest

from tests.checkpoint.support import listed, saved
from trainops.checkpoint import DamagedCheckpoint, open_checkpoint, probe_checkpoint

RECORDS = np.array([(1, 2.5, b"ab")], [("id", "i4"), ("score", ">f8"), ("tag", "S2")])


@pytest.fixture(params=["earliest", "latest"])
def theirs(tmp_path, request):
    with h5py.File(tmp_path / "theirs.h5", "w", libver=request.param) as file:
        yield file


@pytest.fixture
def resave(theirs, tmp_path):
    """Close `theirs`, save tensors over its contents, and give the result's path."""

    def resave(tensors, name="ours.h5"):
        theirs.close()
        with open_checkpoint(tmp_path / "theirs.h5") as checkpoint:
            probe_checkpoint(tmp_path / name, {}, checkpoint)
            return saved(tmp_path / name, tensors, 1, carry=checkpoint)

    return resave


def test_attributes_of_every_kind_stay_on_the_root_on_groups_and_on_replaced_datasets(theirs, resave):
    attributes = {
        "config": "{é}" * 30_000,
        "names": np.array(["a", "bc"], h5py.string_dtype()),
        "fixed": np.array([b"a", b"bc"]),
        "none": np.zeros(0),
        "empty": h5py.Empty("f4"),
        "records": RECORDS,
        "flag": np.True_,
    }
    theirs["layer/w"] = [1.0]
    theirs.create_group("layer/nothing")
    places = ["/", "layer", "layer/w", "layer/nothing"]
    for place in places:
        theirs[place].attrs.update(attributes)
    expected = {name: repr(value) for name, value in theirs.attrs.items()}
    with h5py.File(resave({"layer/w": [2.0]})) as ours:
        assert ours["layer/w"][0] == 2
        for place in places:
            assert {name: repr(ours[place].attrs[name]) for name in attributes} == expected


def test_datasets_keep_their_values_types_and_storage(theirs, resave):
    theirs.create_dataset(
        "packed", data=np.arange(50, dtype=">i2"), chunks=(8,), maxshape=(None,), compression=7, fillvalue=-1
    )
    theirs.create_dataset("lossy", data=np.linspace(0, 1, 9), scaleoffset=2)
    theirs.create_dataset("colour", data=[1, 0], dtype=h5py.enum_dtype({"red": 0, "blue": 1}, "i2"))
    theirs.create_dataset("ragged", (2,), h5py.vlen_dtype("i4"))[:] = [np.arange(2), np.arange(3)]
    theirs.create_dataset("triples", (2,), np.dtype("3f4"))[:] = np.arange(6).reshape(2, 3)
    theirs.update(
        text="é", words=["a", "bc"], records=RECORDS, nothing=h5py.Empty("i4"), none=np.zeros((0, 2))
    )
    expected = {name: (repr(data[()]), data.dtype.metadata) for name, data in theirs.items()}
    theirs["type"] = RECORDS.dtype
    theirs["type"].attrs["unit"] = "m"
    path = resave({})
    with h5py.File(path) as ours:
        assert {name: (repr(ours[name][()]), ours[name].dtype.metadata) for name in expected} == expected
        packed = ours["packed"]
        assert (packed.chunks, packed.maxshape, packed.compression_opts, packed.fillvalue) == (
            (8,),
            (None,),
            7,
            -1,
        )
        assert (ours["type"].dtype, ours["type"].attrs["unit"]) == (RECORDS.dtype, "m")
    with open_checkpoint(path) as checkpoint:
        checkpoint.verify()
        assert set(checkpoint.checksummed) == {"packed", "lossy", "colour", "none"}


def test_references_and_dimension_scales_lead_to_the_new_objects(theirs, resave):
    theirs.update(w=[1.0, 2.0, 3.0], axis=[10, 20, 30])
    theirs["axis"].make_scale("position")
    theirs["w"].dims[0].attach_scale(theirs["axis"])
    theirs.attrs["tail"] = theirs["w"].regionref[1:]
    theirs.create_dataset("pointers", (3,), h5py.ref_dtype)[:2] = [theirs["w"].ref, theirs.ref]
    with h5py.File(resave({"w": [4.0, 5.0, 6.0], "w/m": 0})) as ours:
        assert [ours[pointer].name if pointer else None for pointer in ours["pointers"]] == [
            "/w/_value",
            "/",
            None,
        ]
        assert ours[ours.attrs["tail"]][ours.attrs["tail"]].tolist() == [5, 6]
        assert ours["w/_value"].dims[0]["position"][:].tolist() == [10, 20, 30]
        assert h5py.h5ds.is_attached(ours["w/_value"].id, ours["axis"].id, 0)


def test_links_stay_links(theirs, resave):
    theirs["group/w"] = 1
    theirs["group/up"] = theirs["/"]
    targets = {"group/near": "w", "far": "/group/w", "nowhere": "/gone", "circle": "/circle"}
    theirs.update({name: h5py.SoftLink(target) for name, target in targets.items()})
    path = resave({"group/w": 2})
    assert listed(path) == {"group/w": 2, "group/near": 2, "far": 2}
    with h5py.File(path) as ours:
        assert {name: ours.get(name, getlink=True).path for name in targets} == targets
        assert ours["group/up"] == ours["/"]


def tie_datasets(file):
    file["a/w"] = file["b/w"]


def tie_groups(file):
    file["a"] = file["b"]


def link_datasets(file):
    file["a/w"] = h5py.SoftLink("/b/w")


def link_groups(file):
    file["a"] = h5py.SoftLink("/b")


@pytest.mark.parametrize("tie", [tie_datasets, tie_groups, link_datasets, link_groups])
@pytest.mark.parametrize(
    ("tensors", "a", "b"),
    [
        ({}, 1, 1),
        ({"a/w": 2}, 2, 2),
        ({"b/w": 2, "b/w/m": 0}, 2, 2),
        ({"a/w": 2, "b/w": 2}, 2, 2),
        ({"a/w": 2, "b/w": 3}, 2, 3),
    ],
)
def test_tied_names_stay_tied_until_given_different_values(theirs, resave, tie, tensors, a, b):
    theirs["b/w"] = 1
    tie(theirs)
    path = resave(tensors)
    found = listed(path)
    assert (found["a/w"], found["b/w"]) == (a, b)
    with h5py.File(path) as ours:
        first, second = (ours.get(f"{key}/_value", ours[key]) for key in ("a/w", "b/w"))
        assert (first == second) == (a == b)


def test_a_key_can_share_its_name_with_a_carried_group_or_the_start_of_it_with_a_dataset(theirs, resave):
    theirs.update({"w": 1, "layer/b": 2})
    assert listed(resave({"w/Adam": 3, "layer": 4})) == {"w": 1, "w/Adam": 3, "layer": 4, "layer/b": 2}


def test_what_could_not_be_carried_is_found_before_any_work_is_done(theirs, tmp_path):
    chunk = theirs.create_dataset("log", data=np.array([b"text"] * 99), compression=1).id.get_chunk_info(0)
    theirs.close()
    with open(tmp_path / "theirs.h5", "r+b") as raw:
        raw.seek(chunk.byte_offset)
        raw.write(bytes(8))
    with (
        open_checkpoint(tmp_path / "theirs.h5") as checkpoint,
        pytest.raises(DamagedCheckpoint, match="theirs"),
    ):
        probe_checkpoint(tmp_path / "ours.h5", {}, checkpoint)


def test_another_format_says_what_it_cannot_take(theirs, resave, caplog):
    theirs.update(w=1, names=["a"])
    assert listed(resave({}, "ours.npz")) == {"w": 1}
    assert "leaves out what is not a numeric tensor" in caplog.text
    assert "'names'" in caplog.text
