"""What docs/tensorflow.md says of Keras, against recordings of Keras."""

import re
from pathlib import Path

import numpy as np
import pytest

import trainops
from tests.ops.support import assert_close, start
from tests.ops.test_optimizers import spec_of
from tests.reference.case import F32, RECORDED, recorded
from tests.reference.training import DENSE, KERAS, OPTIMIZER_STEPS

PAGE = Path(__file__).parents[2] / "docs/tensorflow.md"


def check(run, key):
    losses = np.array([record["loss"] for record in run.step(OPTIMIZER_STEPS)])
    for ours, theirs in zip([losses, run.read("w"), run.read("b")], recorded("keras")[key], strict=True):
        assert_close(ours, theirs, 32, key, of_largest=True)


@pytest.mark.parametrize(("name", "arguments", "settings"), KERAS)
def test_optimizer(name, arguments, settings):
    check(start(**spec_of(DENSE, {"lr": 0.125, **settings}, F32)), f"{name}{arguments}")


def test_the_manuals_example_trains_on_as_keras_does(tmp_path):
    (tmp_path / "resume.yaml").write_text(
        re.search(r"```yaml\n(# resume.yaml.*?)```", PAGE.read_text(), re.S)[1]
    )
    np.savez(tmp_path / "data.npz", **{name: np.concatenate(x) for name, x in DENSE["data"].items()})
    with trainops.Run(
        trainops.load_spec(tmp_path / "resume.yaml"), restore=RECORDED / "keras.weights.h5"
    ) as run:
        check(run, "resumed")
        assert run.read("optimizer/vars/0") == 7 + OPTIMIZER_STEPS
