"""Records TensorFlow's answers to `op_cases.py`: `python -m tests.interop.tensorflow.record_ops`."""

from pathlib import Path

import numpy as np

from tests.interop.tensorflow.op_cases import CASES
from tests.reference.record import run
from tests.reference.session import new_session, tf


def sampler_counts(name):
    """Class by class: what is expected of 5 draws, and how often it is among 5 distinct ones."""
    with new_session() as session:
        settings = {"num_true": 1, "num_sampled": 5, "range_max": 12, "seed": 1}
        sampler, classes = getattr(tf.raw_ops, name), np.arange(12)[:, None]
        distinct = sampler(true_classes=classes, unique=True, **settings)
        draws = [session.run(distinct) for _ in range(20_000)]
        return {
            f"{name}/expected": session.run(sampler(true_classes=classes, unique=False, **settings))[1],
            f"{name}/chosen": np.bincount(np.ravel([each[0] for each in draws])) / len(draws),
            f"{name}/mean_expected": np.mean([each[1] for each in draws], 0, float),
        }


if __name__ == "__main__":
    answers = {f"{case.key}/{i}": value for case in CASES for i, value in enumerate(run(case))}
    answers |= sampler_counts("UniformCandidateSampler") | sampler_counts("LogUniformCandidateSampler")
    np.savez_compressed(Path(__file__).parent / "recorded" / "ops.npz", **answers)
