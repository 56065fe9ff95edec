"""Cases for the ops that reduce, rearrange, index and assign."""

import numpy as np

from tests.reference.case import BF16, C128, F16, F32, F64, I32, I64, Case, Draws, EachStep, Var

draw = Draws(2)
CASES = []


def add(ops, **arguments):
    CASES.extend(Case(op, **arguments) for op in ops.split())


def ints(*values):
    return np.array(values, I64)


cube, table, whole = draw(3, 4, 2), draw(5, 3), draw(3, 4, low=-9, high=9, dtype=I32)
spoilt = np.array([[1, np.nan, 3], [np.inf, 2, 0], [-np.inf, np.inf, 1], [-np.inf] * 3], F32)

REDUCTIONS = "Sum Mean Prod Max Min EuclideanNorm"
for axis, keep in [([0, 1, 2], False), (-1, True), ([0, 2], False), (1, False), ([], False)]:
    add(REDUCTIONS, input=cube, axis=axis, keep_dims=keep)
    add("All Any", input=cube > -0.5, axis=axis, keep_dims=keep)
add("Sum Mean Prod Max Min", input=spoilt, axis=1)
add("Sum Mean Prod Max Min", input=draw(0, 3, dtype=F32), axis=0)
add("Sum Mean Max", input=draw(0, 3, dtype=F32), axis=1)
add("Sum Mean Max Min", input=draw(2, 5, low=0, dtype=F16), axis=1)
add("Sum Mean Max", input=draw(2, 5, low=0, dtype=BF16), axis=1)
add("Sum Mean Max", input=draw(70, 37, dtype=F32), axis=0)
add("Sum Prod Max Min", input=whole, axis=0)
add("Sum Mean Prod", input=draw(2, 3, dtype=C128), axis=1)
add("Prod", input=np.array([[2, 0, 3], [0, 5, 0], [1.5, 2, -1]]), axis=1)
add("All Any", input=draw(0, 2) > 0, axis=0)
for axis in (0, 1, -1):
    add("ArgMax ArgMin", input=cube, dimension=axis)
add("ArgMax ArgMin", input=ints([1, 7, 7, 1], [2, 2, 2, 2]), dimension=1, output_type=I32)
add("ArgMax ArgMin", input=draw(3, 37, dtype=F16), dimension=1)
add("L2Loss", t=table)
for exclusive in (False, True):
    add("Cumsum", x=cube, axis=-2, exclusive=exclusive, reverse=True)
    add("Cumsum", x=table, axis=0, exclusive=exclusive)
add("Cumsum", x=whole, axis=1)
add("Cumsum", x=spoilt, axis=1, exclusive=True)
add("Cumsum", x=draw(0, 2), axis=0, exclusive=True)

add("Const", value=[[1.5, 2], [3, 4]], dtype=F16)
for x in (cube, draw(), draw(0, 3), whole > 0):
    add("Shape Size Rank Identity Snapshot", input=x)
    add("ZerosLike OnesLike", x=x)
    add("Reshape", tensor=x, shape=[-1])
    add("ExpandDims", input=x, axis=-1)
    add("Pack", values=[x, x[...]], axis=-1)
add("StopGradient", input=table, smooth=False)
add("Shape Size", input=cube, out_type=I64)
add("ShapeN", input=[cube, table])
add("Reshape", tensor=cube, shape=[-1, 2, 2])
add("Reshape", tensor=draw(1, 1), shape=[])
add("ExpandDims", input=cube, axis=1)
add("Squeeze", input=draw(3, 1, 2, 1))
add("Squeeze", input=draw(3, 1, 2, 1), axis=[-1])
add("Transpose", x=cube, perm=[2, 0, 1])
add("Transpose", x=whole, perm=[1, 0])
add("BroadcastTo", input=draw(3, 1), shape=[2, 3, 4])
add("BroadcastTo", input=draw(1), shape=[0])
add("ReverseV2", tensor=cube, axis=[0, -1])
add("ReverseV2", tensor=draw(0, 2), axis=[0])
add("ConcatV2", values=[cube, draw(3, 0, 2), draw(3, 1, 2)], axis=-2)
add("ConcatV2", values=[table, draw(2, 3), draw(1, 3)], axis=0)
add("Concat", concat_dim=1, values=[table, draw(5, 2)])
add("Pack", values=[table, draw(5, 3), draw(5, 3)], axis=1)
add("Unpack", value=cube, num=4, axis=-2)
add("Split", axis=1, value=cube, num_split=2)
add("SplitV", value=cube, size_splits=[1, 0, -1], axis=-2, num_split=3)
add("Pad", input=table, paddings=[[1, 2], [0, 3]])
add("Pad", input=whole, paddings=[[0, 0], [2, 1]])
add("Pad", input=draw(0, 2), paddings=[[1, 1], [0, 0]])
add("PadV2", input=table, paddings=[[0, 0], [2, 1]], constant_values=draw())
add("PadV2", input=whole > 0, paddings=[[1, 0], [0, 1]], constant_values=True)
add("Tile", input=table, multiples=[2, 3])
add("Tile", input=table, multiples=[1, 2])
add("Tile", input=whole, multiples=[0, 1])
add("Fill", dims=[2, 3], value=draw())
add("Fill", dims=[], value=np.array(7, I32))
for start, limit, delta in [(2, 11, 3), (5, -4, -2), (3, 3, 1), (0.5, 2.0, 0.25)]:
    add("Range", start=start, limit=limit, delta=delta)
add("LinSpace", start=draw(), stop=draw(), num=5)
add("LinSpace", start=draw(), stop=draw(), num=1)
for axis in (-1, 0, 1):
    add("OneHot", indices=ints([0, 2], [-1, 3]), depth=3, on_value=draw(), off_value=draw(), axis=axis)

rows = ints([4, 0], [4, 2], [1, 4])
add("Gather", params=table, indices=rows)
add("Gather", params=table, indices=ints())
add("Gather", params=whole, indices=np.array(2, I32))
add("ResourceGather", resource=Var(table), indices=rows, dtype=F64)
add("ResourceGather", resource=Var(cube), indices=rows % 4, dtype=F64, batch_dims=1)
for axis, batch_dims in [(0, 0), (1, 0), (-1, 0), (1, 1), (2, 1), (2, -1)]:
    add("GatherV2", params=cube, indices=rows % 2, axis=axis, batch_dims=batch_dims)
add("GatherV2", params=cube, indices=draw.below(2, 3, 4, 3), axis=2, batch_dims=2)
places = ints([2, 1], [0, 3], [2, 1])
add("GatherNd", params=cube, indices=places)
add("GatherNd", params=cube, indices=ints(2, 3, 1))
add("GatherNd", params=table, indices=rows[..., None])
add("ScatterNd", indices=places, updates=draw(3, 2), shape=[3, 4, 2])
add("ScatterNd", indices=rows[..., None], updates=draw(3, 2), shape=[6])
add("ScatterNd", indices=places, updates=np.ones(3, bool), shape=[3, 4])
strays = ints([2, 1], [3, 0], [0, -1], [1, 3])
add("GatherNd", params=cube, indices=strays, bad_indices_policy="IGNORE")
add("ScatterNd", indices=strays, updates=draw(4, 2), shape=[3, 4, 2], bad_indices_policy="IGNORE")
add("Slice", input=cube, begin=[1, 1, 0], size=[2, -1, 1])
add("Slice", input=cube, begin=np.array([1, 2, 0], I32), size=[-1, 2, 2])
add("Slice", input=table, begin=[5, 0], size=[0, 3])
for begin, end, strides, masks in [
    ([0, 1], [2, 9], [1, 2], {}),
    ([-1, 3], [-9, 0], [-1, -2], {}),
    ([0, 1], [0, 1], [1, -1], {"begin_mask": 3, "end_mask": 3}),
    ([0, -1], [0, 0], [1, 1], {"ellipsis_mask": 1, "shrink_axis_mask": 2}),
    ([1, 0, 1], [0, 0, 3], [1, 1, 1], {"new_axis_mask": 2, "end_mask": 1}),
    ([-1, 0, 0], [0, 0, 0], [1, 1, 1], {"shrink_axis_mask": 1, "ellipsis_mask": 2, "new_axis_mask": 4}),
    ([2], [1], [1], {}),
    (np.array([1, -3], I32), np.array([7, -1], I32), [1, 1], {}),
]:
    add("StridedSlice", input=cube, begin=begin, end=end, strides=strides, **masks)

segments = ints(0, 0, 2, 2, 3)
add("UnsortedSegmentSum", data=table, segment_ids=ints(3, -1, 0, 3, 1), num_segments=5)
add("UnsortedSegmentSum", data=cube, segment_ids=draw.below(3, 3, 4), num_segments=3)
add("UnsortedSegmentSum", data=whole, segment_ids=ints(1, 1, 0), num_segments=2)
add("UnsortedSegmentSum", data=draw(0, 2), segment_ids=ints(), num_segments=2)
add("SegmentSum SegmentMean", data=table, segment_ids=segments)
add("SegmentSum SegmentMean", data=table[:, 0], segment_ids=[1, 1, 1, 4, 4])
add("SegmentSum SegmentMean", data=draw(0, 2), segment_ids=ints())
SPARSE_SEGMENTS = "SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN"
add(SPARSE_SEGMENTS, data=table, indices=ints(4, 0, 4, 4, 1), segment_ids=segments)
for x in (ints(7, -3, 7, 0, -3), ints(), np.array([2.5, 1, 2.5], F16), np.array([True, True, False])):
    add("Unique", x=x)
add("Unique", x=np.array([0.0, 3, -0.0, 3]), out_idx=I64, smooth=False)
for x in (cube > 0, whole % 2, draw(3) > 9, spoilt):
    add("Where", condition=x)
add("TopKV2", input=cube, k=2)
add("TopKV2", input=ints([1, 7, 7, 1, 3], [2, 2, 2, 2, 2]), k=4, index_type=I64)
add("TopKV2", input=table[:, 0], k=0)
scores = np.array([[1, 3, 3, 0], [4, 3, 2, 1], [1, np.nan, 0, 0], [0, 1, 2, np.inf], [0, 1, 2, 3]], F32)
for k in (1, 2):
    add("InTopKV2", predictions=scores, targets=ints(2, 1, 0, 3, 0), k=k)

add("Merge", inputs=[table])
add("Switch", data=table, pred=np.array(True))
add("Switch", data=table, pred=np.array(False))
add("CheckNumerics", tensor=table, message="here")
add("Assert", condition=np.array(True), data=[table])
add("NoOp")

add("ReadVariableOp", resource=Var(table), dtype=F64)
for dtype in (F64, F16, I32):
    start = Var(draw(5, 3, low=-99, high=99, dtype=dtype))
    values, updates = (EachStep(draw(2, *shape, low=1, high=5, dtype=dtype)) for shape in ([5, 3], [3, 2, 3]))
    add("Assign AssignAdd AssignSub", ref=start, value=values)
    add("AssignVariableOp AssignAddVariableOp AssignSubVariableOp", resource=start, value=values)
    for kind in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max"):
        for each in (updates, np.array(3, dtype))[: 1 + (dtype == F64)]:
            add(f"Scatter{kind}", ref=start, indices=rows, updates=each)
            add(f"ResourceScatter{kind}", resource=start, indices=rows, updates=each)
for kind in ("Update", "Add", "Sub"):
    forms = f"ScatterNd{kind} ResourceScatterNd{kind}"
    add(forms, ref=Var(cube), indices=places, updates=draw(3, 2))
    add(forms, ref=Var(table), indices=rows[..., None], updates=draw(3, 2, 3))
    add(forms, ref=Var(cube), indices=strays, updates=draw(4, 2), bad_indices_policy="IGNORE")
