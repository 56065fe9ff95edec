"""Imported models predict and train as Keras did, and go back into the files that they came from."""

import numpy as np
import pytest

import trainops
from tests.interop.keras.models import MODELS, STEPS
from tests.interop.keras.optimizers import OPTIMIZED
from tests.interop.keras.rarer_models import RARER
from trainops.checkpoint import open_checkpoint

CLASSIC = ["images_1.h5", "recurrent_1.h5", "nested_classic.h5", "recurrent_classic.h5"]
TRAINED = [
    *(name for name in MODELS if not name.startswith(("noisy", "unsupported"))),
    *RARER,
    *OPTIMIZED,
    *CLASSIC,
]
# Keras saves these and never reads them: what Adafactor makes anew for a matrix, and the first SGD's count.
UNREAD = {
    "tied_3.keras": ["optimizer/vars/4", "optimizer/vars/10", "optimizer/vars/16"],
    "images_1.h5": ["optimizer_weights/Variable:0"],
}


def assert_close(actual, expected, what):
    """Five steps of an adaptive optimizer magnify float32's rounding about this much."""
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4, err_msg=what)


def assert_predicts(model, imported, outputs):
    found = trainops.evaluate(
        model.loaded(imported, fetch=outputs), restore=model.save, engine="numpy"
    ).values
    for name, expected in zip(outputs, model.arrays("prediction").values(), strict=True):
        np.testing.assert_allclose(found[name], expected, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    "name",
    [
        "images_3.keras",
        "images_2.h5",
        "images_1.h5",
        "norms_3.keras",
        "nested_2.h5",
        "frames_3.keras",
        "noisy_3.keras",
    ],
)
def test_predicts_as_keras_does_where_that_differs_from_training(recording, name):
    model = recording(name)
    assert_predicts(model, model.imported(), ["prediction"])


def test_several_inputs_and_outputs_have_the_names_of_their_layers(recording):
    model = recording("merges_3.keras")
    imported = model.imported()
    assert list(imported.feeds) == ["left", "right", "y_size", "y_same"]
    assert_predicts(model, imported, ["size", "same"])


@pytest.mark.parametrize(("name", "engine"), [*((x, "numpy") for x in TRAINED), ("dense_3.keras", "native")])
def test_takes_the_next_steps_of_keras(recording, name, engine):
    model = recording(name)
    imported = model.imported()
    with trainops.Run(model.loaded(imported), restore=model.save, engine=engine) as run:
        records = run.step(STEPS)
        run.save(tuned := model.folder / "tuned.h5")
    for output, expected in model.arrays("log").items():
        assert_close([record[output] for record in records], expected, output)
    trainops.convert_checkpoint(tuned, back := model.folder / model.model.name, like=model.model)
    with open_checkpoint(back) as ours, open_checkpoint(model.after) as theirs:
        assert ours.entries == theirs.entries
        for key in theirs.entries.keys() - UNREAD.get(name, ()):
            if not key.startswith("metrics/"):
                assert_close(ours.read(key), theirs.read(key), key)
