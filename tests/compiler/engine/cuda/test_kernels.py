"""Whole steps, against the NumPy engine."""

import math

import numpy as np
import pytest

from tests.compiler.engine.cuda.cases import CONFIGS, EXACT, assert_engines_agree, sparse_text
from trainops.compiler.engine import load_program
from trainops.compiler.graph.sites import Site
from trainops.compiler.plan.instructions import Access, Buffer, Instruction, Loop, Plan
from trainops.compiler.scalar.formula import trace
from trainops.compiler.ticks import tick_type

# Products, exponentials and logarithms differ in their last bits.
_ROUNDING = 1e-5


@pytest.mark.parametrize("case", EXACT)
def test_steps_give_the_same_bits(device, case):
    assert_engines_agree(EXACT[case], 2 if case == "reductions" else 6)


@pytest.mark.parametrize("name", ["digits_mlp", "digits_conv", "clicks_ftrl", "ratings_mf", "stale_gradient"])
def test_the_examples_train_alike(device, name):
    assert_engines_agree(CONFIGS / f"{name}.yaml", 4, _ROUNDING)


def test_sparse_rows_of_any_length_train_alike_through_a_short_batch(device, tmp_path):
    assert_engines_agree(sparse_text(tmp_path), 7, _ROUNDING)


def test_layers_a_scan_and_an_optimizer_function_train_alike(device):
    spec = {
        "ops": {
            "seen": "nn.GRU(RandomUniform([3, 4, 2]), 2, lengths=[4, 0, 2])",
            "loss": "Mean(seen ** 2)",
            "train": {"op": "Minimize", "loss": "loss", "optimizer": "Nadam", "lr": 0.1, "ema": 0.5},
        },
        "outputs": ["loss", "seen.last"],
        "validate": {"every": 2, "outputs": {"weights": "seen.bias + 0"}, "ema": True},
    }
    assert_engines_agree(spec, 4, _ROUNDING)


def test_a_loop_that_overwrites_its_own_guard_runs_to_its_end(device):
    flags = np.ones(300, bool)
    place = Access(Buffer(flags.dtype, flags.size, "flags"), 0, (1,))
    loop = Loop(flags.shape, trace(lambda x: [~x], [flags.dtype]), (place,), (place,))
    plan = Plan([Instruction(loop, (Access(place.buffer, 150),), Site())])
    program = load_program("cuda", [plan], {"flags": flags}, tick_type())
    program.run(np.zeros(2, tick_type()), math.inf)
    program.download(["flags"])
    assert not flags.any()
