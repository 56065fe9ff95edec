"""Resizing, mirroring, rearranging and normalising images, each with its gradient op."""

import math

import numpy as np

from trainops.base.dtypes import FLOAT32, Array
from trainops.base.memory import require_memory
from trainops.compiler.graph import layout
from trainops.compiler.graph.contraction import reduce_sum
from trainops.compiler.graph.elementwise import as_float
from trainops.compiler.graph.magnitudes import in_single
from trainops.compiler.graph.nodes import Tensor, show
from trainops.compiler.graph.primitives import Move, View
from trainops.compiler.scalar.algebra import is_finite, where
from trainops.errors import InputError
from trainops.ops.layers import channel_axis
from trainops.ops.registry import op
from trainops.ops.resampling import along, picked, read, resampled
from trainops.ops.tf.backprop import pull_back, transposed
from trainops.ops.values import Ints


def _pairs(values: Ints, count: int, name: str) -> list[Ints]:
    if len(values) != 2 * count or min(values, default=0) < 0:
        raise InputError(f"'{name}' must be [before, after] for each of {count} axes, none negative")
    return [values[2 * i : 2 * i + 2] for i in range(count)]


def _centres(images: Tensor, size: Ints, axis: int, align_corners: bool, half_pixel: bool) -> Array:
    """Where along an axis each new pixel lies in the old image, in TensorFlow's float32 arithmetic."""
    if images.rank != 4 or len(size) != 2 or min(size) < 1 or 0 in images.shape[1:3]:
        raise InputError(f"cannot resize shape {show(images.shape)} to {list(size)}")
    if align_corners and half_pixel:
        raise InputError("'align_corners' and 'half_pixel_centers' exclude each other")
    old, new = layout.fixed(images.shape[axis]), size[axis - 1]
    require_memory(8 * new, "the resized image")
    inset = align_corners and new > 1
    scale = np.float32(old - inset) / np.float32(new - inset)
    centres: Array = (np.arange(new, dtype=FLOAT32) + np.float32(half_pixel / 2)) * scale
    return centres


@op("resized_images")
def ResizeNearestNeighbor(
    images: Tensor, size: Ints, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    """Resizes [batch, height, width, channels] to `size` by repeating or dropping pixels."""
    for axis in (2, 1):
        places = np.floor(_centres(images, size, axis, align_corners, half_pixel_centers) + align_corners / 2)
        images = picked(images, axis, places)
    return images


@op()
def ResizeNearestNeighborGrad(
    grads: Tensor, size: Ints, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    """The gradient of the images of ResizeNearestNeighbor, whose height and width are `size`."""
    settings = [*map(layout.fixed, grads.shape[1:3])], align_corners, half_pixel_centers
    shape = [*grads.shape[:1], *size, *grads.shape[3:]]
    return transposed(lambda x: ResizeNearestNeighbor(x, *settings), shape, grads)


@op("resized_images")
def ResizeBilinear(
    images: Tensor, size: Ints, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    """Resizes [batch, height, width, channels] to `size` by linear interpolation, giving float32."""
    images = images.cast(FLOAT32)
    for axis in (2, 1):
        centres = _centres(images, size, axis, align_corners, half_pixel_centers) - half_pixel_centers / 2
        places, share = np.stack([np.floor(centres), np.ceil(centres)], 1), centres - np.floor(centres)
        low, high = (read(images, axis, each) for each in places.T)
        between = low + (high - low) * along(share, images, axis)
        images = resampled(between, images, axis, places, np.stack([1 - share, share], 1))
    return images


@op()
def ResizeBilinearGrad(
    grads: Tensor, original_image: Tensor, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    """The gradient of the images of ResizeBilinear."""
    settings = [*map(layout.fixed, grads.shape[1:3])], align_corners, half_pixel_centers
    return pull_back(lambda x: ResizeBilinear(x, *settings), [original_image], grads)[0]


@op()
def MirrorPad(input: Tensor, paddings: Ints, mode: str) -> Tensor:
    """Pads each axis with its mirror image, which repeats the edge ('SYMMETRIC') or does not ('REFLECT')."""
    if mode not in ("REFLECT", "SYMMETRIC"):
        raise InputError(f"mode must be 'REFLECT' or 'SYMMETRIC', not '{mode}'")
    inset = int(mode == "REFLECT")
    for axis, (before, after) in enumerate(_pairs(paddings, input.rank, "paddings")):
        if before or after:
            size = layout.fixed(input.shape[axis])
            if max(before, after) > size - inset:
                raise InputError(f"cannot mirror {max(before, after)} values of a length of {size}")
            left = layout.narrow(input, axis, before - 1 + inset, before, -1)
            right = layout.narrow(input, axis, size - 1 - inset, after, -1)
            input = layout.concat([part for part in (left, input, right) if part.shape[axis]], axis)
    return input


@op()
def MirrorPadGrad(input: Tensor, paddings: Ints, mode: str) -> Tensor:
    """The gradient of the input of MirrorPad."""
    margins = zip(input.shape, _pairs(paddings, input.rank, "paddings"), strict=True)
    shape = [layout.fixed(dim) - sum(pair) if any(pair) else dim for dim, pair in margins]
    return transposed(lambda x: MirrorPad(x, paddings, mode), shape, input)


def _check_blocks(x: Tensor, block_shape: Ints) -> None:
    if x.rank <= len(block_shape) or min(block_shape, default=0) < 1:
        raise InputError(f"shape {show(x.shape)} has no blocks of {list(block_shape)}")


@op()
def SpaceToBatchND(input: Tensor, block_shape: Ints, paddings: Ints) -> Tensor:
    """Pads the spatial axes, and makes each position within a block a batch of its own."""
    _check_blocks(input, block_shape)
    count, rest = len(block_shape), input.shape[len(block_shape) + 1 :]
    padded = layout.pad(input, [(0, 0), *_pairs(paddings, count, "paddings"), *[(0, 0)] * len(rest)])
    grid = [layout.fixed(dim) // size for dim, size in zip(padded.shape[1:], block_shape, strict=False)]
    split = [size for pair in zip(grid, block_shape, strict=True) for size in pair]
    blocks = layout.reshape(padded, [input.shape[0], *split, *rest])
    end = 2 * count + 1
    moved = layout.transpose(blocks, [*range(2, end, 2), 0, *range(1, end, 2), *range(end, blocks.rank)])
    return layout.reshape(moved, [math.prod(block_shape) * layout.fixed(input.shape[0]), *grid, *rest])


@op()
def BatchToSpaceND(input: Tensor, block_shape: Ints, crops: Ints) -> Tensor:
    """The inverse of SpaceToBatchND."""
    _check_blocks(input, block_shape)
    count, rest = len(block_shape), input.shape[len(block_shape) + 1 :]
    blocks = layout.reshape(input, [*block_shape, -1, *input.shape[1:]])
    paired = [axis for i in range(count) for axis in (count + 1 + i, i)]
    moved = layout.transpose(blocks, [count, *paired, *range(2 * count + 1, blocks.rank)])
    sizes = [layout.fixed(dim) * size for dim, size in zip(input.shape[1:], block_shape, strict=False)]
    result = layout.reshape(moved, [moved.shape[0], *sizes, *rest])
    for axis, (size, (before, after)) in enumerate(zip(sizes, _pairs(crops, count, "crops"), strict=True)):
        if before + after > size:
            raise InputError(f"cannot crop {before + after} from a length of {size}")
        result = layout.narrow(result, axis + 1, before, size - before - after)
    return result


def _block_of(x: Tensor, block_size: int, data_format: str) -> tuple[Tensor, int]:
    if x.rank != 4 or block_size < 2:
        raise InputError(f"expected images and a block of at least 2, not {show(x.shape)} and {block_size}")
    channels = channel_axis(x, data_format)
    return layout.move_axis(x, channels, 3), channels


@op()
def SpaceToDepth(input: Tensor, block_size: int, data_format: str = "NHWC") -> Tensor:
    """Makes each square block of pixels the channels of one pixel."""
    x, channels = _block_of(input, block_size, data_format)
    height, width = (layout.fixed(dim) // block_size for dim in x.shape[1:3])
    blocks = layout.reshape(x, [x.shape[0], height, block_size, width, block_size, x.shape[3]])
    y = layout.reshape(layout.move_axis(blocks, 2, 3), [x.shape[0], height, width, -1])
    return layout.move_axis(y, 3, channels)


@op()
def DepthToSpace(input: Tensor, block_size: int, data_format: str = "NHWC") -> Tensor:
    """The inverse of SpaceToDepth."""
    x, channels = _block_of(input, block_size, data_format)
    blocks = layout.move_axis(layout.reshape(x, [*x.shape[:3], block_size, block_size, -1]), 2, 3)
    height, width = (layout.fixed(dim) * block_size for dim in x.shape[1:3])
    return layout.move_axis(layout.reshape(blocks, [x.shape[0], height, width, blocks.shape[5]]), 3, channels)


@op()
def LRN(input: Tensor, depth_radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5) -> Tensor:
    """x / (bias + alpha * s) ** beta, where s sums the squares of the channels within `depth_radius`."""
    if input.rank != 4 or depth_radius < 0:
        raise InputError(
            f"expected images and a radius of at least 0, not {show(input.shape)} and {depth_radius}"
        )

    def normalised(x: Tensor) -> Tensor:
        squares = layout.pad(x * x, [(0, 0)] * 3 + [(depth_radius, depth_radius)])
        sliding = View((0, 0, 0, 0), (*layout.whole(4).moves, Move(3, 1)))
        sums = reduce_sum(layout.view(squares, sliding, [*x.shape, 2 * depth_radius + 1]), [4])
        return (
            x * (bias + alpha * where(is_finite(sums), sums, math.nan)) ** -beta
        )  # Or overflow would give 0.

    return in_single(normalised, as_float(input))


@op()
def LRNGrad(
    input_grads: Tensor,
    input_image: Tensor,
    output_image: Tensor,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
) -> Tensor:
    """The gradient of the input of LRN."""
    return pull_back(lambda x: LRN(x, depth_radius, bias, alpha, beta), [input_image], input_grads)[0]
