"""Parsing a table once for all its feeds, or finding in the cache what an earlier run parsed."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from trainops.data.schema import Encoding, NoRows
from trainops.data.table import stash
from trainops.data.table.parse.blocks import Block, Reconsider, Table, Wants
from trainops.data.table.stash import Stash, StashWriter
from trainops.data.table.threads import in_order
from trainops.errors import InputError, log

_QUIET_SECONDS = 2.0
_REPORT_SECONDS = 5.0


class Collector(ABC):
    """Gathers one feed's columns from their `positions` in each table, before anything is learnt."""

    def __init__(self, encoding: Encoding, positions: Mapping[Table, Sequence[int]]) -> None:
        self.encoding, self.positions = encoding, positions

    @property
    def settings(self) -> object:
        """All of the encoding that its result depends on."""
        return ()

    @abstractmethod
    def ask(self, wants: Wants, positions: Sequence[int]) -> None:
        """Add its columns of one table."""

    def begin(self, writer: StashWriter) -> None:
        self.writer = writer
        self.facts: dict[str, Any] = {}

    @abstractmethod
    def convert(self, block: Block, positions: Sequence[int]) -> Any:
        """The work on a block that any thread may do."""

    @abstractmethod
    def add(self, piece: Any) -> None:
        """Take what `convert` gave for the next block."""


def collect(tables: Sequence[Table], collectors: Mapping[str, Collector]) -> dict[str, Stash]:
    """Among each one's facts are the `rows` of each table, and the `warnings` about them."""
    identities = [table.identity for table in tables]
    keys = {
        feed: stash.key_for(
            None if None in identities else identities,
            type(collector).__name__,
            collector.settings,
            list(collector.positions.values()),
        )
        for feed, collector in collectors.items()
    }
    found = {feed: kept for feed, key in keys.items() if (kept := stash.fetch(key))}
    lacking = {feed: collector for feed, collector in collectors.items() if feed not in found}
    while lacking:
        with ExitStack() as writers:
            for feed, collector in lacking.items():
                collector.begin(writers.enter_context(StashWriter(keys[feed])))
            try:
                return found | _parse(tables, lacking)
            except Reconsider as change:
                change.adjust()
    return found


def _parse(tables: Sequence[Table], collectors: Mapping[str, Collector]) -> dict[str, Stash]:
    progress, counts, warnings = _Progress(), [], []
    for table in tables:
        wants, rows = Wants(), 0
        for collector in collectors.values():
            collector.ask(wants, collector.positions[table])
        tasks = (partial(_converted, parse, list(collectors.values())) for parse in table.blocks(wants))
        with closing(in_order(tasks)) as results:
            for block, pieces in results:
                table.note(block)
                for collector, piece in zip(collectors.values(), pieces, strict=False):
                    collector.add(piece)
                rows += len(block)
                progress.report(table, rows)
        counts.append(rows)
        warnings += table.conclude()
    if not any(counts):
        heading = tables[0].heading
        cause = f":{heading.line - 1}: the table has a header and" if heading.line > 1 else ": it has"
        message = f"{heading.path}{cause} no rows"
        schema = {feed: collector.encoding for feed, collector in collectors.items()}
        raise NoRows(message, schema) if heading.names else InputError(message)
    return {
        feed: x.writer.finish(**x.facts, rows=counts, warnings=warnings) for feed, x in collectors.items()
    }


def _converted(parse: Callable[[], Block], collectors: Sequence[Collector]) -> tuple[Block, list[Any]]:
    block = parse()
    pieces = [each.convert(block, each.positions[block.table]) for each in collectors] if len(block) else []
    block.columns, block.written = {}, None
    return block, pieces


class _Progress:
    def __init__(self) -> None:
        self._due = time.monotonic() + _QUIET_SECONDS

    def report(self, table: Table, rows: int) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _REPORT_SECONDS
            log.info("reading %s: %.0f%%, %s rows", table.heading.path, 100 * table.share_read(), f"{rows:,}")
