import numpy as np
import pytest
from numpy import inf, nan

from tests.checkpoint.support import saved
from trainops.base import dtypes
from trainops.errors import InputError
from trainops.toolbox import diff_checkpoints


@pytest.fixture
def compare(tmp_path):
    def compare(a, b, **tolerances):
        first = saved(tmp_path / "a.h5", {"w": a}, step=1, notes={"spec": "a"})
        return diff_checkpoints(first, saved(tmp_path / "b.safetensors", {"w": b}, step=2), **tolerances)

    return compare


@pytest.mark.parametrize("dtype", ["float64", "bfloat16", "complex64"])
def test_equal_tensors_are_the_same_whatever_the_step_and_the_format(compare, dtype):
    values = np.array([1, nan, inf, -inf]).astype(dtypes.named(dtype))
    comparison = compare(values, values)
    assert (comparison.same, comparison.differences) == (True, [])


@pytest.mark.parametrize(
    ("a", "b"),
    [([1.0], [[1.0]]), ([1.0], [1]), ([nan], [1.0]), ([1.0], [nan]), ([1.0], [inf]), ([inf], [-inf])],
)
def test_no_tolerance_excuses_a_shape_a_dtype_a_nan_or_an_infinity(compare, a, b):
    assert not compare(a, b, rtol=1e9, atol=1e9).same


@pytest.mark.parametrize(
    ("a", "b", "largest"),
    [
        (2**62, 2**62 + 1, 1),
        (-(2**63), 2**63 - 1, 2**64 - 1),
        (np.uint8(1), np.uint8(255), 254),
        (np.float16(-60000), np.float16(60000), 120000),
        (np.complex64(3), np.complex64(4j), 5),
        (True, False, 1),
        (1.0, 1 + 2**-52, 2**-52),
    ],
)
def test_the_largest_difference_is_exact(compare, a, b, largest):
    [found] = compare(a, b).differences
    assert (found.largest, found.tolerated) == (largest, False)


def test_differences_are_counted_and_placed_across_blocks(compare):
    a = np.zeros((1100, 1000), np.float32)
    b = a.copy()
    b[0, 1], b[600, 7], b[1099, 0], b[1099, 1] = 0.25, -3, 2, nan
    [found] = compare(a, b, atol=0.5).differences
    assert (found.largest, found.index, found.beyond_tolerance, found.nan_against_number) == (
        3,
        (600, 7),
        2,
        1,
    )


def test_the_tolerance_is_atol_plus_rtol_times_b(compare):
    assert compare(5.0, 8.0, atol=1, rtol=0.25).same
    assert not compare(8.0, 5.0, atol=1, rtol=0.25).same
    with pytest.raises(InputError, match="0 or more"):
        compare(1, 2, atol=nan)
