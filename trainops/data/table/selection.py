"""Turning `column`, `columns` and `exclude` into positions."""

import re
import unicodedata
from dataclasses import dataclass

from trainops.data.messages import listed, quoted
from trainops.data.table.rows import Table
from trainops.errors import InputError, did_you_mean, log, printable
from trainops.spec.source import Source

_POSITION = re.compile(r"-?[0-9]{1,18}")


@dataclass(frozen=True)
class Column:
    position: int
    identity: str  # Its folded name or its position: whichever the feed finds it by.


def folded(name: str) -> str:
    """A column's name without what varies between exports: case, spacing, a comment mark."""
    return "_".join(unicodedata.normalize("NFC", name).removeprefix("# ").casefold().split())


def references(source: Source) -> tuple[str, ...]:
    return (source.column,) if source.column is not None else source.columns or source.exclude or ()


def is_position(reference: str) -> bool:
    return _POSITION.fullmatch(reference) is not None


def select(table: Table, source: Source) -> list[Column]:
    by_name: dict[str, list[int]] = {}
    for position, name in enumerate(table.names or ()):
        by_name.setdefault(folded(name), []).append(position)
    columns = [_find(table, by_name, reference) for reference in references(source)]
    if source.column is None and source.columns is None:
        excluded = {column.position for column in columns}
        names = table.names if not all(map(is_position, references(source))) else None
        kept = [position for position in range(table.width) if position not in excluded]
        columns = [Column(position, folded(names[position]) if names else str(position)) for position in kept]
        if table.names and not table.names[0] and 0 not in excluded:
            log.warning(f"{table.path}: column 0 has no name; if it numbers the rows, add 0 to `exclude`")
    if not columns:
        raise InputError(f"{table.path}: no columns are selected")
    return columns


def _find(table: Table, by_name: dict[str, list[int]], reference: str) -> Column:
    names = table.names or []
    named = by_name.get(folded(reference), [])
    named = [position for position in named if names[position] == reference] or named
    if is_position(reference) and -table.width <= int(reference) < table.width:
        position = int(reference) % table.width
        if named and position not in named:
            raise InputError(
                f"{table.path}: {quoted(reference)} is the position of one column and the name of another; "
                f"write {position - table.width} for the position, or {named[0] - table.width} for the name"
            )
        return Column(position, str(position))
    if len(named) == 1:
        return Column(named[0], folded(reference))
    if named:
        raise InputError(
            f"{table.path}: columns {named[0]} and {named[1]} are both called {quoted(reference)}; "
            "select by position"
        )
    if is_position(reference):
        raise InputError(
            f"{table.path}: no column {reference}; positions run from 0 to {table.width - 1} in this table"
        )
    if not names:
        raise InputError(
            f"{table.path}:{table.lines[0]}: no column {quoted(reference)}, since the table has no header; "
            "select by position, or set `header: true`"
        )
    raise InputError(
        f"{table.path}: no column {quoted(reference)}{printable(did_you_mean(reference, names))}\n"
        f"Its columns are {listed(names)}."
    )
