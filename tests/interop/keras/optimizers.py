"""One small model under each of Keras's optimizers and schedules."""

from functools import partial

import numpy as np

from tests.interop.keras.models import ROWS, STEPS, WARM_UP, chain, floats


def lookup(optimizer, k, L):
    """No id is twice in a batch, and some are in none."""
    layers = [L.Embedding(16, 2, "random_normal"), L.Flatten(), L.Dense(1)]
    ids = np.concatenate([np.random.permutation(16)[: 3 * ROWS] for _ in range(WARM_UP + STEPS)])
    return chain(k, [3], layers, optimizer(k.optimizers), "mse"), ids.reshape(-1, 3), floats(1)


OPTIMIZERS = {
    "amsgrad_3.keras": lambda o: o.Adam(0.05, beta_2=0.5, amsgrad=True, weight_decay=0.1),
    "rmsprop_3.keras": lambda o: o.RMSprop(0.02, momentum=0.5, centered=True, epsilon=1e-3),
    "adadelta_3.keras": lambda o: o.Adadelta(1.0, epsilon=1e-3),
    "adamax_3.keras": lambda o: o.Adamax(o.schedules.PiecewiseConstantDecay([2, 4], [0.05, 0.02, 0.01])),
    "nadam_3.keras": lambda o: o.Nadam(o.schedules.ExponentialDecay(0.05, 2, 0.5, True)),
    "lamb_3.keras": lambda o: o.Lamb(o.schedules.PolynomialDecay(0.05, 3, 0.01, 2, True)),
    "ftrl_3.keras": lambda o: o.Ftrl(
        0.1, l1_regularization_strength=0.01, beta=0.1, l2_shrinkage_regularization_strength=0.1
    ),
    "clipnorm_3.keras": lambda o: o.SGD(o.schedules.InverseTimeDecay(0.3, 2, 0.5), clipnorm=0.2),
    "clipvalue_3.keras": lambda o: o.Adam(o.schedules.CosineDecayRestarts(0.05, 2, m_mul=0.8), clipvalue=0.1),
    "global_clipnorm_3.keras": lambda o: o.Adam(0.05, global_clipnorm=0.2),
    "ema_3.keras": lambda o: o.SGD(
        o.schedules.CosineDecay(0.01, 3, warmup_target=0.2, warmup_steps=4), use_ema=True
    ),
    "named_2.keras": lambda o: "adam",
    "momentum_2.h5": lambda o: o.SGD(0.1, 0.9, global_clipnorm=0.2),
    "legacy_adam_2.h5": lambda o: o.legacy.Adam(0.05, amsgrad=True, decay=0.1),
    "legacy_sgd_2.h5": lambda o: o.legacy.SGD(0.1, 0.9, clipvalue=0.1),
    "legacy_rmsprop_2.h5": lambda o: o.legacy.RMSprop(0.02, epsilon=1e-2),
    "legacy_centered_2.h5": lambda o: o.legacy.RMSprop(0.02, momentum=0.5, centered=True, epsilon=1e-2),
    "legacy_adagrad_2.h5": lambda o: o.legacy.Adagrad(0.1, epsilon=1e-2),
    "legacy_adamax_2.h5": lambda o: o.legacy.Adamax(0.05),
    "legacy_nadam_2.h5": lambda o: o.legacy.Nadam(0.05),
}
OPTIMIZED = {
    file: (int(file.rpartition("_")[2][0]), partial(lookup, optimizer))
    for file, optimizer in OPTIMIZERS.items()
}
