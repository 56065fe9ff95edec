"""Cases for products, losses, normalisation, convolution and pooling."""

import itertools

import numpy as np

from tests.reference.case import BF16, C128, F16, F32, F64, I32, I64, Case, Draws

draw = Draws(3)
CASES = []


def add(ops, **arguments):
    CASES.extend(Case(op, **arguments) for op in ops.split())


for flip_a, flip_b in itertools.product((False, True), repeat=2):
    a, b = (2, 3)[:: -1 if flip_a else 1], (3, 4)[:: -1 if flip_b else 1]
    add("MatMul", a=draw(*a), b=draw(*b), transpose_a=flip_a, transpose_b=flip_b)
    add("BatchMatMulV2", x=draw(2, 1, *a), y=draw(3, *b), adj_x=flip_a, adj_y=flip_b)
for dtype in (F32, F16, BF16, I32, C128):
    add("MatMul", a=draw(7, 19, high=5, dtype=dtype), b=draw(19, 9, high=5, dtype=dtype))
add("MatMul", a=draw(2, 0), b=draw(0, 3))
add("MatMul", a=draw(0, 2), b=draw(2, 3))
add("MatMul", a=np.array([[np.inf, 1], [np.nan, 0], [1, 2]], F32), b=np.array([[0, 1], [1, 1]], F32))
add("BatchMatMul BatchMatMulV2", x=draw(2, 2, 3), y=draw(2, 3, 2))
add("BatchMatMulV2", x=draw(2, 2, 3), y=draw(3, 2))
add("BatchMatMulV2", x=draw(2, 3), y=draw(2, 3, 2))
add("BatchMatMulV3", x=draw(2, 2, 3), y=draw(2, 2, 3), Tout=F64, adj_y=True)
int8 = np.dtype("int8")
add("BatchMatMulV3", x=draw(1, 2, 3, high=99, dtype=int8), y=draw(1, 3, 2, high=99, dtype=int8), Tout=I32)
for equation, *shapes in [
    ("bij,bjk->bik", (2, 2, 3), (2, 3, 2)),
    ("bqhd,bkhd->bhqk", (2, 3, 2, 2), (2, 1, 2, 2)),
    ("i,j->ji", (2,), (3,)),
    ("ij,ij->", (2, 3), (2, 3)),
    ("ijk,l->ki", (2, 3, 2), (2,)),
    ("ijk->ki", (2, 3, 4)),
    ("...ij,jk->...ik", (2, 2, 2, 3), (3, 2)),
    ("...i,...i->...", (2, 1, 3), (4, 3)),
    ("ii->i", (3, 3)),
    ("iji,j->", (3, 2, 3), (2,)),
]:
    add("Einsum", inputs=[draw(*shape) for shape in shapes], equation=equation)
for lower, upper in [(-1, 0), (1, -1), (0, 0), (1, 2)]:
    add("MatrixBandPart", input=draw(2, 3, 4), num_lower=lower, num_upper=upper)

extreme = np.array([[1e4, 0, -1e4], [-np.inf, 0, 1], [-900, -900, -901], [np.nan, 0, 0]], F32)
for logits in (draw(2, 2, 3), draw(4), draw(3, 37, dtype=F32), draw(2, 5, dtype=F16), extreme, draw(0, 3)):
    add("Softmax LogSoftmax", logits=logits)
for logits in (draw(4, 3), draw(4, 3, dtype=F16), extreme, draw(0, 3)):
    add(
        "SparseSoftmaxCrossEntropyWithLogits",
        features=logits,
        labels=np.array([2, 1, 0, 1], I64)[: len(logits)],
    )
for logits in (draw(2, 3), extreme[::2]):
    labels = np.array([[0.2, 0.5, 0.3], [0.7, 0.2, 0.1]], logits.dtype)
    add("SoftmaxCrossEntropyWithLogits", features=logits, labels=labels)
    add("SoftmaxCrossEntropyWithLogits", features=logits, labels=labels[:1])
    add("SigmoidCrossEntropyWithLogits", labels=labels, logits=logits)
add("SigmoidCrossEntropyWithLogits", labels=np.array([0.0, 1, 0.3]), logits=np.zeros(3))
add("BiasAdd", value=draw(2, 2, 3), bias=draw(3))
add("BiasAdd", value=draw(2, 3, 2, 2), bias=draw(3), data_format="NCHW")
for dtype in (F64, F32):
    add(
        "LayerNorm",
        x=draw(2, 2, 5, dtype=dtype),
        scale=draw(5, dtype=dtype),
        offset=draw(5, dtype=dtype),
        epsilon=0.25,
    )
add("LayerNorm", x=draw(2, 5), epsilon=1e-5)
for dtype, data_format, is_training, factor in [
    (F64, "NHWC", True, 1.0),
    (F64, "NCHW", True, 0.25),
    (F64, "NHWC", False, 1.0),
    (F32, "NCHW", False, 0.25),
    (F32, "NHWC", True, 0.25),
    (F16, "NHWC", True, 1.0),
]:
    wide = F32 if dtype == F16 else dtype
    add(
        "FusedBatchNormV3",
        x=draw(2, 3, 2, 3, dtype=dtype),
        **{name: draw(3, low=0.5, dtype=wide) for name in ("scale", "offset", "mean", "variance")},
        epsilon=0.125,
        exponential_avg_factor=factor,
        data_format=data_format,
        is_training=is_training,
    )

FILTERS = "Conv2D DepthwiseConv2dNative"
images, ones, twos = draw(2, 6, 5, 2), [1, 1, 1, 1], [1, 2, 2, 1]
first = np.ascontiguousarray(images.transpose(0, 3, 1, 2))
for padding in ("SAME", "VALID"):
    add(FILTERS, input=images, filter=draw(2, 3, 2, 2), strides=ones, padding=padding)
    add(FILTERS, input=images, filter=draw(3, 2, 2, 1), strides=twos, padding=padding)
    add(FILTERS, input=images, filter=draw(2, 2, 2, 2), strides=ones, padding=padding, dilations=[1, 3, 2, 1])
    for window, strides in [(twos, twos), ([1, 3, 2, 1], [1, 2, 1, 1]), ([1, 1, 4, 1], [1, 4, 3, 1])]:
        add("MaxPool", input=images, ksize=window, strides=strides, padding=padding)
        add("AvgPool", value=images, ksize=window, strides=strides, padding=padding)
add("Conv2D", input=images, filter=draw(1, 1, 2, 3), strides=[1, 4, 3, 1], padding="SAME")
add("Conv2D", input=images, filter=draw(7, 7, 2, 1), strides=ones, padding="SAME")
add("Conv2D", input=draw(2, 3, 3, 4), filter=draw(2, 2, 2, 6), strides=ones, padding="VALID")
add("Conv2D", input=draw(0, 3, 3, 2), filter=draw(2, 2, 2, 1), strides=ones, padding="VALID")
explicit = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 2, 1, 0, 1, 0, 0]}
add(FILTERS, input=images, filter=draw(3, 2, 2, 2), strides=twos, **explicit)
add("MaxPool", input=images, ksize=[1, 3, 2, 1], strides=twos, **explicit)
nchw = {"data_format": "NCHW", "padding": "SAME", "strides": [1, 1, 2, 2]}
add(FILTERS, input=first, filter=draw(3, 2, 2, 2), **nchw)
add("MaxPool", input=first, ksize=[1, 1, 3, 2], **nchw)
add("AvgPool", value=first, ksize=[1, 1, 3, 2], **nchw)
for dtype in (F32, F16):
    add(
        FILTERS,
        input=images.astype(dtype),
        filter=draw(3, 3, 2, 2, dtype=dtype),
        strides=ones,
        padding="SAME",
    )
    add("MaxPool", input=images.astype(dtype), ksize=twos, strides=twos, padding="SAME")
    add("AvgPool", value=images.astype(dtype), ksize=twos, strides=twos, padding="SAME")
add("MaxPool", input=(images * 9 - 20).astype(I32), ksize=twos, strides=twos, padding="SAME")
