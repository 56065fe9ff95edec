"""Candidate sampling, for losses such as NCE and sampled softmax that look at a few classes only."""

import numpy as np

from trainops.base.dtypes import FLOAT32, FLOAT64, INT32, INT64, Array
from trainops.compiler.graph import layout, routines
from trainops.compiler.graph.builder import Type
from trainops.compiler.graph.elementwise import elementwise, scalar
from trainops.compiler.graph.nodes import Tensor, show
from trainops.compiler.graph.random import Stream
from trainops.compiler.graph.rows import as_integers
from trainops.compiler.scalar.algebra import equal, log, log1p, where
from trainops.compiler.scalar.reference import in_float64
from trainops.errors import InputError
from trainops.ops.registry import op


def _draw(key: Array, count: int, unique: bool, classes: int, is_log: bool) -> list[Array]:
    """`count` classes, and how many draws it took to find them."""
    generator, drawn = np.random.Generator(np.random.PCG64(int(key))), np.zeros(0, np.int64)
    while True:
        uniform = generator.random(max(2 * count, len(drawn)))
        places = in_float64("expm1", uniform * in_float64("log1p", classes)) if is_log else uniform * classes
        drawn = np.concatenate([drawn, np.minimum(places.astype(np.int64), classes - 1)])
        firsts = np.sort(np.unique(drawn, return_index=True)[1]) if unique else np.arange(count)
        if len(firsts) >= count:
            return [drawn[firsts[:count]], firsts[count - 1] + 1]


def _true_classes(true_classes: Tensor, num_true: int) -> Tensor:
    if true_classes.rank != 2 or true_classes.shape[1] != num_true:
        raise InputError(f"'true_classes' must be [rows, {num_true}], not {show(true_classes.shape)}")
    return as_integers(true_classes, "class")


def _sampler(name: str, distribution: str, *, is_log: bool) -> None:
    @op(
        "sampled_candidates true_expected_count sampled_expected_count",
        names=name,
        doc=f"Draws classes below `range_max`, {distribution}, and says how often each is to be expected.",
    )
    def sampler(
        true_classes: Tensor,
        num_true: int,
        num_sampled: int,
        unique: bool,
        range_max: int,
        seed: int = 0,
        seed2: int = 0,
    ) -> tuple[Tensor, Tensor, Tensor]:
        if min(num_sampled, range_max) < 1 or (unique and num_sampled > range_max):
            raise InputError(f"cannot draw {num_sampled}{' distinct' * unique} classes from {range_max}")
        sampled, tries = routines.call(
            _draw,
            [Stream(salt=(seed, seed2)).integers((), 63)],
            Type(INT64, (num_sampled,)),
            Type(INT64, ()),
            settings=(num_sampled, unique, range_max, is_log),
        )

        def expected(classes: Tensor) -> Tensor:
            chance = layout.broadcast(scalar(1 / range_max, FLOAT64), classes.shape)
            if is_log:
                whole = log1p(scalar(range_max, FLOAT64))
                chance = log((classes.cast(FLOAT64) + 2) / (classes.cast(FLOAT64) + 1)) / whole
            at_least_once = -elementwise("expm1", tries * log1p(-chance))
            return where(equal(tries, num_sampled), chance * num_sampled, at_least_once).cast(FLOAT32)

        return sampled, expected(_true_classes(true_classes, num_true)), expected(sampled)


_sampler("UniformCandidateSampler", "all equally likely", is_log=False)
_sampler("LogUniformCandidateSampler", "with a chance that falls as log((c + 2) / (c + 1))", is_log=True)


def _hits(true_classes: Array, candidates: Array) -> list[Array]:
    order = np.argsort(candidates, kind="stable")
    last = order[np.searchsorted(candidates[order], true_classes, "right") - 1]
    rows, columns = np.nonzero(candidates[last] == true_classes)
    return [rows, last[rows, columns]]


@op("indices ids weights")
def ComputeAccidentalHits(
    true_classes: Tensor, sampled_candidates: Tensor, num_true: int, seed: int = 0, seed2: int = 0
) -> tuple[Tensor, Tensor, Tensor]:
    """For each true class that was also sampled: its row, its place in the sample, and the lowest float32."""
    if sampled_candidates.rank != 1 or not sampled_candidates.size:
        raise InputError(f"'sampled_candidates' must be a vector, not {show(sampled_candidates.shape)}")
    inputs = [_true_classes(true_classes, num_true), as_integers(sampled_candidates, "class")]
    output = Type(INT64, (routines.VARIES,))
    rows, places = routines.call(_hits, inputs, output, output, bound=true_classes.size)
    return (
        rows.cast(INT32),
        places,
        layout.broadcast(scalar(float(np.finfo(FLOAT32).min), FLOAT32), rows.shape),
    )
