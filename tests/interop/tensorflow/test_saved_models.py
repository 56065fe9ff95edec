import shutil
import zipfile

import numpy as np
import pytest
import yaml

import trainops
from tests.checkpoint.support import loaded
from tests.interop.tensorflow.recordings import RECORDED
from trainops.errors import InputError


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    with zipfile.ZipFile(RECORDED / "saved_models.zip") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("saved_models"))
    return folder


@pytest.fixture
def files(tmp_path):
    return {"spec": tmp_path / "model.yaml", "save": tmp_path / "model.h5"}


def recorded(path, kind):
    with np.load(path) as stored:
        return {key.partition("/")[2]: stored[key] for key in stored if key.startswith(kind)}


@pytest.mark.parametrize(
    ("model", "fetch", "answers"),
    [
        ("v1", [], "v1-serving_default"),
        ("v1/saved_model.pb", ["hidden"], "v1-hidden"),
        ("module", [], "module-serving_default"),
        ("module", ["total"], "module-total"),
        ("module", ["sum"], "module-total"),
        ("module", ["affine"], "module-affine"),
        ("keras_2", [], "keras_2-serving_default"),
        ("keras_3", [], "keras_3-serving_default"),
        ("loops", [], "loops-serving_default"),
        ("recurrent_2", [], "recurrent_2-serving_default"),
        ("recurrent_3", [], "recurrent_3-serving_default"),
        ("frozen_loops.pb", [], "frozen_loops"),
        ("frozen_v1.pb", [], "frozen_v1"),
        ("frozen_v1.pbtxt", [], "frozen_v1"),
        ("frozen_v2.pb", [], "frozen_v2"),
    ],
)
def test_the_outputs_are_tensorflows_under_their_own_names(models, files, model, fetch, answers):
    feeds, expected = (recorded(models / f"{answers}.npz", kind) for kind in ("feed", "output"))
    imported = trainops.import_model(models / model, fetch=fetch, **files)
    assert (set(imported.feeds), set(imported.outputs)) == (set(feeds), set(expected))
    with trainops.Run(
        trainops.load_spec(files["spec"], feeds=feeds), restore=files["save"], engine="numpy"
    ) as run:
        (found,) = run.step()
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=2e-5, atol=1e-6)


@pytest.mark.parametrize(("model", "shapes"), [("v1", {(3, 3, 1, 2), (72, 3)}), ("module", {(3, 2)})])
def test_only_trainable_variables_stay_trainable(models, files, model, shapes):
    trainops.import_model(models / model, **files)
    variables, tensors = (
        yaml.safe_load(files["spec"].read_text())["variables"].values(),
        loaded(files["save"]),
    )
    assert {tensors[each["key"]].shape for each in variables if each.get("trainable", True)} == shapes


def test_an_output_is_an_op_that_another_spec_can_build_on(models, files):
    imported = trainops.import_model(models / "keras_2", **files)
    assert "chance" in imported.ops and not any("PartitionedCall" in name for name in imported.ops)


def test_without_a_default_the_signatures_are_listed(models, files):
    with pytest.raises(InputError, match=r"--fetch:\n  score \(top, y\)\n  total \(sum\)"):
        trainops.import_model(models / "no_default", **files)


@pytest.mark.parametrize("signature", ["open_ended", "cut_short"])
def test_a_loop_that_does_not_plainly_count_is_refused(models, files, signature):
    with pytest.raises(InputError, match=r"While \(a loop\)"):
        trainops.import_model(models / "loops", fetch=[signature], **files)


def test_a_graph_with_variables_is_not_taken_for_frozen(models, files):
    with pytest.raises(InputError, match="is not frozen: it has no value for the variable 'kernel'"):
        trainops.import_model(models / "not_frozen.pb", fetch=["softmax"], **files)


def test_an_op_of_an_add_on_is_refused_by_name(models, files, tmp_path):
    (path := tmp_path / "custom.pbtxt").write_text(
        (models / "frozen_v1.pbtxt").read_text().replace('"Relu"', '"Odd"')
    )
    with pytest.raises(InputError, match=r"Odd \(not supported\), in 'hidden'"):
        trainops.import_model(path, **files)


def test_a_model_that_is_cut_short_is_called_damaged(models, files, tmp_path):
    path = shutil.copytree(models / "module", tmp_path / "module") / "saved_model.pb"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="cut short, damaged, or not a SavedModel"):
        trainops.import_model(path.parent, **files)
    assert not any(each.exists() for each in files.values())


def test_the_models_own_files_are_not_overwritten(models, files):
    with pytest.raises(InputError, match="would overwrite"):
        trainops.import_model(models / "v1", spec=models / "v1/variables/variables.index", save=files["save"])


def test_the_folder_is_a_checkpoint(models):
    assert {key: x.shape for key, x in loaded(models / "v1").items()} == {
        "kernel": (3, 3, 1, 2),
        "weights": (72, 3),
        "offset": (3,),
    }
