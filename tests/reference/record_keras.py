"""Record Keras's optimizers, and a weights file saved in the middle of training."""

import keras
import numpy as np
import tensorflow as tf

from tests.reference.case import F32, RECORDED, save
from tests.reference.training import DENSE, KERAS, OPTIMIZER_STEPS


def compiled(optimizer):
    model = keras.Sequential([keras.Input([4]), keras.layers.Dense(3)])
    model.set_weights([x.astype(F32) for x in DENSE["variables"].values()])
    model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


def trajectory(model, batches):
    losses = []
    for i in batches:
        model.reset_metrics()
        losses.append(model.train_on_batch(DENSE["data"]["x"][i].astype(F32), DENSE["data"]["y"][i]))
    return [np.array(losses, F32), *model.get_weights()]


if __name__ == "__main__":
    tf.config.threading.set_intra_op_parallelism_threads(1)
    results = {
        f"{name}{arguments}": trajectory(
            compiled(getattr(keras.optimizers, name)(0.125, **arguments)), range(OPTIMIZER_STEPS)
        )
        for name, arguments, _ in KERAS
    }
    model = compiled(keras.optimizers.Adam())
    trajectory(model, range(10, 17))
    model.save_weights(RECORDED / "keras.weights.h5")
    save("keras", results | {"resumed": trajectory(model, range(OPTIMIZER_STEPS))})
