"""Opening the files of a table for all the feeds that share them, and parsing it for some."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from trainops.data.keys import choose_key
from trainops.data.messages import blaming, listed
from trainops.data.schema import Column, Encoding, Kind, Schema
from trainops.data.table.cells import is_name
from trainops.data.table.encode.feed import ParsedFeed
from trainops.data.table.encode.settings import describe
from trainops.data.table.file import Pipes, TableFile
from trainops.data.table.parse.blocks import Table
from trainops.data.table.parse.collecting import Collector, collect
from trainops.data.table.parse.columnar import ColumnarTable, columnar_format
from trainops.data.table.parse.entries import EntryCollector
from trainops.data.table.parse.libsvm import KEYS, LABEL_LISTS, PairTable
from trainops.data.table.parse.numbers import NumberCollector
from trainops.data.table.parse.text import TextTable
from trainops.data.table.parse.texts import BucketCollector, CopyCollector, VocabularyCollector
from trainops.data.table.parse.totals import ends_in_bare_totals
from trainops.data.table.selection import folded, is_position, locate, selection_of, shares_names
from trainops.data.table.sniff.decimal import warn_of_cut_decimals
from trainops.data.table.sniff.header import Clues
from trainops.data.table.sniff.layout import Layout
from trainops.errors import InputError, log
from trainops.spec.source import LAYOUT_SETTINGS, PAIR_FORMATS, Source

_COLLECTORS: dict[Kind, type[Collector]] = {
    "numbers": NumberCollector,
    "vocabulary": VocabularyCollector,
    "buckets": BucketCollector,
    "indices": EntryCollector,
    "labels": EntryCollector,
    "copy": CopyCollector,
}


@dataclass
class OpenTable:
    """Files that are read in turn, with a collector for each feed that they can serve."""

    tables: Sequence[Table]
    collectors: dict[str, Collector] = field(default_factory=dict)

    def parse(self, wanted: Collection[str], optional: Collection[str] = ()) -> dict[str, ParsedFeed]:
        """Those of the `optional` feeds that cannot be parsed are left out."""
        if optional:
            with suppress(InputError):
                return self._parse({*wanted, *optional})
        parsed = self._parse(wanted)
        for feed in optional:
            with suppress(InputError):
                parsed |= self._parse([feed])
        return parsed

    def _parse(self, feeds: Collection[str]) -> dict[str, ParsedFeed]:
        collectors = {feed: x for feed, x in self.collectors.items() if feed in feeds}
        stashes = collect(self.tables, collectors)
        parsed = {feed: ParsedFeed(feed, x.encoding, x, stashes[feed]) for feed, x in collectors.items()}
        numeric = [x for x in parsed.values() if x.encoding.kind == "numbers"]
        is_text = isinstance(self.tables[-1], TextTable)
        if is_text and ends_in_bare_totals([x.parsed.arrays["values"] for x in numeric]):
            log.warning(
                f"{numeric[0].place(len(numeric[0]) - 1)}: the last row is the sum of the others, and is "
                "read as data; remove it if it holds totals"
            )
        return parsed


def open_tables(
    feeds: Mapping[str, Source],
    wanted: Collection[str],
    copies: Collection[str],
    schema: Schema,
    pipes: Pipes,
) -> list[OpenTable]:
    """`feeds` are all that have these files. Those not `wanted` have their say in how the files are read."""
    first = next(iter(feeds.values()))
    files = [TableFile(path, pipes) for path in first.paths]
    deciding = [source for feed, source in feeds.items() if feed not in copies]
    by_layout: dict[Layout, dict[str, Source]] = {}
    for feed, source in feeds.items():
        by_layout.setdefault(_layout(source, deciding), {})[feed] = source
    if (format := first.checked_format()) in PAIR_FORMATS:
        return [
            _open_pairs(files, format, x.encoding, group, wanted, schema) for x, group in by_layout.items()
        ]
    schema = {feed: stored for feed, stored in schema.items() if feed in feeds and stored.selection}
    return [
        _open_columns(files, layout, group, wanted, copies, schema) for layout, group in by_layout.items()
    ]


def _layout(source: Source, sharing: Collection[Source]) -> Layout:
    """A layout setting describes the file, so a feed that lacks one takes what the others agree on."""
    settings = {}
    for name in LAYOUT_SETTINGS:
        stated = {getattr(other, name) for other in sharing} - {None}
        settings[name] = stated.pop() if len(stated) == 1 else getattr(source, name)
    return Layout(**settings)


def _open_columns(
    files: Sequence[TableFile],
    layout: Layout,
    feeds: Mapping[str, Source],
    wanted: Collection[str],
    copies: Collection[str],
    schema: Schema,
) -> OpenTable:
    sources = [source for feed, source in feeds.items() if feed not in copies]
    clues = _clues(layout, sources, [schema[feed] for feed in feeds if feed in schema])
    tables: list[Table] = []
    for file in files:
        format = columnar_format(file, next(iter(feeds.values())))
        table: Table = ColumnarTable(file, format) if format else TextTable(file, layout, clues)
        tables.append(table)
        known = clues.known or {folded(name) for name in table.heading.names or ()}
        clues = replace(clues, known=known, width=max(clues.width, table.heading.width))
    opened = OpenTable(tables)
    for feed, source in feeds.items():
        with suppress(*[InputError] * (feed not in wanted)), blaming(feed):
            opened.collectors[feed] = _collector(tables, source, schema.get(feed), is_copy=feed in copies)
    if fallen_back := [schema[feed] for feed in feeds if feed in wanted and feed in schema]:
        _warn_of_positions(tables, fallen_back[0])

    encodings = [x.encoding for x in opened.collectors.values() if x.encoding.kind != "copy"]
    # A row with no values is an example only if every feed could take it, and one says how.
    keeps_blank_rows = any(x.missing is not None for x in encodings) and all(
        x.missing is not None or (x.kind != "numbers" and (x.unknown or not isinstance(x.vocabulary, tuple)))
        for x in encodings
    )
    for table in tables:
        if isinstance(table, TextTable):
            numeric = (x.positions[table] for x in opened.collectors.values() if x.encoding.kind == "numbers")
            table.expect(sorted(set().union(*numeric)), keeps_blank_rows=keeps_blank_rows)
            if not (layout.separator or layout.decimal or any("1" in selection_of(x) for x in sources)):
                warn_of_cut_decimals(table.dialect, table.sample)
    return opened


def _clues(layout: Layout, sources: Collection[Source], stored: Collection[Encoding]) -> Clues:
    references = [name for source in sources for name in selection_of(source)[1:]]
    names = {folded(name) for name in references if not is_position(name)} - {""}
    words = {word for x in sources if isinstance(x.vocabulary, tuple) for word in x.vocabulary}
    known = {folded(name) for encoding in stored for name in encoding.header or ()}
    positions = [
        int(name) for x in sources if x.exclude is None for name in selection_of(x) if is_position(name)
    ]
    width = max([0, *(position + 1 for position in positions), *(encoding.width for encoding in stored)])
    return Clues(layout.header, names, frozenset(filter(is_name, words)), known, width)


def _collector(
    tables: Sequence[Table], source: Source, stored: Encoding | None, *, is_copy: bool
) -> Collector:
    first, *later = tables
    encoding, found = describe(source, first.heading, stored)
    if is_copy:
        encoding = replace(encoding, kind="copy")
    names, takes_all = first.heading.names, encoding.selection[0] == "exclude"
    if stored is None and takes_all and names and not names[0] and found[0] == 0:
        log.warning(f"{first.heading.path}: column 0 has no name; if it numbers the rows, add 0 to `exclude`")
    columns = tuple(first.heading.column(position, by_name=False) for position in found)
    as_found = replace(encoding, columns=columns, header=names, width=first.heading.width)
    positions = {first: found} | {table: locate(table.heading, as_found) for table in later}
    _warn_of_positions(later, as_found)
    return _COLLECTORS[encoding.kind](encoding, positions)


def _warn_of_positions(tables: Sequence[Table], encoding: Encoding) -> None:
    for heading in (table.heading for table in tables):
        if encoding.header and heading.names and not shares_names(heading, encoding):
            log.warning(
                f"{heading.path}: its columns ({listed(heading.names, 8)}) have none of the names that the "
                f"first file had ({listed(encoding.header, 8)}), so they are taken by position"
            )


def _open_pairs(
    files: Sequence[TableFile],
    format: str,
    text_encoding: str | None,
    feeds: Mapping[str, Source],
    wanted: Collection[str],
    schema: Schema,
) -> OpenTable:
    tables = [PairTable(file, format, text_encoding) for file in files]
    opened = OpenTable(tables)
    for feed, source in feeds.items():
        with suppress(*[InputError] * (feed not in wanted)), blaming(feed):
            key = choose_key(Path(tables[0].heading.path), source.key or "features", KEYS[format])
            stored, position = schema.get(feed), KEYS[format].index(key)
            kind: Kind = "numbers" if key == "labels" else "indices"
            if key == "labels" and (
                (stored and stored.kind == "labels") or any(x.has_label_lists() for x in tables)
            ):
                kind, position = "labels", LABEL_LISTS
            encoding = Encoding(
                kind, (Column(key, position, key),), kind == "numbers", missing=source.missing
            )
            if stored and stored.kind == kind and not stored.selection:
                encoding = replace(encoding, indices=stored.indices)
                if stored.missing == source.missing:
                    encoding = stored
            opened.collectors[feed] = _COLLECTORS[kind](encoding, dict.fromkeys(tables, (position,)))
    return opened
