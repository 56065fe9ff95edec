"""Serving all the feeds of one file from one reading of it."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from trainops.base.dtypes import Array
from trainops.data.files import read_lines
from trainops.data.messages import blaming
from trainops.data.table.cells import is_name
from trainops.data.table.codes import encode, read_categories
from trainops.data.table.header import Clues
from trainops.data.table.layout import Layout, find_table
from trainops.data.table.numbers import Numbers, warn_of_cut_decimals
from trainops.data.table.rows import Table
from trainops.data.table.selection import folded, is_position, references, select
from trainops.data.table.totals import refuse_labelled_totals, warn_of_bare_totals
from trainops.spec.source import LAYOUT_SETTINGS, Source


def read_table(path: Path, feeds: Mapping[str, Source]) -> dict[str, Array]:
    lines = read_lines(path)
    by_layout: dict[Layout, dict[str, Source]] = {}
    for feed, source in feeds.items():
        by_layout.setdefault(_layout(source, feeds.values()), {})[feed] = source
    arrays: dict[str, Array] = {}
    for layout, group in by_layout.items():
        table = find_table(path, lines, layout, _clues(layout, group.values()))
        refuse_labelled_totals(table)
        if not (layout.separator or layout.decimal or any("1" in references(x) for x in group.values())):
            warn_of_cut_decimals(table)
        arrays |= _read_columns(table, group, layout.decimal)
    return arrays


def _layout(source: Source, sharing: Collection[Source]) -> Layout:
    """A layout setting describes the file, so a feed that lacks one takes what the others agree on."""
    settings = {}
    for name in LAYOUT_SETTINGS:
        stated = {getattr(other, name) for other in sharing} - {None}
        settings[name] = stated.pop() if len(stated) == 1 else getattr(source, name)
    return Layout(**settings)


def _clues(layout: Layout, sources: Collection[Source]) -> Clues:
    names = {folded(name) for source in sources for name in references(source) if not is_position(name)}
    words = {word for source in sources for word in source.vocabulary or ()}
    return Clues(layout.header, names - {""}, frozenset(filter(is_name, words)))


def _read_columns(table: Table, feeds: Mapping[str, Source], decimal: str | None) -> dict[str, Array]:
    selected = {}
    for feed, source in feeds.items():
        with blaming(feed):
            selected[feed] = select(table, source)
    textual = [feed for feed, source in feeds.items() if (source.vocabulary, source.buckets) != (None, None)]
    numeric = [feed for feed in feeds if feed not in textual]

    def positions(names: list[str]) -> list[int]:
        return sorted({column.position for feed in names for column in selected[feed]})

    matrices = {}
    if numeric:
        numbers = Numbers(table, positions(numeric), decimal)
        warn_of_bare_totals(table, numbers.values)
        for feed in numeric:
            matrices[feed] = numbers.take([column.position for column in selected[feed]])
    categories = read_categories(table, positions(textual))
    for feed in textual:
        with blaming(feed):
            codes = [encode(table, feeds[feed], each, categories[each.position]) for each in selected[feed]]
        matrices[feed] = np.stack(codes, axis=1)
    return {feed: matrix if feeds[feed].column is None else matrix[:, 0] for feed, matrix in matrices.items()}
