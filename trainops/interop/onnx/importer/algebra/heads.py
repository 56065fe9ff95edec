"""Short names for the reshapes that give attention its heads, and take them away."""

from collections.abc import Iterable

from trainops.interop.onnx.importer.algebra.lengths import agree
from trainops.interop.onnx.importer.algebra.values import Value, current

_SWAP = (0, 2, 1, 3)
_SPLIT = "Transpose(Reshape(x, [Shape(x)[0], Shape(x)[1], Shape(x)[2] // depth, depth]), [0, 2, 1, 3])"
_MERGE = "Reshape(Transpose(x, [0, 2, 1, 3]), [Shape(x)[0], Shape(x)[2], Shape(x)[1] * Shape(x)[3]])"


def _swaps(x: Value) -> bool:
    return x.op == "Transpose" and x.arguments[1] == _SWAP


def _regroups(x: Value, old_rank: int, new_rank: int) -> bool:
    """Whether it is a reshape that leaves the rows and the times alone."""
    is_reshape = x.op == "Reshape" and (x.first.rank, x.rank) == (old_rank, new_rank)
    return is_reshape and all(map(agree, x.first.shape[:2], x.shape[:2]))


def abbreviate_heads(values: Iterable[Value]) -> None:
    """In place, and after the translation, since its patterns look for the long form."""
    for x in values:
        if _swaps(x) and _regroups(x.first, 3, 4) and isinstance(depth := x.shape[3], int) and depth:
            x.op, x.arguments = "SplitHeads", (x.first.first, depth)
            current().definitions["SplitHeads(x, depth)"] = _SPLIT
        elif _regroups(x, 4, 3) and _swaps(x.first):
            x.op, x.arguments = "MergeHeads", (x.first.first,)
            current().definitions["MergeHeads(x)"] = _MERGE
