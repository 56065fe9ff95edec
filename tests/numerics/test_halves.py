"""The integer conversions of 16-bit floats, against NumPy's and ml_dtypes', on every value and every tie."""

import ml_dtypes
import numpy as np
import pytest

from trainops.compiler.scalar import halves
from trainops.compiler.scalar.reference import bare_calls

EVERY_PATTERN = np.arange(1 << 16, dtype=np.uint16)
pytestmark = pytest.mark.parametrize("dtype", [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)], ids=str)


def assert_same(found, expected):
    bits, numbers = f"u{expected.itemsize}", expected == expected
    assert np.array_equal(found == found, numbers)
    assert np.array_equal(found.view(bits)[numbers], expected.view(bits)[numbers])


def test_widening(dtype):
    with np.errstate(all="ignore"):
        (found,) = bare_calls(halves.widening(dtype))([EVERY_PATTERN.astype(np.int32)])
        assert_same(found, EVERY_PATTERN.view(dtype).astype(np.float32))


def test_narrowing(dtype):
    tops = np.arange(1 << 20, dtype=np.uint32) << 12
    values = np.concatenate([tops - 1, tops, tops + 1]).view(np.float32)
    with np.errstate(all="ignore"):
        (bits,) = bare_calls(halves.narrowing(dtype))([values])
        assert_same(bits.astype(np.uint16).view(dtype), values.astype(dtype))
