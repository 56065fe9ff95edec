"""Trains the models that the modules here describe, in Keras, and records them in `recorded.tar.xz`.

For each there is the file before and after five steps, and the data, the predictions and the logs between.
It needs tensorflow, keras and tf-keras, which the tests do not. Its arguments are the files to record anew.
"""

import sys

import keras
import numpy as np
import tensorflow as tf
import tf_keras

from tests.interop.keras.archive import record_all
from tests.interop.keras.models import MODELS, ROWS, STEPS, WARM_UP
from tests.interop.keras.optimizers import OPTIMIZED
from tests.interop.keras.rarer_models import RARER


def step(model, x, y, number):
    rows = slice(number * ROWS, (number + 1) * ROWS)
    model.reset_metrics()
    return model.train_on_batch(*tf.nest.map_structure(lambda each: each[rows], (x, y)), return_dict=True)


def record(described, path):
    version, build = described
    library = keras if version == 3 else tf_keras
    library.backend.clear_session()
    library.utils.set_random_seed(0)
    model, x, y = build(library, library.layers)
    for number in range(WARM_UP * (y is not None)):
        step(model, x, y, number)
    model.save(path)
    arrays = {}
    for kind, values in {"x": x, "y": y, "prediction": model(x)}.items():
        listed = tf.nest.flatten([] if values is None else values)
        arrays |= {f"{kind}/{i}": np.asarray(each)[WARM_UP * ROWS :] for i, each in enumerate(listed)}
    if y is not None:
        logs = [step(model, x, y, WARM_UP + number) for number in range(STEPS)]
        arrays |= {f"log/{key}": [log[key] for log in logs] for key in logs[0]}
        model.save(path.with_name(f"after_{path.name}"))
    np.savez(f"{path}.npz", **arrays)


if __name__ == "__main__":
    known = MODELS | RARER | OPTIMIZED
    record_all({name: known[name] for name in sys.argv[1:] or known}, record)
