"""`include`: putting other specs first."""

import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from trainops.errors import InputError
from trainops.spec import document, limits, reading
from trainops.spec.document import Item, Pairs, Place
from trainops.spec.model import TOP_KEYS
from trainops.spec.naming import NAMING_KEYS, function_name


def merge_includes(
    root: Item, path: Path | None, check: Callable[[Item], None]
) -> tuple[Item, tuple[Path, ...]]:
    """One spec without `include`, and the files that went into it. Each of those must pass `check`."""
    merger = _Merger(check)
    return merger.merged(root, [path] if path else []), tuple(merger.files.values())


class _Merger:
    def __init__(self, check: Callable[[Item], None]) -> None:
        self.files: dict[str, Path] = {}
        self._check, self._bytes = check, 0

    def merged(self, root: Item, chain: list[Path]) -> Item:
        if not isinstance(root, Pairs) or "include" not in root.pairs:
            return root
        own = _without(root, "include")
        listed = (
            []
            if reading.is_null(root.pairs["include"])
            else reading.sequence(root.pairs["include"], "'include'")
        )
        specs = [spec for item in listed if (spec := self._included(item, chain))]
        result = Pairs({}, root.place)
        for spec in (*specs, own):
            result = _laid_over(result, spec)
        return result

    def _included(self, item: Item, chain: list[Path]) -> Pairs | None:
        """None for a file that is in already: a second copy would undo the changes made to the first."""
        path = reading.path(item, "each of 'include'")
        real = os.path.realpath(path)
        if real in map(os.path.realpath, chain):
            raise item.place.error(
                f"these specs include one another: {' -> '.join(map(str, [*chain, path]))}"
            )
        if len(chain) > limits.MAX_CALL_DEPTH:
            raise item.place.error(f"includes may be nested {limits.MAX_CALL_DEPTH} deep at most")
        if real in self.files:
            return None
        self.files[real] = path
        try:
            root = document.read_file(path)
            self._bytes += path.stat().st_size
            if self._bytes > limits.MAX_BYTES:
                raise InputError(
                    f"{path}: the included specs may be {limits.MAX_BYTES >> 20} MiB in all at most"
                )
            self._check(root)
            return reading.mapping(self.merged(root, [*chain, path]), "a spec", TOP_KEYS)
        except InputError as error:
            raise InputError(f"{error}\n  included at {item.place.label}") from None


def _without(pairs: Pairs, key: str) -> Pairs:
    return Pairs({k: value for k, value in pairs.pairs.items() if k != key}, pairs.place, pairs.key_places)


def _laid_over(earlier: Pairs, later: Pairs) -> Pairs:
    """Named things are replaced one by one, and all other sections whole."""
    result = Pairs(earlier.pairs | later.pairs, earlier.place, earlier.key_places | later.key_places)
    titles = [title for title in ("define", *NAMING_KEYS) if title in result.pairs]
    old, new = (
        {
            title: reading.mapping(spec.pairs.get(title, Pairs({}, spec.place)), f"'{title}'")
            for title in titles
        }
        for spec in (earlier, later)
    )
    old_homes, new_homes = (
        {name: title for title in titles if title != "define" for name in sections[title].pairs}
        for sections in (old, new)
    )
    for title in titles:
        rows: dict[str, tuple[str, Item, Place]] = {}
        if title == "ops":  # One that replaces a feed or a variable must be known to all the others.
            rows = {row[0]: row for row in new[title].placed() if old_homes.get(row[0], title) != title}
        for row in old[title].placed():
            if title == "define" or new_homes.get(row[0], title) == title:
                rows[function_name(row[0])] = row
        counts = Counter(map(function_name, new[title].pairs))
        for row in new[title].placed():
            # A function that one file defines twice stays twice, to be refused.
            rows[name if counts[name := function_name(row[0])] == 1 else row[0]] = row
        pairs, places = {k: item for k, item, _ in rows.values()}, {k: place for k, _, place in rows.values()}
        result.pairs[title] = Pairs(pairs, result.pairs[title].place, places)
    return result
