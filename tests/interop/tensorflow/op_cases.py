"""Calls of the ops that mostly imported graphs use. `record_ops.py` has TensorFlow answer them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.reference.case import F32, F64, I32, Case, Draws, Var

draw = Draws(7)


def f32(*shape, low=-2.0, high=2.0):
    return draw(*shape, low=low, high=high, dtype=F32)


def _activations():
    kinks = np.array([-7, -1, 0, 0.5, 6, 7], F32)
    for x, smooth in ((kinks, False), (kinks + 0.25, True)):
        for name in ("ReluGrad", "Relu6Grad", "SoftplusGrad", "SoftsignGrad"):
            yield Case(name, gradients=f32(6), features=x, smooth=smooth)
        yield Case("LeakyReluGrad", gradients=f32(6), features=x, alpha=0.25, smooth=smooth)
        for name in ("EluGrad", "SeluGrad"):
            yield Case(name, gradients=f32(6), outputs=x / 8, smooth=smooth)
    for name in ("TanhGrad", "SigmoidGrad", "SqrtGrad", "RsqrtGrad", "ReciprocalGrad", "InvGrad"):
        yield Case(name, y=draw(2, 3, low=0.1, high=0.9), dy=draw(2, 3))
    yield Case("BiasAddGrad", out_backprop=draw(2, 3, 4))
    yield Case("BiasAddGrad", out_backprop=draw(2, 3, 4, 2), data_format="NCHW")


def _windows():
    x = draw(2, 5, 6, 2)
    for padding, stride, size in (("SAME", 2, (3, 3)), ("VALID", 1, (4, 4)), ("VALID", 2, (2, 2))):
        moves = {"strides": [1, stride, stride, 1], "padding": padding}
        for name, w, outputs in (
            ("Conv2D", draw(2, 3, 2, 3), 3),
            ("DepthwiseConv2dNative", draw(2, 3, 2, 2), 4),
        ):
            g = {"out_backprop": draw(2, *size, outputs), **moves}
            yield Case(f"{name}BackpropInput", input_sizes=list(x.shape), filter=w, **g)
            yield Case(f"{name}BackpropFilter", input=x, filter_sizes=list(w.shape), **g)
        g = {"grad": f32(2, *size, 2), "ksize": [1, 2, 3, 1], **moves}
        yield Case("AvgPoolGrad", orig_input_shape=list(x.shape), **g)
        tied = np.round(x).astype(F32)
        yield Case("MaxPoolGrad", orig_input=tied, orig_output=g["grad"], smooth=False, **g)
        yield Case("MaxPoolGrad", orig_input=x.astype(F32), orig_output=g["grad"], **g)


def _volumes():
    x, w = f32(2, 5, 3, 4, 2), f32(2, 2, 3, 2, 3)
    for padding, size in (("SAME", (3, 3, 2)), ("VALID", (2, 2, 1))):
        moves = {"strides": [1, 2, 1, 2, 1], "padding": padding}
        g = {"out_backprop": f32(2, *size, 3), **moves}
        yield Case("Conv3D", input=x, filter=w, **moves)
        yield Case("Conv3DBackpropInputV2", input_sizes=list(x.shape), filter=w, **g)
        yield Case("Conv3DBackpropFilterV2", input=x, filter_sizes=list(w.shape), **g)
        moves["ksize"], g = [1, 2, 2, 3, 1], f32(2, *size, 2)
        yield Case("MaxPool3D", input=x, **moves)
        yield Case("AvgPool3D", input=x, **moves)
        yield Case("AvgPool3DGrad", orig_input_shape=list(x.shape), grad=g, **moves)
    largest = x[:, :4, :2].reshape(2, 2, 2, 1, 2, 2, 2, 2).max((2, 4, 6))
    window = {"ksize": [1, 2, 2, 2, 1], "strides": [1, 2, 2, 2, 1], "padding": "VALID"}
    yield Case("MaxPool3DGrad", orig_input=x, orig_output=largest, grad=f32(*largest.shape), **window)
    nearly_tied = (np.round(x) + f32(*x.shape) * 1e-6).astype(F32)
    padded = np.pad(nearly_tied, [(0, 0), (0, 1), (1, 1), (0, 0), (0, 0)], constant_values=-9)
    largest = sliding_window_view(padded, (2, 3, 2), (1, 2, 3)).max((5, 6, 7))[:, :, :, ::2]
    window = {"ksize": [1, 2, 3, 2, 1], "strides": [1, 1, 1, 2, 1], "padding": "SAME", "smooth": False}
    yield Case(
        "MaxPool3DGrad", orig_input=nearly_tied, orig_output=largest, grad=f32(*largest.shape), **window
    )


def _batch_norm():
    x, g, scale = f32(3, 2, 2, 4), f32(3, 2, 2, 4), f32(4)
    mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
    for training in (True, False):
        settings = {"x": x, "scale": scale, "epsilon": 2.0**-7, "is_training": training}
        for name in ("FusedBatchNorm", "FusedBatchNormV2"):
            yield Case(name, offset=f32(4), mean=f32(4), variance=f32(4, low=0.5), **settings)
        settings |= {"y_backprop": g, "reserve_space_1": mean, "reserve_space_2": variance}
        yield Case("FusedBatchNormGrad", **settings)
        yield Case("FusedBatchNormGradV2", **settings)
        yield Case("FusedBatchNormGradV3", reserve_space_3=f32(), **settings)


def _images():
    x = f32(2, 3, 7, 2)
    for mode in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
        for size in ([7, 3], [1, 13], [5, 4]):
            g = f32(2, *size, 2)
            yield Case("ResizeBilinear", images=x, size=size, **mode)
            yield Case("ResizeNearestNeighbor", images=x, size=size, **mode)
            yield Case("ResizeBilinearGrad", grads=g, original_image=x, **mode)
            yield Case("ResizeNearestNeighborGrad", grads=g, size=[3, 7], **mode)
    for mode in ("REFLECT", "SYMMETRIC"):
        yield Case("MirrorPad", input=draw(3, 4), paddings=[[2, 0], [1, 3]], mode=mode)
        yield Case("MirrorPadGrad", input=draw(5, 8), paddings=[[2, 0], [1, 3]], mode=mode)
    yield Case("SpaceToBatchND", input=x, block_shape=[2, 3], paddings=[[1, 0], [1, 1]])
    yield Case("BatchToSpaceND", input=f32(12, 2, 3, 2), block_shape=[2, 3], crops=[[1, 0], [1, 2]])
    yield Case("SpaceToDepth", input=f32(2, 4, 6, 2), block_size=2)
    yield Case("DepthToSpace", input=f32(2, 2, 3, 8), block_size=2)
    yield Case("LRN", input=f32(1, 2, 2, 7), depth_radius=2, bias=2.0, alpha=0.25, beta=0.75)
    ones = np.ones((1, 1, 1, 1), F32)
    yield Case("LRNGrad", input_grads=ones * 3, input_image=ones, output_image=ones / 2, bias=3.0)


def _indices():
    for s0, s1 in (([2, 1, 3], [4, 1]), ([1, 3], [1, 3]), ([], [2, 1]), ([1, 1, 2], [1, 2])):
        yield Case("BroadcastArgs", s0=s0, s1=s1)
        yield Case("BroadcastGradientArgs", s0=s0, s1=s1)
    yield Case("ConcatOffset", concat_dim=-1, shape=[np.array([2, n], I32) for n in (3, 0, 4, 1)])
    yield Case("InvertPermutation", x=[2, 0, 3, 1])
    yield Case("ListDiff", x=[4, 0, 1, 4, 2], y=[1, 7])
    for exclusive, reverse in ((False, False), (True, False), (True, True)):
        yield Case("Cumprod", x=draw(2, 4), axis=-1, exclusive=exclusive, reverse=reverse)
    masks = {"begin_mask": 4, "new_axis_mask": 2, "shrink_axis_mask": 1}
    ends = {"begin": [1, 0, 0], "end": [2, 0, 0], "strides": [1, 1, -2]}
    yield Case("StridedSliceGrad", shape=[3, 5], dy=draw(1, 2), **ends, **masks)
    rows = {"indices": np.array([4, 0, 4, 2, 4], I32), "segment_ids": np.array([0, 0, 2, 2, 2], I32)}
    for name in ("Sum", "Mean", "SqrtN"):
        yield Case(f"SparseSegment{name}Grad", grad=draw(3, 2), output_dim0=6, **rows)
        yield Case(f"SparseSegment{name}GradV2", grad=draw(3, 2), dense_output_dim0=6, **rows)


def _stitching():
    numbers = np.array([[2, 0], [0, 2]], I32)
    yield Case("DynamicPartition", data=draw(2, 2, 3), partitions=numbers, num_partitions=3)
    yield Case("DynamicStitch", indices=[np.array(1, I32), numbers], data=[draw(3), draw(2, 2, 3)])
    fill = {"default_value": draw(), "validate_indices": False}
    yield Case("SparseToDense", sparse_indices=numbers, output_shape=[3, 4], sparse_values=draw(2), **fill)
    repeats = np.array([3, 0, 3], I32)
    yield Case("SparseToDense", sparse_indices=repeats, output_shape=[5], sparse_values=draw(3), **fill)
    yield Case(
        "SparseToDense", sparse_indices=np.array(2, I32), output_shape=[3], sparse_values=draw(), **fill
    )
    classes = {
        "true_classes": np.array([[1, 9], [4, 4], [0, 7]]),
        "sampled_candidates": np.array([7, 4, 8, 1, 7]),
    }
    yield Case("ComputeAccidentalHits", num_true=2, **classes)


def _coordinate_lists():
    indices, values = np.array([[3, 1], [0, 2], [3, 0]]), draw(3)
    yield Case("SparseReshape", input_indices=indices, input_shape=[4, 3], new_shape=[2, -1, 2])
    yield Case(
        "SparseFillEmptyRows", indices=indices, values=values, dense_shape=[5, 3], default_value=draw()
    )
    matrix = {"a_indices": indices, "a_values": values, "a_shape": [4, 3]}
    yield Case("SparseTensorDenseMatMul", b=draw(3, 2), **matrix)
    yield Case("SparseTensorDenseMatMul", b=draw(2, 4), adjoint_a=True, adjoint_b=True, **matrix)


def _maths():
    yield Case("Erfc", x=f32(9, low=-5, high=5))
    yield Case("Xdivy", x=np.array([0, 0, 0, 3.0]), y=np.array([0, np.nan, 2, 2]), smooth=False)
    yield Case("Xdivy", x=draw(3), y=draw(3, low=0.5))
    yield Case("Erfinv", x=np.linspace(-0.9, 0.9, 7, dtype=F32))


def _special_functions():
    for dtype in (F32, F64):
        yield Case("Asinh", x=draw(7, low=-9, high=9, dtype=dtype))
        yield Case("Acosh", x=draw(7, low=1.1, high=9, dtype=dtype))
        yield Case("Atanh", x=draw(7, low=-0.9, high=0.9, dtype=dtype))
        for name in ("Lgamma", "Digamma"):
            yield Case(name, x=np.array([-11.3, -2.5, -0.7, 0.2, 1, 3.7, 9.9, 10.1, 14], dtype))
    yield Case("Xlog1py", x=draw(5), y=draw(5, low=-0.5))
    yield Case("Xlog1py", x=np.zeros(2), y=np.array([-1, np.nan]), smooth=False)


def _sparse_arithmetic():
    indices, values = np.array([[3, 1], [0, 2], [3, 0]]), draw(3)
    given = {"input_indices": indices, "input_values": values, "input_shape": [4, 3]}
    yield Case("SparseReorder", **given)
    for axes, keep in (([1], False), ([-2], True), ([0, 1], False)):
        yield Case("SparseReduceSum", reduction_axes=axes, keep_dims=keep, **given)
    for name, shape in (("Add", (4, 3)), ("Mul", (4, 1)), ("Div", (3,))):
        sparse = {"sp_indices": indices, "sp_values": values, "sp_shape": [4, 3]}
        yield Case(f"SparseDenseCwise{name}", dense=draw(*shape, low=0.5), **sparse)
    yield Case("SparseTensorDenseAdd", a_indices=indices, a_values=values, a_shape=[4, 3], b=draw(4, 3))
    yield Case("SparseFillEmptyRowsGrad", reverse_index_map=np.array([3, 0, 4]), grad_values=draw(6))


def _counting():
    yield Case("UniqueWithCounts", x=np.array([5, 2, 5, 5, 0, 2]))
    for dtype in (F32, F64, I32):
        x = np.array([[-3, 0, 0.1], [2, 2.5, 9]]).astype(dtype)
        yield Case("Bucketize", input=x, boundaries=[0, 0.1, 2, 2, 5])
    ids, none = np.array([[1, 4, 1, 9], [0, 3, 3, 3]], I32), np.zeros(0, I32)
    for weights in (none, draw(2, 4)):
        yield Case("Bincount", arr=ids, size=5, weights=weights)
        yield Case("DenseBincount", input=ids, size=5, weights=weights)
    yield Case("DenseBincount", input=ids[0], size=5, weights=none, binary_output=True)
    for name in ("Max", "Min"):
        for data in (draw(5, 2), draw.below(9, 5, 2)):
            yield Case(f"Segment{name}", data=data, segment_ids=np.array([0, 0, 2, 2, 2]))
            unsorted = {"segment_ids": np.array([2, 0, -1, 2, 1]), "num_segments": 3}
            yield Case(f"UnsortedSegment{name}", data=data, **unsorted)
        one_empty = {"segment_ids": np.array([1]), "num_segments": 2}
        yield Case(f"UnsortedSegment{name}", data=f32(1), smooth=False, **one_empty)


def _diagonals():
    yield Case("Diag", diagonal=draw(2, 3))
    yield Case("DiagPart", input=draw(2, 3, 2, 3))
    yield Case("MatrixDiag", diagonal=draw(2, 3))
    for rows, columns in ((3, 3), (2, 4), (4, 2)):
        x = draw(2, rows, columns)
        yield Case("MatrixDiagPart", input=x)
        yield Case("MatrixSetDiag", input=x, diagonal=draw(2, min(rows, columns)))
        for k in (-1, 0, 1):
            diagonal = draw(*x.diagonal(k, 1, 2).shape)
            yield Case("MatrixDiagPartV3", input=x, k=k, padding_value=draw())
            yield Case("MatrixSetDiagV3", input=x, diagonal=diagonal, k=k)
            sizes = {"num_rows": rows, "num_cols": columns}
            yield Case("MatrixDiagV3", diagonal=diagonal, k=k, padding_value=draw(), **sizes)
    for k, rows, columns in ((0, -1, -1), (2, -1, -1), (-1, -1, 2), (1, 4, -1)):
        yield Case(
            "MatrixDiagV3", diagonal=draw(2), k=k, num_rows=rows, num_cols=columns, padding_value=draw()
        )


def _patches():
    x = draw(2, 5, 6, 2)
    for padding, size in (("SAME", (3, 3)), ("VALID", (2, 2))):
        moves = {"strides": [1, 2, 2, 1], "padding": padding}
        yield Case("ExtractImagePatches", images=x, ksizes=[1, 2, 2, 1], rates=[1, 1, 2, 1], **moves)
        moves["ksize"] = [1, 2, 3, 1]
        for whole_batch in (False, True):
            moves["include_batch_in_index"] = whole_batch
            yield Case("MaxPoolWithArgmax", input=x, **moves)
            places = draw.below(60, 2, *size, 2) + whole_batch * np.array([0, 60]).reshape(2, 1, 1, 1)
            yield Case("MaxPoolGradWithArgmax", input=x, grad=draw(2, *size, 2), argmax=places, **moves)
    largest = x[:, :4].reshape(2, 2, 2, 3, 2, 2).max((2, 4))
    window = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}
    yield Case("MaxPoolGradGrad", orig_input=x, orig_output=largest, grad=draw(*x.shape), **window)


def _rearranging():
    x = draw(3, 4, 2)
    yield Case("ReverseSequence", input=x, seq_lengths=np.array([4, 0, 3]), seq_dim=1)
    yield Case("ReverseSequence", input=x, seq_lengths=np.array([2, 3]), seq_dim=0, batch_dim=2)
    yield Case("Roll", input=x, shift=np.array([-7, 1, 2]), axis=[1, -1, 1])
    for name in ("Update", "Add", "Sub"):
        indices = np.array([[2, 1], [0, 3], [2, 1]])
        yield Case(f"TensorScatter{name}", tensor=x, indices=indices, updates=draw(3, 2))
    part = {"begin": [1, 3], "end": [2, 0], "strides": [1, -2], "shrink_axis_mask": 1}
    for name in ("StridedSliceAssign", "ResourceStridedSliceAssign"):
        yield Case(name, ref=Var(x), value=draw(2, 2), **part)


_GROUPS = (
    _activations,
    _windows,
    _volumes,
    _batch_norm,
    _images,
    _indices,
    _stitching,
    _coordinate_lists,
    _maths,
    _special_functions,
    _sparse_arithmetic,
    _counting,
    _diagonals,
    _patches,
    _rearranging,
)
CASES = [case for group in _GROUPS for case in group()]
