"""Scaled dot-product attention."""

import functools
import math
import operator

from trainops.base.dtypes import BOOL, FLOAT32, is_half
from trainops.compiler.graph import composites, layout
from trainops.compiler.graph.alerts import require
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.contraction import matmul, reduce
from trainops.compiler.graph.elementwise import promote, scalar
from trainops.compiler.graph.nodes import Tensor, show
from trainops.compiler.scalar.algebra import not_equal, where
from trainops.errors import InputError
from trainops.ops.layers import Dropout, Softmax
from trainops.ops.registry import op


def _over_scores(x: Tensor, scores: Tensor, name: str) -> Tensor:
    """`x` with an axis for the queries and one for the keys."""
    pairs = zip(reversed(x.shape), reversed(scores.shape), strict=False)
    clash = any(isinstance(a, int) and isinstance(b, int) and a not in (1, b) for a, b in pairs)
    if clash or x.rank > scores.rank:
        raise InputError(
            f"'{name}' has shape {show(x.shape)}, which does not broadcast to the scores' "
            f"[..., queries, keys] = {show(scores.shape)}"
        )
    return layout.reshape(x, [*[1] * (2 - x.rank), *x.shape])


def _as_flags(mask: Tensor) -> Tensor:
    if mask.dtype == BOOL:
        return mask
    advice = "'mask' has a negative value, but is 0 where attention is barred; add to the scores with 'bias'"
    return not_equal(current().alias(mask, *require(mask >= 0, lambda: advice)), 0)


@op()
def Attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    causal: bool = False,
    scale: float | None = None,
    dropout: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """Softmax(query @ key.T * scale + bias) @ value, on [..., time, depth]. Leading axes broadcast.

    `mask` broadcasts to [..., queries, keys], and is true or non-zero where attention is allowed. With
    `causal`, query i sees keys 0 to i. A query that may see no key gives zeros. `scale` defaults to
    1 / sqrt(depth), and `dropout` is the rate at which weights are dropped while training.
    """
    operands = promote(query, key, value, inexact=True)
    dtype = operands[0].dtype
    query, key, value = (x.cast(FLOAT32) if is_half(dtype) else x for x in operands)
    if min(query.rank, key.rank, value.rank) < 2 or query.shape[-1] != key.shape[-1]:
        raise InputError(
            "expected [..., queries, depth], [..., keys, depth] and [..., keys, width], not "
            f"{show(query.shape)}, {show(key.shape)} and {show(value.shape)}"
        )
    scale = 1 / math.sqrt(max(layout.fixed(query.shape[-1]), 1)) if scale is None else scale
    scores = matmul(query, layout.flip_last(key)) * scale
    conditions = []
    if mask is not None:
        conditions.append(_over_scores(_as_flags(mask), scores, "mask"))
    if causal:
        conditions.append(layout.iota(scores.shape[-1]) <= layout.iota(scores.shape[-2], 1))
    if bias is not None:
        bias = _over_scores(bias.cast(scores.dtype), scores, "bias")
        scores = scores + bias
        conditions.append(not_equal(bias, -math.inf))
    allowed = functools.reduce(operator.and_, conditions) if conditions else None
    sees = (
        None
        if allowed is None or (mask is None and bias is None)
        else reduce("max", allowed, [-1], keep=True)
    )
    if allowed is not None:
        barred = scalar(-math.inf, scores.dtype)
        # A row of -inf alone would give NaN, also in the gradient.
        scores = where(allowed, scores, barred if sees is None else where(sees, barred, 0))
    weights = kept = Softmax(scores)
    if dropout is not None and (dropout.value is None or dropout.value.any()):
        kept = Dropout(weights, dropout)
    y = matmul(kept, value)
    if kept is weights:
        y.known_as(composites.Attention(scale), query, key, value, allowed, bias)
    y = y if sees is None else where(sees, y, 0)
    return y.cast(dtype) if is_half(dtype) else y
