"""The cases of the sweep: an expression of `x`, the same in PyTorch, and the shapes at which it is usual."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch.nn import functional as fn

Make = Callable[[torch.Tensor], torch.Tensor]


class Case(NamedTuple):
    """`others` make the other inputs from `x`."""

    expression: str
    peer: Callable[..., torch.Tensor]
    shape: tuple[int, ...]
    others: Mapping[str, Make]
    dtype: str = "float32"
    has_gradient: bool = True
    is_random: bool = False
    remark: str = ""


CASES: list[Case] = []

WIDE, NARROW, WORDS, FLAT = (512, 1000), (32768, 10), (16, 32000), (1 << 19,)
TOKENS, HEADS, IMAGES, PHOTOS = (8, 128, 384), (8, 128, 8, 64), (32, 28, 28, 32), (4, 224, 224, 3)
SCORES = (4, 8, 128, 128)


def add(expression: str, peer: Callable[..., Any], *shapes: tuple[int, ...], **more: Any) -> None:
    settings = {name: more.pop(name) for name in Case._field_defaults if name in more}
    CASES.extend(Case(expression, peer, shape, more, **settings) for shape in shapes)


def plain(expression: str, peer: Callable[..., Any], *shapes: tuple[int, ...], **more: Any) -> None:
    add(expression, peer, *shapes, has_gradient=False, **more)


def on_images(op: Callable[..., Any]) -> Callable[..., Any]:
    """The op on channels-last memory, which is PyTorch's faster layout."""
    return lambda x, *others: op(x.permute(0, 3, 1, 2), *others).permute(0, 2, 3, 1)


def normal(*shape: int) -> Make:
    return lambda x: torch.randn(shape, dtype=x.dtype)


def row(x: torch.Tensor) -> torch.Tensor:
    return torch.randn_like(x[(0,) * (x.ndim - 1)])


def indices(axis: int, *shape: int) -> Make:
    return lambda x: torch.randint(x.shape[axis], shape)


def labels(x: torch.Tensor) -> torch.Tensor:
    return torch.randint(x.shape[-1], x.shape[:-1])


# Elementwise
add("x * z + x", lambda x, z: torch.addcmul(x, x, z), FLAT, z=torch.randn_like)
add("x + b", lambda x, b: x + b, WIDE, NARROW, PHOTOS, b=row)
add("x / c", lambda x, c: x / c, WIDE, NARROW, c=lambda x: torch.rand(len(x), 1) + 1)
add("x + Transpose(z)", lambda x, z: x + z.t(), WIDE, z=lambda x: torch.randn(x.shape[::-1]))
add("SelectV2(m, x, 0)", lambda x, m: torch.where(m, x, 0), FLAT, m=lambda x: x > 0)
add("ClipByValue(x, -1, 1)", lambda x: x.clamp(-1, 1), FLAT)
add("Abs(x) ** 1.7", lambda x: x.abs() ** 1.7, FLAT)
add("x ** 3", lambda x: x**3, FLAT)
add("x % 0.3", lambda x: x % 0.3, FLAT)
add("Gelu(x, approximate=true)", lambda x: fn.gelu(x, approximate="tanh"), FLAT)
add("x * Sigmoid(x)", fn.silu, FLAT)
for name in "Relu", "Gelu", "Elu", "Softplus", "Sigmoid", "Tanh", "Exp", "Erf", "Sin", "Atan":
    add(f"{name}(x)", getattr(torch, name.lower(), None) or getattr(fn, name.lower()), FLAT)
for name in "Log", "Log1p", "Sqrt", "Rsqrt":
    add(f"{name}(Abs(x))", lambda x, name=name: getattr(x.abs(), name.lower())(), FLAT)
plain("x // 7 + x % 7", lambda x: x // 7 + x % 7, FLAT, dtype="int32")

# Reductions
for name, op in ("Sum", torch.sum), ("Max", torch.amax):
    add(f"{name}(x)", op, FLAT)
    for axis in 0, 1:
        add(f"{name}(x, {axis})", lambda x, op=op, axis=axis: op(x, axis), WIDE, NARROW, WORDS)
add("Mean(x, 1)", lambda x: x.mean(1), TOKENS)
add("Mean(x, [1, 2])", lambda x: x.mean((1, 2)), IMAGES, PHOTOS)
add("Mean(x, [0, 2, 3])", lambda x: x.mean((0, 2, 3)), IMAGES)
add("Sum(Transpose(x), 1)", lambda x: x.t().sum(1), WIDE)
add("Sqrt(Sum(x * x, 1))", lambda x: torch.linalg.vector_norm(x, dim=1), WIDE)
add("Prod(x, 1)", lambda x: x.prod(1), NARROW)
add("LogSumExp(x, 1)", lambda x: x.logsumexp(1), WIDE)
plain("ArgMax(x, 1)", lambda x: x.argmax(1), WIDE, NARROW, WORDS)
plain("ArgMax(x, 0)", lambda x: x.argmax(0), WIDE)
plain("Any(x > 3, 1)", lambda x: (x > 3).any(1), WIDE)

# Softmax, losses and norms
add("Softmax(x)", lambda x: x.softmax(-1), WIDE, NARROW, WORDS, SCORES)
add("LogSoftmax(x)", lambda x: x.log_softmax(-1), WIDE, NARROW)
add("CrossEntropy(x, i)", lambda x, i: fn.cross_entropy(x, i), WIDE, NARROW, WORDS, i=labels)
add(
    "SigmoidCrossEntropyWithLogits(m, x)",
    lambda x, m: fn.binary_cross_entropy_with_logits(x, m.float(), reduction="none"),
    FLAT,
    m=lambda x: torch.randn_like(x) > 0,
)
add("Mean((x - z) ** 2)", lambda x, z: fn.mse_loss(x, z), FLAT, z=torch.randn_like)
for dtype in "float32", "bfloat16":
    add(
        "LayerNorm(x, a, b, 1e-5)",
        lambda x, a, b: fn.layer_norm(x, a.shape, a, b),
        TOKENS,
        a=row,
        b=row,
        dtype=dtype,
    )
add("nn.RMSNorm(x)", lambda x: fn.rms_norm(x, x.shape[-1:], eps=1e-6), TOKENS)
add("nn.BatchNorm(x)", on_images(lambda x: fn.batch_norm(x, None, None, training=True, eps=1e-3)), IMAGES)
add("nn.BatchNorm(x)", lambda x: fn.batch_norm(x, None, None, training=True, eps=1e-3), WIDE)
add("nn.GroupNorm(x, 8)", on_images(lambda x: fn.group_norm(x, 8, eps=1e-3)), IMAGES)

# Windows
add("MaxPool(x, 2, 2, 'VALID')", on_images(lambda x: fn.max_pool2d(x, 2)), IMAGES, PHOTOS)
add("MaxPool(x, 3, 2, 'VALID')", on_images(lambda x: fn.max_pool2d(x, 3, 2)), IMAGES)
add("MaxPool(x, 3, 1, 'SAME')", on_images(lambda x: fn.max_pool2d(x, 3, 1, 1)), IMAGES)
add("AvgPool(x, 2, 2, 'VALID')", on_images(lambda x: fn.avg_pool2d(x, 2)), IMAGES)
add(
    "AvgPool(x, 3, 1, 'SAME')",
    on_images(lambda x: fn.avg_pool2d(x, 3, 1, 1, count_include_pad=False)),
    IMAGES,
)
add("ResizeNearestNeighbor(x, [56, 56])", on_images(lambda x: fn.interpolate(x, 56)), IMAGES)
add(
    "ResizeBilinear(x, [56, 56], half_pixel_centers=true)",
    on_images(lambda x: fn.interpolate(x, 56, mode="bilinear")),
    IMAGES,
)

# Moving values
add("Transpose(x)", torch.t, WIDE, NARROW, (1024, 1024))
for order, shapes in {(0, 2, 1, 3): [HEADS], (0, 3, 1, 2): [IMAGES, PHOTOS], (0, 2, 3, 1): [HEADS]}.items():
    add(f"Transpose(x, {list(order)})", lambda x, order=order: x.permute(order), *shapes)
add("x[:, 1:-1]", lambda x: x[:, 1:-1], WIDE, NARROW)
add("x[:, ::2, ::2]", lambda x: x[:, ::2, ::2], IMAGES)
add("x[:, ::-1]", lambda x: x.flip(1), WIDE)
for axis in 0, 1:
    concat = f"Concat({axis}, [x, z])"
    add(concat, lambda x, z, axis=axis: torch.cat([x, z], axis), WIDE, NARROW, z=torch.randn_like)
add("Pack([x, z], 1)", lambda x, z: torch.stack([x, z], 1), FLAT, z=torch.randn_like)
add("Tile(x, [2, 2])", lambda x: x.repeat(2, 2), WIDE)
add("Pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])", lambda x: fn.pad(x, (0, 0, 1, 1, 1, 1)), IMAGES, PHOTOS)
add(
    "MirrorPad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], 'REFLECT')",
    on_images(lambda x: fn.pad(x, (1, 1, 1, 1), "reflect")),
    IMAGES,
)
add("MatrixBandPart(x, -1, 0)", torch.tril, SCORES)

# Gathers and scatters
add("x[i]", lambda x, i: fn.embedding(i, x), (8000, 256), (100_000, 8), i=indices(0, 4096))
add("x[i]", lambda x, i: x.index_select(0, i), FLAT, i=indices(0, 100_000))
add("GatherV2(x, i, 1)", lambda x, i: x.index_select(1, i), WIDE, i=indices(1, 500))
add("GatherV2(x, i, 1, batch_dims=1)", lambda x, i: x.gather(1, i), WIDE, i=indices(1, 512, 200))
add("Sum(x[i], 1)", lambda x, i: fn.embedding_bag(i, x, mode="sum"), (8000, 64), i=indices(0, 256, 40))
add(
    "UnsortedSegmentSum(x, i, 100)",
    lambda x, i: x.new_zeros(100, x.shape[1]).index_add_(0, i, x),
    WIDE,
    NARROW,
    i=lambda x: torch.randint(100, (len(x),)),
)
add(
    "UnsortedSegmentMax(x, i, 100)",
    lambda x, i: x.new_zeros(100, 10).index_reduce_(0, i, x, "amax", include_self=False),
    NARROW,
    i=lambda x: torch.randint(100, (len(x),)),
)
plain("x[Where(m)[:, 0]][:1000]", lambda x, m: x[m][:1000], FLAT, m=lambda x: x > 0)
plain("OneHot(i, 100)", lambda x, i: fn.one_hot(i, 100).float(), (100,), i=indices(0, 4096))

# Order
plain("TopKV2(x, 5).indices", lambda x: x.topk(5).indices, WIDE, NARROW, WORDS)
add("TopKV2(x, 50).values", lambda x: x.topk(50).values, WIDE, WORDS)
plain("Sort(x)", lambda x: x.sort(stable=True).values, WIDE, NARROW, FLAT)
plain("ArgSort(x, 0)", lambda x: x.argsort(dim=0, stable=True), WIDE)
for axis in 0, 1:
    add(f"Cumsum(x, {axis})", lambda x, axis=axis: x.cumsum(axis), WIDE, NARROW)
add("Cumprod(x, 1)", lambda x: x.cumprod(1), NARROW)
plain("Where(x > 0)", lambda x: (x > 0).nonzero(), WIDE)
plain("Where(x > 2.3)", lambda x: (x > 2.3).nonzero(), WIDE, FLAT)

# Casts, and other types
for dtype in "float16", "bfloat16", "float64", "int32":
    plain(f"Cast(x, {dtype})", lambda x, dtype=dtype: x.to(getattr(torch, dtype)), FLAT)
    plain("Cast(x, float32)", lambda x: x.float(), FLAT, dtype=dtype)
for dtype in "float16", "bfloat16", "float64":
    add("x * z + x", lambda x, z: torch.addcmul(x, x, z), FLAT, z=torch.randn_like, dtype=dtype)
    add("Gelu(x)", fn.gelu, FLAT, dtype=dtype)
    add("Softmax(x)", lambda x: x.softmax(-1), WIDE, dtype=dtype)
    plain("Sum(x, 1)", lambda x: x.sum(1), WIDE, dtype=dtype)

# Random draws
add("Dropout(x, 0.1)", lambda x: fn.dropout(x, 0.1), FLAT, is_random=True)
for expression, draw in {
    "RandomUniform(Shape(x))": torch.rand_like,
    "RandomStandardNormal(Shape(x))": torch.randn_like,
    "TruncatedNormal(Shape(x))": lambda x: torch.nn.init.trunc_normal_(torch.empty_like(x)),
    "RandomUniformInt(Shape(x), 0, 1000)": lambda x: torch.randint(1000, x.shape),
    "RandomShuffle(x)": lambda x: x[torch.randperm(len(x))],
}.items():
    plain(expression, draw, FLAT, is_random=True)
plain("Multinomial(x, 1)", lambda x: torch.multinomial(x.softmax(1), 1), WORDS, is_random=True)

# Products and convolutions
for dtype in "float32", "bfloat16":
    add("x @ w", lambda x, w: x @ w, WIDE, w=normal(1000, 256), dtype=dtype)
add("x @ w", lambda x, w: x @ w, WIDE, w=normal(1000))
add("x @ w", lambda x, w: x @ w, (1, 1024), (32, 1024), w=normal(1024, 1024))
add("x @ Transpose(w)", lambda x, w: fn.linear(x, w), (1, 1024), (32, 1024), w=normal(1024, 1024))
add("Transpose(x) @ w", lambda x, w: x.t() @ w, WIDE, w=normal(512))
add("x @ w", lambda x, w: x @ w, (4096, 8, 8), w=torch.randn_like)
add(
    "Attention(x, k, v, causal=true)",
    lambda x, k, v: fn.scaled_dot_product_attention(x, k, v, is_causal=True),
    (4, 4, 256, 64),
    k=torch.randn_like,
    v=torch.randn_like,
)


def convolution(shape: tuple[int, ...], size: int, filters: int, stride: int = 1, groups: int = 1) -> None:
    def peer(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        return fn.conv2d(x, w.permute(3, 2, 0, 1), None, stride, size // 2, groups=groups)

    margins = f"[[{size // 2}, {size // 2}], [{size // 2}, {size // 2}]]"
    weights = normal(size, size, shape[-1] // groups, filters)
    remark = f"{size}x{size} into {filters}" + f", in {groups} groups" * (groups > 1)
    add(f"Conv(x, w, {stride}, paddings={margins})", on_images(peer), shape, w=weights, remark=remark)


convolution((32, 32, 32, 16), 3, 16)
convolution((8, 14, 14, 128), 3, 128, stride=2)
convolution(PHOTOS, 7, 32, stride=2)
convolution(IMAGES, 1, 64)
convolution(IMAGES, 3, 32, groups=4)
convolution(IMAGES, 3, 32, groups=32)
convolution((8, 14, 14, 384), 7, 384, groups=384)
