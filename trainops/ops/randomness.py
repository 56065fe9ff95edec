"""Random ops. A draw depends only on the spec's seed, the step, the entry's name and the call's place."""

import math

from trainops.base.dtypes import FLOAT32, FLOAT64, INT64, UINT64, DType, is_float, is_integer
from trainops.compiler.graph import layout
from trainops.compiler.graph.alerts import require
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.contraction import reduce
from trainops.compiler.graph.elementwise import as_float, promote
from trainops.compiler.graph.integers import fitted
from trainops.compiler.graph.nodes import Tensor, show
from trainops.compiler.graph.random import Stream
from trainops.compiler.graph.rows import as_integers, take
from trainops.compiler.scalar.algebra import equal, log, where
from trainops.errors import InputError
from trainops.ops.reductions import index_type
from trainops.ops.registry import op
from trainops.ops.segments import top_places
from trainops.ops.shapes import valid_shape
from trainops.ops.values import Dims


def _distribution(name: str, method: str, doc: str) -> None:
    @op(names=name, doc=doc)
    def draw(shape: Dims, dtype: DType | None = None, seed: int = 0, seed2: int = 0) -> Tensor:
        dtype = current().float_dtype if dtype is None else dtype
        if not is_float(dtype):
            raise InputError(f"'dtype' must be a float type, not {dtype.name}")
        values: Tensor = getattr(Stream(salt=(seed, seed2)), method)(valid_shape(shape), dtype)
        return values


_distribution("RandomUniform", "uniform", "Uniform values in [0, 1).")
_distribution("RandomStandardNormal", "normal", "Normal values with mean 0 and standard deviation 1.")
_distribution(
    "TruncatedNormal", "truncated_normal", "Standard normal values, redrawn beyond 2 from the mean."
)


@op()
def RandomUniformInt(shape: Dims, minval: Tensor, maxval: Tensor, seed: int = 0, seed2: int = 0) -> Tensor:
    """Uniform integers from `minval` up to but not including `maxval`."""
    ends = (x if is_integer(x.dtype) else as_integers(x, "a bound") for x in (minval, maxval))
    low, high = (layout.conform(x, [], "a bound") for x in promote(*ends))
    check = require(low < high, lambda low, high: f"there is no integer in [{low}, {high})", low, high)
    # Unsigned arithmetic holds the distance between any two integers.
    start, count = low.cast(UINT64), current().alias(high.cast(UINT64) - low.cast(UINT64), *check)
    return (start + Stream(salt=(seed, seed2)).below(valid_shape(shape), count)).cast(low.dtype)


@op()
def RandomShuffle(value: Tensor, seed: int = 0, seed2: int = 0) -> Tensor:
    """The rows in a random order."""
    if not value.rank:
        return value
    keys = Stream(salt=(seed, seed2)).integers(value.shape[:1], 63)
    return take(value, top_places(keys, layout.fixed(value.shape[0])))


@op()
def Multinomial(
    logits: Tensor, num_samples: int, seed: int = 0, seed2: int = 0, output_dtype: DType | None = None
) -> Tensor:
    """Class numbers drawn from the softmax of each row of logits."""
    if logits.rank != 2 or logits.shape[1] == 0:
        raise InputError(f"'logits' must be [rows, classes], not {show(logits.shape)}")
    logits = as_float(logits)
    dtype = FLOAT64 if logits.dtype == FLOAT64 else FLOAT32
    uniform = Stream(salt=(seed, seed2)).uniform(
        valid_shape([logits.shape[0], num_samples, logits.shape[1]]), dtype
    )
    largest = reduce("max", logits := logits.cast(dtype), [1], keep=True)
    check = require(largest > -math.inf, lambda: "a row of 'logits' holds a NaN, or nothing but -inf")
    # Large logits would swallow the noise.
    relative = current().alias(where(equal(logits, largest), 0, logits - largest), *check)
    perturbed = layout.expand(relative, 1) - log(-log(uniform))
    return fitted(reduce("argmax", perturbed, [2]), index_type(output_dtype, INT64))
