"""Feeds whose rows go together: which rows they keep, and what they learn from."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import reduce
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

import numpy as np

from trainops.base.dtypes import Array
from trainops.data.messages import listed
from trainops.data.sparse import Held
from trainops.data.table.stash import StashWriter, slices
from trainops.data.tables import Tables
from trainops.errors import InputError, log

if TYPE_CHECKING:
    from trainops.data.table.encode.feed import ParsedFeed

Portion: TypeAlias = Literal["all", "training", "validation"]


class Finished(NamedTuple):
    """Each feed with all its rows, and the numbers of those that are `kept`, unless that is all of them."""

    feeds: dict[str, Held]
    kept: Array | None


def finish(
    feeds: Mapping[str, "ParsedFeed"],
    wanted: Collection[str],
    rows: int,
    tables: Tables,
    part: Portion = "all",
    is_held_out: Callable[[Array], Array] | None = None,
) -> Finished:
    """Fit and encode. A feed that is not `wanted` still drops rows, and what it learns is kept."""
    feeds = {name: feed for name, feed in feeds.items() if len(feed) == rows}
    training = used = whole = _whole_rows(feeds, wanted)
    if is_held_out:
        held = np.concatenate([is_held_out(np.arange(each.start, each.stop)) for each in slices(rows)])
        training = ~held if training is None else training & ~held
        used = {"all": used, "training": training, "validation": held if used is None else used & held}[part]
        if part != "all" and used is not None and not used.any():
            raise InputError(f"'validate' leaves none of the {rows:,} rows for {part}")
    for name, feed in feeds.items():
        with suppress(*[InputError] * (name not in wanted)):
            if feed.encoding.is_unfitted and name in wanted:
                tables.allow_learning(name, feed.where, part)
            if name in wanted or part == "training":
                feed.fit(training)
                tables.record(name, feed.encoding)
    # Holes are counted in the whole file, but a text is unseen only to the part that has it.
    encoded = {
        name: feed.encoded(whole if feed.encoding.kind == "numbers" else used)
        for name, feed in feeds.items()
        if name in wanted
    }
    return Finished(encoded, None if used is None else _numbers_of(used))


def _whole_rows(feeds: Mapping[str, "ParsedFeed"], wanted: Collection[str]) -> Array | None:
    """The rows that no feed drops. One that is not wanted and has no values at all counts as absent."""
    flags = {name: dropped for name, feed in feeds.items() if (dropped := feed.dropped()) is not None}
    flags = {name: each for name, each in flags.items() if each.any() and (name in wanted or not each.all())}
    if not flags:
        return None
    dropped, first = reduce(np.logical_or, flags.values()), feeds[next(iter(flags))]
    lack = f"{np.count_nonzero(dropped):,} of {len(dropped):,} rows lack a value for {listed(list(flags))}"
    if dropped.all():
        raise InputError(f"{first.where}: {lack}, so `missing: drop` leaves none")
    log.warning(f"{first.where}: {lack}, and are dropped")
    return np.asarray(~dropped)


def _numbers_of(flags: Array) -> Array:
    with StashWriter(None) as writer:
        for rows in slices(len(flags)):
            writer.append(numbers=rows.start + np.flatnonzero(flags[rows]))
        return writer.finish().arrays["numbers"]
