"""The library's layers and optimizers, against recordings of Keras 3."""

import numpy as np
import pytest

import trainops
from tests.functions import keras_cases as cases
from tests.spec.support import load, records
from trainops.checkpoint import open_checkpoint
from trainops.spec.functions import library


def recorded(title, folder=""):
    with np.load(cases.RECORDED) as arrays:
        start = f"{title}:{folder}"
        return {key.removeprefix(start): arrays[key] for key in arrays if key.startswith(start)}


def assert_close(ours, theirs, what):
    assert ours.shape == theirs.shape, what
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5 * max(np.abs(theirs).max(), 1), err_msg=what)


def test_every_layer_that_owns_variables_and_every_optimizer_has_a_case():
    parts = {"nn.SplitHeads", "nn.JoinHeads"}
    called = {case.call.partition("(")[0] for case in cases.LAYERS.values()}
    assert {x.name for x in library("nn").read_all() if x.owns_variables} == called | parts
    assert set(library("optimizers").optimizer_names()) == {x.split()[0] for x in cases.OPTIMIZERS}


@pytest.mark.parametrize("title", cases.LAYERS)
def test_a_layer_has_the_values_and_gradients_of_keras(title):
    case, gradients = cases.LAYERS[title], recorded(title, "gradient/")
    weights = {f"y/{name}".split("//")[-1]: x for name, x in recorded(title, "before/").items()}
    np.savez("weights.npz", x=np.float32(cases.normal(case.shape, title)), **weights)
    shared = ", kernel: {}" * ("kernel" in weights)
    spec = f"variables: {{x: {{}}{shared}}}\nops:\n  y: {case.call}\n  loss: Sum(Sin(y))"
    names = {name: f"y.{name.replace('/', '.')}" for name in gradients} | {"x": "x", "/kernel": "kernel"}
    fetches = {name: f"Gradient(loss, {names[name]})" for name in gradients}
    fetches |= {"y": "y"} | {name: f"y.{name}" for name in recorded(title, "after/")}
    [found] = records(spec, fetch=list(fetches.values()), restore="weights.npz")
    for name, theirs in {"y": recorded(title)["y"], **gradients, **recorded(title, "after/")}.items():
        assert_close(found[fetches[name]], theirs, name)


def test_batch_norm_uses_its_averages_under_infer():
    weights = {f"y/{name}": x for name, x in recorded("batch", "before/").items()}
    np.savez("weights.npz", x=np.float32(cases.normal(cases.LAYERS["batch"].shape, "batch")), **weights)
    spec = load("variables: {x: {}}\nops: {y: nn.BatchNorm(x)}\noutputs: [y]")
    assert_close(
        trainops.evaluate(spec, restore="weights.npz", engine="numpy").values["y"],
        recorded("batch")["inferred"],
        "y",
    )


@pytest.mark.parametrize("title", cases.OPTIMIZERS)
def test_an_optimizer_takes_the_steps_of_keras_with_a_restore_between(title):
    spec = trainops.load_spec(
        {
            "variables": {name: {"init": cases.start(name).tolist()} for name in cases.VARIABLES},
            "feeds": {f"{name}_target": cases.target(name).tolist() for name in cases.VARIABLES},
            "ops": {
                "loss": " + ".join(f"Sum(Square({name} - step * {name}_target))" for name in cases.VARIABLES),
                "train": {
                    "op": "Minimize",
                    "loss": "loss",
                    "optimizer": title.split()[0],
                    **cases.OPTIMIZERS[title],
                },
            },
        }
    )
    for restore in (None, "saved.h5"):
        engine = "native" if restore and title == "Nadam set" else "numpy"
        with trainops.Run(spec, restore=restore, engine=engine) as run:
            run.step(cases.STEPS // 2)
            run.save("saved.h5")
    with open_checkpoint("saved.h5") as saved:
        for key, theirs in recorded(title).items():
            # The defaults take small steps, so it is the distance travelled that must agree.
            start = cases.start(key.removeprefix("train/").removesuffix("/ema"))
            error, travelled = np.abs(saved.read(key) - theirs).max(), np.abs(theirs - start).max()
            assert error <= 1e-4 * travelled + 4 * np.spacing(np.abs(theirs).max()), key
