"""What an import writes, what it refuses, and the files of other versions."""

import io
import json
import zipfile

import h5py
import numpy as np
import pytest

import trainops
from trainops.checkpoint import open_checkpoint


def rewritten(model, config=None, members=None):
    """Makes the model a copy whose configuration `config` has changed in place, or with other `members`."""
    with zipfile.ZipFile(model.model) as archive:
        held = {name: archive.read(name) for name in archive.namelist()}
    if config:
        config(parsed := json.loads(held["config.json"]))
        held["config.json"] = json.dumps(parsed)
    model.model = model.folder / "changed.keras"
    with zipfile.ZipFile(model.model, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (held | (members or {})).items():
            archive.writestr(name, content)
    return model


def layer(config, number):
    return config["config"]["layers"][number]["config"]


def refusal(model, **options):
    with pytest.raises(trainops.InputError) as caught:
        model.imported(**options)
    assert not model.spec.exists() and not model.save.exists()
    return str(caught.value)


def predicted(model, imported):
    spec = model.loaded(imported, fetch=["prediction"])
    return trainops.evaluate(spec, restore=model.save, engine="numpy").values["prediction"]


def test_the_spec_reads_like_the_model(recording):
    model = recording("images_3.keras")
    assert (imported := model.imported()).outputs == ["loss", "accuracy", "top_2", "prediction"]
    assert imported.command.endswith("y=@FILE --fetch loss --fetch accuracy --fetch top_2")
    lines = model.spec.read_text().splitlines()
    assert "  x: {dtype: float32, shape: [null, 7, 7, 2]}" in lines
    assert "  conv2d: nn.Conv(zero_padding2d, 4, 3, strides=2, padding='same', use_bias=false)" in lines
    assert "  batch_normalization: nn.BatchNorm(conv2d, momentum=0.8)" in lines
    assert "keras.LSTM" not in "".join(lines)


def test_all_that_is_unsupported_is_listed_at_once(recording):
    assert refusal(recording("unsupported_3.keras")).splitlines()[1:5] == [
        "  the layer 'function' (Lambda): it holds Python code, which is never run",
        "  the layer 'own' (mine>Dense): this kind of layer is unknown",
        "  the layer 'memory' (LSTM): stateful=True",
        "  the layer 'last' (Dense): the activation '__lambda__'",
    ]


def test_a_class_of_the_users_is_not_taken_for_the_built_in_one_of_its_name(recording):
    own = {"module": None, "registered_name": "Dense"}
    model = rewritten(recording("dense_3.keras"), lambda x: x["config"]["layers"][1].update(own))
    assert "the layer 'first' (__main__.Dense): this kind of layer is unknown" in refusal(model)


def test_a_setting_of_a_later_keras_is_refused_if_it_is_in_use(recording):
    model = rewritten(recording("dense_3.keras"), lambda x: layer(x, 1).update(twist=0, spin=True))
    assert "the layer 'first' (Dense): spin=True\n" in refusal(model)


def test_what_only_training_needs_can_be_left_out(recording):
    def customise(config):
        config["compile_config"]["loss"] = {"class_name": "function", "config": "my_loss"}
        config["compile_config"]["optimizer"]["config"]["gradient_accumulation_steps"] = 4

    model = rewritten(recording("dense_3.keras"), customise)
    message = refusal(model)
    assert (
        "the loss 'my_loss'" in message and "the optimizer 'Adam': gradient_accumulation_steps=4" in message
    )
    imported = model.imported(fetch=["prediction"])
    assert (list(imported.feeds), "train" in imported.ops) == (["x"], False)
    np.testing.assert_allclose(predicted(model, imported), model.arrays("prediction")["0"], atol=1e-6)


def test_a_cut_gets_past_a_lambda_and_a_fetch_stops_short(recording):
    def add_lambda(config):
        code = {"class_name": "Lambda", "config": {"name": "scale", "trainable": True, "function": "code"}}
        config["config"]["layers"].insert(1, code)

    model = rewritten(recording("dense_3.keras"), add_lambda)
    imported = model.imported(cut=["scale"], fetch=["first"])
    assert (list(imported.feeds), list(imported.variables)) == (["scale"], ["first/kernel", "first/bias"])
    found = trainops.evaluate(model.loaded(imported), restore=model.save, engine="numpy").values["first"]
    with open_checkpoint(model.model) as file:
        kernel, bias = (file.read(f"layers/dense/vars/{i}") for i in range(2))
    np.testing.assert_allclose(found, np.tanh(model.arrays("x")["0"] @ kernel + bias), atol=1e-6)


def test_frozen_layers_stay_frozen_in_a_spec_that_includes_the_model(recording):
    model = recording("nested_3.keras")
    model.imported(fetch=["prediction"])
    (tuning := model.folder / "tuning.yaml").write_text(
        "include: [spec.yaml]\n"
        "ops: {train: {op: Minimize, loss: Sum(prediction), optimizer: GradientDescent, lr: 1}}"
    )
    with trainops.Run(
        trainops.load_spec(tuning, feeds={"x": model.arrays("x")["0"]}), restore=model.save, engine="numpy"
    ) as run:
        run.step()
        run.save(tuned := model.folder / "tuned.h5")
    with open_checkpoint(model.save) as before, open_checkpoint(tuned) as after:
        moved = {key for key in before.entries if not np.array_equal(before.read(key), after.read(key))}
    assert "head/dense_2/kernel" in moved
    assert not [key for key in moved if key.startswith(("frozen/", "base/dense_1/"))]


def test_state_that_does_not_fit_the_trainable_weights_starts_afresh(recording, caplog):
    model = rewritten(recording("dense_3.keras"), lambda x: layer(x, 1).update(trainable=False))
    model.imported()
    assert "the optimizer starts afresh" in caplog.text
    with open_checkpoint(model.save) as file:
        assert file.read("train/_count") == 0 and not file.read("train/dense/kernel/m").any()
        assert "train/first/kernel/m" not in file.entries


def test_the_rate_is_the_saved_one_and_not_that_of_the_optimizers_name(recording):
    model = rewritten(recording("dense_3.keras"), lambda x: x["compile_config"].update(optimizer="adam"))
    model.imported()
    assert "optimizer: Adam, lr: 0.02, beta1: 0.9, beta2: 0.999, epsilon: 1.0e-07}" in model.spec.read_text()


def test_names_stay_text(recording):
    def rename(config):
        layer(config, 1)["name"], layer(config, 2)["name"] = "it's: {i} #x", "train"

    model = rewritten(recording("dense_3.keras"), rename)
    np.testing.assert_allclose(predicted(model, model.imported()), model.arrays("prediction")["0"], atol=1e-6)


def test_an_unzipped_archive_with_the_paths_of_windows(recording):
    model = recording("dense_3.keras")
    with zipfile.ZipFile(model.model) as archive:
        archive.extractall(folder := model.folder / "unzipped")
    with h5py.File(folder / "model.weights.h5", "r+") as file:
        for name in list(file["layers"]):
            file.move(f"layers/{name}", f"_layer_checkpoint_dependencies\\{name}")
    model.model = folder
    np.testing.assert_allclose(predicted(model, model.imported()), model.arrays("prediction")["0"], atol=1e-6)


def test_noise_is_drawn_only_while_training(recording):
    model = recording("noisy_3.keras")
    spec = model.loaded(model.imported())
    with trainops.Run(spec, restore=model.save, engine="numpy") as run:
        found = np.concatenate([record["prediction"] for record in run.step(5)])
    assert 0.3 < np.mean(found == 0) < 0.7
    assert not np.isclose(found, 2 * model.arrays("prediction")["0"]).any()


def test_each_image_has_a_draw_of_its_own_and_none_in_a_prediction(recording):
    def widen(config):
        (found,) = (x for x in config["config"]["layers"] if x["class_name"] == "RandomBrightness")
        found["config"].update(factor=0.25, value_range=[-50, 50])

    model = rewritten(recording("augmented_3.keras"), widen)
    model.imported(fetch=["random_brightness"])
    spec = trainops.load_spec(model.spec, feeds={"x": np.zeros((500, 6, 5, 2))})
    with trainops.Run(spec, restore=model.save, engine="numpy") as run:
        shifts = run.step()[0]["random_brightness"].reshape(500, -1)
    assert (shifts == shifts[:, :1]).all()
    np.testing.assert_allclose(np.quantile(shifts, [0, 0.25, 0.5, 1]), [-25, -12.5, 0, 25], atol=3)
    assert not trainops.evaluate(spec, restore=model.save, engine="numpy").values["random_brightness"].any()


def test_targets_in_another_layout_are_refused(recording):
    model = recording("dense_3.keras")
    model.imported()
    spec = trainops.load_spec(model.spec, feeds={"x": np.zeros((4, 3)), "y": np.zeros((4, 1))})
    with pytest.raises(trainops.InputError, match=r"\[4, 3\], not \[4, 1\]"):
        trainops.evaluate(spec, restore=model.save, engine="numpy")


def emptied():
    h5py.File(content := io.BytesIO(), "w").close()
    return content.getvalue()


def loop(config):
    config["config"]["layers"][1]["inbound_nodes"][0]["args"][0]["config"]["keras_history"][0] = "dense_2"


def doubling(config):
    """Each model calls the next one twice, and the last does nothing."""
    start = {"class_name": "InputLayer", "config": {"name": "in", "batch_shape": [None, 3]}}
    layers = [start]
    for level in range(40):
        inner = {"class_name": "Sequential", "shared_object_id": level}
        layers = [start, inner | {"config": {"name": "inner", "layers": layers}}, inner]
    config.update(class_name="Sequential", config={"layers": layers})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"members": {"config.json": "{"}}, "damaged, or not a Keras model: Expecting"),
        ({"members": {"config.json": "[" * 100_000}}, "damaged, or not a Keras model"),
        ({"members": {"config.json": "[]"}}, "its configuration is malformed"),
        ({"members": {"config.json": bytes(80 << 20)}}, "decompression bomb"),
        ({"members": {"model.weights.h5": b"weights"}}, "damaged"),
        ({"members": {"model.weights.h5": emptied()}}, "the file has 0 weights for it, where 2 belong"),
        ({"config": lambda x: x["config"].pop("input_layers")}, "its configuration lacks 'input_layers'"),
        ({"config": lambda x: layer(x, 1).pop("units")}, "'dense' (Dense): its settings are malformed"),
        ({"config": lambda x: x.update(class_name="Mine")}, "joined by Python code"),
        ({"config": loop}, "cycle"),
        ({"config": doubling}, "it calls layers over"),
    ],
)
def test_damaged_archives(recording, change, message):
    assert message in refusal(rewritten(recording("tied_3.keras"), **change))


def test_weights_alone_are_no_model(recording):
    model = recording("dense_3.keras")
    with zipfile.ZipFile(model.model) as archive:
        (weights := model.folder / "dense.weights.h5").write_bytes(archive.read("model.weights.h5"))
    model.model = weights
    assert "holds weights but no model" in refusal(model)


def test_an_import_never_replaces_the_model(recording):
    model = recording("dense_2.h5")
    with pytest.raises(trainops.InputError, match="the model"):
        trainops.import_model(model.model, spec=model.spec, save=model.model)
