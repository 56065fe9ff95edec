"""`holdout` and `fold`: which rows of the batch's own data are kept for validation."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import xxhash

from trainops.base.dtypes import Array
from trainops.spec import reading
from trainops.spec.document import Item

HOLDOUT_KEYS = ("holdout", "fold")


@dataclass(frozen=True)
class Holdout:
    """One row is drawn from each run of `span` rows. So the share is exact, and adding rows moves none.

    The rows of a run take the `turn`s in order from the drawn one, which makes folds that never overlap.
    """

    span: float
    turn: int = 0
    inverted: bool = False

    def holds(self, rows: Array, seed: int) -> Array:
        """For each of these row numbers, whether validation has it."""
        runs = np.floor(rows / self.span)
        starts, ends = (np.ceil(each * self.span).astype(np.int64) for each in (runs, runs + 1))
        key = xxhash.xxh3_64_intdigest(repr((seed, "holdout")).encode())
        draws = np.uint64(key) + runs.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            draws = (draws ^ (draws >> np.uint64(shift))) * np.uint64(factor)
        places = (rows + (draws >> np.uint64(24)).astype(np.int64)) % (ends - starts)
        return np.asarray((places == self.turn) != self.inverted)


def read_holdout(given: Mapping[str, Item]) -> Holdout | None:
    """What the keys of `validate` ask for."""
    stated = [key for key in ("file", *HOLDOUT_KEYS) if key in given]
    if len(stated) > 1:
        raise given[stated[1]].place.error(f"'validate' takes '{stated[0]}' or '{stated[1]}', not both")
    if item := given.get("holdout"):
        if not 1e-9 <= (share := reading.real(item, "'holdout'")) <= 1 - 1e-9:
            raise reading.unexpected(item, "'holdout'", "a fraction between 0 and 1")
        return Holdout(round(1 / min(share, 1 - share), 9), inverted=share > 0.5)
    if item := given.get("fold"):
        numbers = [reading.whole(each, "a number of 'fold'", 0) for each in reading.sequence(item, "'fold'")]
        if len(numbers) != 2 or not max(numbers[0], 2) <= numbers[1] <= 1_000_000:
            raise item.place.error("'fold' must be [K, OF], with at least 2 folds and K no more than OF")
        # Folds may be counted from 0 or from 1: the last is the same as the zeroth.
        return Holdout(numbers[1], numbers[0] % numbers[1])
    return None
