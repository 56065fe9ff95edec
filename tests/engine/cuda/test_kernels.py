"""Whole steps, against the NumPy engine."""

import pytest

from tests.engine.cuda.cases import CONFIGS, EXACT, assert_engines_agree, sparse_text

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
