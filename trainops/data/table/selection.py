"""Finding a feed's columns: by its settings in the first file, and by their names in any other."""

import re
import unicodedata
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from trainops.data.messages import listed, quoted
from trainops.data.schema import Column, Encoding
from trainops.errors import InputError, did_you_mean, printable
from trainops.spec.source import Source

_POSITION = re.compile(r"-?[0-9]{1,18}")


@dataclass(frozen=True)
class Heading:
    """A table's columns. Those among `row_names` are no data, and are taken only when asked for."""

    path: Path | str
    names: tuple[str, ...] | None
    width: int
    line: int = 1
    row_names: tuple[int, ...] = ()

    def label(self, position: int) -> str:
        return f"column {quoted(self.names[position]) if self.names and self.names[position] else position}"

    def named(self, name: str) -> list[int]:
        """The columns with this very name or, failing that, with one that differs as `folded` allows."""
        alike = self._by_folded.get(folded(name), [])
        return [position for position in alike if self.names and self.names[position] == name] or alike

    @cached_property
    def _by_folded(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names or ()):
            positions.setdefault(folded(name), []).append(position)
        return positions

    def column(self, position: int, *, by_name: bool) -> Column:
        name = self.names[position] if self.names else None
        return Column(name, position, folded(name) if by_name and name is not None else str(position))


def folded(name: str) -> str:
    """A column's name without what varies between exports: case, spacing, a comment mark."""
    return "_".join(unicodedata.normalize("NFC", name).removeprefix("# ").casefold().split())


def is_position(reference: str) -> bool:
    return _POSITION.fullmatch(reference) is not None


def selection_of(source: Source) -> tuple[str, ...]:
    """The setting that chooses the columns, and then its values."""
    if source.column is not None:
        return ("column", source.column)
    return ("exclude", *(source.exclude or ())) if source.columns is None else ("columns", *source.columns)


def select(heading: Heading, selection: tuple[str, ...]) -> tuple[Column, ...]:
    setting, *references = selection
    columns: list[Column] = []
    for reference in references:
        if setting != "column" and re.search(r"[*?\[]", reference) and not heading.named(reference):
            taken = {column.position for column in columns}
            columns += [column for column in _matching(heading, reference) if column.position not in taken]
        else:
            columns.append(_find(heading, reference))
    if setting == "exclude":
        left_out = {*(column.position for column in columns), *heading.row_names}
        by_name = not all(map(is_position, references))
        columns = [heading.column(x, by_name=by_name) for x in range(heading.width) if x not in left_out]
    if not columns:
        raise InputError(f"{heading.path}: no columns are selected")
    return tuple(columns)


def locate(heading: Heading, encoding: Encoding, *, by_position: bool = True) -> list[int]:
    """Where a table has the columns that an encoding was made for."""
    if heading.names == encoding.header and heading.width == encoding.width:
        return [column.position for column in encoding.columns]
    if shares_names(heading, encoding):
        found = [heading.named(column.name or "") for column in encoding.columns]
        for column, positions in zip(encoding.columns, found, strict=True):
            if len(positions) > 1 or (positions and (encoding.header or ()).count(column.name or "") > 1):
                raise InputError(
                    f"{heading.path}: several columns are called {quoted(column.name or '')}, here or in "
                    "the first file, so the two must have the same header"
                )
        # A name in another case may stand in for a missing one, but never for two.
        owners = {
            positions[0]: x.name for x, positions in zip(encoding.columns, found, strict=True) if positions
        }
        lacking = [
            column.name or ""
            for column, positions in zip(encoding.columns, found, strict=True)
            if not positions or owners[positions[0]] != column.name
        ]
        if lacking:
            raise _lacks(heading, lacking)
        return [positions[0] for positions in found]
    if not by_position:
        # Columns that never had names go by their numbers.
        found = [heading.named(column.label) for column in encoding.columns]
        if not all(found):
            raise _lacks(heading, [x.label for x, at in zip(encoding.columns, found, strict=True) if not at])
        return [positions[0] for positions in found]
    if heading.width != encoding.width:
        first = f" ({listed(encoding.header, 8)})" if encoding.header else ""
        raise InputError(
            f"{heading.path}: it has {heading.width} columns where the first file had "
            f"{encoding.width}{first}, and the two share no names, so the columns cannot be matched"
        )
    return [column.position for column in encoding.columns]


def shares_names(heading: Heading, encoding: Encoding) -> bool:
    return any(heading.named(name) for name in encoding.header or () if name)


def _matching(heading: Heading, pattern: str) -> list[Column]:
    names = list(enumerate(heading.names or ()))
    positions = [position for position, name in names if fnmatchcase(name, pattern)] or [
        position for position, name in names if fnmatchcase(folded(name), folded(pattern))
    ]
    if not positions:
        raise _lacks(heading, [pattern])
    return [heading.column(x, by_name=True) for x in positions if x not in heading.row_names]


def _find(heading: Heading, reference: str) -> Column:
    named, path, width = heading.named(reference), heading.path, heading.width
    if is_position(reference) and -width <= int(reference) < width:
        position = int(reference) % width
        if named and position not in named:
            raise InputError(
                f"{path}: {quoted(reference)} is the position of one column and the name of another; "
                f"write {position - width} for the position, or {named[0] - width} for the name"
            )
        return heading.column(position, by_name=False)
    if len(named) == 1:
        return heading.column(named[0], by_name=True)
    if named:
        raise InputError(
            f"{path}: columns {named[0]} and {named[1]} are both called {quoted(reference)}; "
            "select by position"
        )
    if is_position(reference):
        raise InputError(f"{path}: no column {reference}; positions run from 0 to {width - 1} in this table")
    raise _lacks(heading, [reference])


def _lacks(heading: Heading, names: list[str]) -> InputError:
    if not heading.names:
        return InputError(
            f"{heading.path}:{heading.line}: no column {listed(names)}, since the table has no header; "
            "select by position, or set `header: true`"
        )
    hint = printable(did_you_mean(names[0], heading.names)) if len(names) == 1 else ""
    return InputError(
        f"{heading.path}: no column {listed(names)}{hint}\nIts columns are {listed(heading.names)}."
    )
