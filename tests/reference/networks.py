"""Cases for the ops of networks that tf.raw_ops lacks. record_networks.py asks PyTorch and Keras."""

import itertools

import numpy as np

from tests.reference.case import F16, F32, F64, I32, Case, Draws

draw = Draws(11)
CASES = []


def add(ops, **arguments):
    CASES.extend(Case(op, **arguments) for op in ops.split())


add("Zeros Ones", shape=[2, 3])
add("Zeros Ones", shape=[], dtype=I32)
add("IdentityN", input=[draw(2), draw(1, 3)])
add("Silu", features=draw(2, 5, low=-6, high=6))
add("Silu", features=np.array([-200, -20, 0, 200], F32))

add("LogSumExp", input=draw(2, 3))
add("LogSumExp", input=draw(2, 3, 2), axis=[0, -1], keep_dims=True)
add("LogSumExp", input=draw(2, 3, low=900, high=1000, dtype=F32), axis=-1)
add("LogSumExp", input=draw(2, 40, dtype=F16), axis=1)
add(
    "LogSumExp",
    input=np.array([[-np.inf, -np.inf], [np.inf, 1], [np.nan, 0], [-np.inf, 2]]),
    axis=1,
    smooth=False,
)

for direction in ("ASCENDING", "DESCENDING"):
    add("Sort ArgSort", values=draw(2, 4, 3), axis=1, direction=direction)
    add("Sort ArgSort", values=draw.below(3, 2, 20), direction=direction)
    add("Sort ArgSort", values=np.array([1, np.nan, -np.inf, 1, np.inf], F16), direction=direction)

for causal in (False, True):
    add("Attention", query=draw(2, 2, 3, 4), key=draw(2, 1, 5, 4), value=draw(2, 1, 5, 2), causal=causal)
    mask = np.array([[[1, 1, 0], [0, 0, 0], [0, 0, 1]], [[0, 1, 1], [1, 0, 1], [1, 1, 1]]])
    add("Attention", query=draw(2, 3, 2), key=draw(2, 3, 2), value=draw(2, 3, 4), mask=mask, causal=causal)
add(
    "Attention", query=draw(4, 2), key=draw(3, 2), value=draw(3, 1), mask=np.array([1, 0, 1], bool), scale=0.3
)
add("Attention", query=draw(2, 4, 2), key=draw(3, 2), value=draw(3, 2), bias=draw(2, 1, 3))
barred = np.array([[0, -np.inf], [-np.inf, -np.inf]], F32)
add("Attention", **{name: draw(2, 3, dtype=F32) for name in ("query", "key", "value")}, bias=barred)
add("Attention", **{name: draw(2, 9, 8, dtype=F16) for name in ("query", "key", "value")}, causal=True)

labels = np.array([[2, 0, -100], [-100, 3, 3]])
for smoothing, weights in itertools.product((0, 0.2), [(), (4,), (2, 3), (2, 3, 1)]):
    given = {"label_smoothing": smoothing} | ({"weights": draw(*weights, low=0.1)} if weights else {})
    add("CrossEntropy", logits=draw(2, 3, 4), labels=labels, **given)
    chances = draw(2, 3, 4, low=0.1)
    add("CrossEntropy", logits=draw(2, 3, 4), labels=chances / chances.sum(-1, keepdims=True), **given)
add("CrossEntropy", logits=draw(3, 3), labels=np.array([1, 0, 1], I32), weights=draw(3, low=0.1))
add("CrossEntropy", logits=draw(4, 3), labels=np.array([1, 0, 2, 0]), ignore_index=0)
add("CrossEntropy", logits=draw(3), labels=np.array(1))
add("CrossEntropy", logits=np.array([[900, -np.inf, 0], [1, 2, -np.inf]], F32), labels=np.array([2, 0]))
add("CrossEntropy", logits=draw(9, 30, dtype=F16), labels=draw.below(30, 9))

for sizes, taps in [((7,), (3,)), ((5, 6), (2, 3)), ((4, 3, 4), (3, 2, 2))]:
    for padding, step in itertools.product(("valid", "SAME"), ({}, {"strides": 2}, {"dilation_rate": 2})):
        x = draw(2, *(size + 1 for size in sizes), 2)
        add("Conv ConvTranspose", x=x, kernel=draw(*taps, 2, 2), padding=padding, **step)
    margins = [[1, 0], [0, 2], [1, 1]][: len(sizes)]
    for inputs in (1, 2):
        add("Conv", x=draw(1, *sizes, 4), kernel=draw(*taps, inputs, 8), paddings=margins)
    add(
        "ConvTranspose", x=draw(1, *sizes, 4), kernel=draw(*taps, 3, 4), strides=2, paddings=margins, groups=2
    )
add("Conv", x=draw(2, 6, 2), kernel=draw(3, 2, 3), padding="causal", dilation_rate=2)
add("Conv", x=draw(2, 6, 2), kernel=draw(3, 2, 3), padding="causal", strides=2)
add("Conv ConvTranspose", x=draw(1, 5, 4, 3, dtype=F32), kernel=draw(3, 2, 3, 3, dtype=F32), strides=[2, 1])
for size, padding, extra in itertools.product((1, 2, 3, 4, 5), ("valid", "same"), (None, 0, 2)):
    given = {} if extra is None else {"output_padding": extra}
    add("ConvTranspose", x=draw(1, 3, 1), kernel=draw(size, 2, 1), strides=3, padding=padding, **given)

# TensorFlow has these two, but loses digits: at both ends of Erfinv, and in the float32 sums of CTCLoss.
add("Erfinv", x=draw(20, low=-0.95, high=0.95))
for dtype in (F64, F32):
    edges = [0, 1, -1, 1.5, np.nan, 1e-30, -1e-5, 0.5, 0.9999, 1 - np.finfo(dtype).epsneg]
    add("Erfinv", x=np.array(edges, dtype), smooth=False)

places, lengths = np.array([[0, 0], [0, 1], [0, 2], [2, 0]]), np.array([7, 2, 4])
add(
    "CTCLoss",
    inputs=draw(7, 3, 3),
    labels_indices=places,
    labels_values=np.array([1, 1, 0, 0]),
    sequence_length=lengths,
    smooth=False,
)

for shape in [(2, 7, 2), (2, 5, 6, 2), (1, 4, 5, 4, 2)]:
    add("MaxPooling AveragePooling", x=draw(*shape), size=3, strides=2, paddings=[[1, 1]] * (len(shape) - 2))
add("MaxPooling", x=draw(2, 6, 7, 2), size=[2, 3], dilation_rate=2)

for method in ("linear", "cubic"):
    for coordinates in ("half_pixel", "align_corners"):
        add("Resize", x=draw(1, 2, 4, 5), sizes=[7, 3], axes=[2, 3], method=method, coordinates=coordinates)
add("Resize", x=draw(1, 2, 9, 8), sizes=[4, 3], axes=[2, 3], antialias=True, exclude_outside=True)
add(
    "Resize",
    x=draw(1, 2, 3, 5),
    sizes=[7, 3],
    axes=[2, 3],
    method="nearest",
    coordinates="asymmetric",
    rounding="floor",
)
