"""Convolutions with enough channels for their adjoints to be gathered, against loops over the taps."""

import itertools

import numpy as np
import pytest

from tests.compiler.engine.support import compute

# Sizes, taps, strides, dilations, margins and groups.
CASES = [
    ((9,), (3,), (1,), (1,), (1, 1), 1),
    ((13,), (4,), (3,), (2,), (0, 5), 1),
    ((14,), (3,), (2,), (2,), (4, 0), 2),
    ((6, 7), (3, 3), (2, 2), (1, 1), (0, 1, 1, 1), 1),
    ((8, 9), (3, 1), (1, 2), (2, 1), (2, 2, 0, 0), 2),
    ((4, 5, 4), (3, 2, 3), (1, 2, 1), (1, 1, 1), (1, 1, 0, 1, 1, 1), 1),
    ((34, 32), (3, 3), (1, 1), (1, 1), (1, 1, 1, 1), 1),
]


def by_taps(x, kernel, strides, dilations, margins, groups, weights):
    """The convolution, its weights, and the gradients of their sum of products."""
    pairs = list(zip(margins[::2], margins[1::2], strict=True))
    padded, taps = np.pad(x, [(0, 0), *pairs, (0, 0)]), kernel.shape[:-2]
    axes = list(zip(padded.shape[1:], taps, strides, dilations, strict=False))
    counts = [(size - (n - 1) * gap - 1) // step + 1 for size, n, step, gap in axes]
    y = np.zeros((len(x), *counts, kernel.shape[-1]))
    g, dx, dk = weights(y.shape), np.zeros(padded.shape), np.zeros(kernel.shape)
    inputs, outputs = kernel.shape[-2], kernel.shape[-1] // groups
    for tap, group in itertools.product(np.ndindex(taps), range(groups)):
        moves = zip(tap, counts, strides, dilations, strict=True)
        spatial = (slice(i * gap, i * gap + (count - 1) * step + 1, step) for i, count, step, gap in moves)
        seen = (slice(None), *spatial, slice(group * inputs, (group + 1) * inputs))
        own = (..., slice(group * outputs, (group + 1) * outputs))
        y[own] += padded[seen] @ kernel[tap][own]
        dx[seen] += g[own] @ kernel[tap][own].T
        dk[tap][own] = padded[seen].reshape(-1, inputs).T @ g[own].reshape(-1, outputs)
    inside = (slice(before, before + size) for (before, _), size in zip(pairs, x.shape[1:], strict=False))
    return y, g, dx[:, *inside], dk


@pytest.mark.parametrize(
    ("case", "engine"), [*((case, "numpy") for case in CASES), (CASES[3], "native"), (CASES[6], "native")]
)
def test_whole_numbers_give_exact_values_and_gradients(case, engine):
    sizes, taps, strides, dilations, margins, groups = case
    random = np.random.default_rng(0)
    x, kernel = (
        random.integers(-3, 4, (2, *sizes, 16 * groups)),
        random.integers(-3, 4, (*taps, 16, 10 * groups)),
    )
    y, g, dx, dk = by_taps(abs(x), kernel, *case[2:], lambda shape: random.integers(-3, 4, shape))
    # The square root has two readers, so the large one is computed straight into its padded form.
    settings = f"{list(strides)}, 'valid', {list(dilations)}, {list(margins)}"
    conv = f"Conv(Sqrt(x * x), k, {settings})"
    outputs = {
        "y": conv,
        "largest": "Max(Sqrt(x * x))",
        "dx": f"Gradient(Sum(Conv(x, k, {settings}) * g), x)",
        "dk": f"Gradient(Sum({conv} * g), k)",
    }
    got = compute(outputs, engine, x=np.float32(x), k=np.float32(kernel), g=np.float32(g))
    for name, expected in {"y": y, "largest": 3, "dx": dx, "dk": dk}.items():
        np.testing.assert_array_equal(got[name], expected, name)


def test_a_transposed_convolution_is_the_adjoint_of_a_plain_one():
    random = np.random.default_rng(0)
    x, kernel = np.zeros((2, 12, 10, 8)), random.integers(-3, 4, (4, 3, 8, 9))
    _, g, dx, _ = by_taps(
        x, kernel, (2, 2), (1, 1), (1, 1, 0, 1), 1, lambda shape: random.integers(-3, 4, shape)
    )
    got = compute({"y": "ConvTranspose(g, k, 2, 'same')"}, "numpy", g=np.float32(g), k=np.float32(kernel))
    np.testing.assert_array_equal(got["y"], dx)
