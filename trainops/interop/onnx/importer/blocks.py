"""Finding the blocks that a model repeats, so that the spec defines each of them once.

The trunk is all that depends both on the data and on weights. A stretch of it is a numbered module of the
model, or else a run of ops that repeats. Each is taken with whatever only it uses, and those that are wired
alike become calls of one function.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trainops.base.dtypes import BOOL
from trainops.interop.onnx.importer.algebra.values import Function, Value, ancestry, make, substituted

_SHORTEST, _LONGEST = 5, 600
# These have several results, which a function cannot pass on as one.
_WHOLE = ("call", "Scan", "choice", "when")


@dataclass
class _Copy:
    """`wiring` is equal for copies whose `members` compute the same function of their `inputs`."""

    members: list[Value]
    inputs: list[Value]
    wiring: Hashable
    module: str


def _recipe(value: Value, describe: Any) -> Hashable:
    """What a value does, with each input but a constant as `describe` tells it."""
    if value.op == "variable":
        return value.op
    parts = substituted(
        (value.arguments, tuple(value.settings.items())), lambda x: x if x.op == "constant" else describe(x)
    )
    return value.op, value.dtype, parts


def _trunk(values: Sequence[Value], weights: Collection[Value]) -> list[Value]:
    of_data, of_weights, trunk = {x for x in values if x.op == "feed"}, set(weights), dict[Value, None]()
    for value in values:
        inputs = value.inputs()
        for marked in (of_data, of_weights) if value.op != "length" else ():
            if not marked.isdisjoint(inputs):
                marked.add(value)
        if (value in of_data and value in of_weights) or any(x in trunk for x in inputs):
            trunk[value] = None
    return list(trunk)


def _prefix(keys: Sequence[str]) -> str:
    """The longest start, up to a dot or a slash, that the most keys share and that has a number."""
    counts = Counter(key[: end.start()] for key in keys for end in re.finditer(r"(?<=[^/])[./]", key))
    numbered = [start for start in counts if re.search(r"\d", start)]
    return max(numbered, key=lambda start: (counts[start], len(start)), default="")


def _saving(stretches: tuple[int, list[int]]) -> int:
    size, starts = stretches
    return size * (1 - len(starts))


class _Finder:
    def __init__(self, roots: Sequence[Value], keys: Mapping[Value, str], weights: Collection[Value]) -> None:
        self._keys, self._weights = keys, weights
        values = ancestry(roots)
        self._order = {value: i for i, value in enumerate(values)}
        self._users: dict[Value, set[Value | None]] = defaultdict(set, {root: {None} for root in roots})
        for value in values:
            for each in value.inputs():
                self._users[each].add(value)
        self._trunk = _trunk(values, weights)
        self._places = {value: i for i, value in enumerate(self._trunk)}
        codes: dict[Hashable, int] = {}
        self._tokens = np.array(
            [codes.setdefault(_recipe(x, lambda _: None), len(codes)) for x in self._trunk], int
        )

    def groups(self) -> Iterator[list[_Copy]]:
        """Modules first, and of each kind those that save the most. No two overlap."""
        candidates = {
            self._tokens[start : start + size].tobytes(): (start, size) for start, size in self._repeats()
        }
        runs = [(size, self._occurrences(start, size)) for start, size in candidates.values()]
        taken = np.zeros(len(self._trunk), bool)
        for size, starts in (*sorted(self._modules(), key=_saving), *sorted(runs, key=_saving)):
            alike = defaultdict[Hashable, list[tuple[int, _Copy]]](list)
            for start in (start for start in starts if not taken[start : start + size].any()):
                copy = self._copy(start, size)
                alike[copy.wiring].append((start, copy))
            for group in (group for group in alike.values() if len(group) > 1):
                for start, _ in group:
                    taken[start : start + size] = True
                yield [copy for _, copy in group]

    def _modules(self) -> list[tuple[int, list[int]]]:
        """The size and the starts of numbered modules that have the same ops."""
        places = defaultdict[str, list[int]](list)
        for place, value in enumerate(self._trunk):
            for end in re.finditer(r"\.\d+(?=\.|$)", value.module):
                places[value.module[: end.end()]].append(place)
        alike = defaultdict[tuple[int, bytes], list[int]](list)
        for first, last in sorted({(each[0], each[-1]) for each in places.values()}):
            starts = alike[size := last + 1 - first, self._tokens[first : last + 1].tobytes()]
            if size >= _SHORTEST and (not starts or first >= starts[-1] + size):
                starts.append(first)
        return [(size, starts) for (size, _), starts in alike.items() if len(starts) > 1]

    def _repeats(self) -> Iterator[tuple[int, int]]:
        """The start and the size of each stretch that is followed by its like, and repeats no shorter one."""
        tokens, runs = self._tokens, list[tuple[int, int, int]]()
        for size in range(1, min(len(tokens) // 2, _LONGEST) + 1):
            edges = np.flatnonzero(np.diff(tokens[size:] == tokens[:-size], prepend=False, append=False))
            for first, last in edges.reshape(-1, 2)[np.diff(edges)[::2] >= size].tolist():
                if not any(size % period == 0 and a <= first and last + size <= b for period, a, b in runs):
                    runs.append((size, first, last + size))
                    if size >= _SHORTEST:
                        starts = range(first, first + (last - first) % size + 1)
                        yield min(starts, key=lambda start: self._awkwardness(start, size)), size

    def _awkwardness(self, start: int, size: int) -> tuple[int, int]:
        """A block should start where little flows into it, and hold the weights of one module."""
        copy = self._copy(start + size, size)
        keys = [self._keys[x] for x in copy.members if x.op == "variable"]
        prefix = _prefix(keys)
        return sum(x in self._places for x in copy.inputs), -sum(
            key.startswith(prefix) for key in keys if prefix
        )

    def _occurrences(self, start: int, size: int) -> list[int]:
        starts, wanted = list[int](), self._tokens[start : start + size]
        for each in np.flatnonzero(self._tokens == wanted[0]).tolist():
            if (not starts or each >= starts[-1] + size) and np.array_equal(
                self._tokens[each : each + size], wanted
            ):
                starts.append(each)
        return starts

    def _copy(self, start: int, size: int) -> _Copy:
        stretch = self._trunk[start : start + size]
        inside, pending = set(stretch), list(stretch)
        while pending:
            for x in pending.pop().inputs():
                is_private = (
                    x not in self._places and x.op not in ("feed", "constant") and self._users[x] <= inside
                )
                if is_private and x not in inside:
                    inside.add(x)
                    pending.append(x)
        members: dict[Value, int] = {}
        inputs: dict[Value, int] = {}
        wiring = []

        def describe(x: Value) -> int:
            return members[x] if x in members else inputs.setdefault(x, -1 - len(inputs))

        for value in sorted(inside, key=self._order.__getitem__):
            wiring.append(_recipe(value, describe))
            members[value] = len(members)
        return _Copy(list(members), list(inputs), tuple(wiring), _prefix([f"{x.module}." for x in stretch]))

    def is_needed_outside(self, value: Value, copy: _Copy) -> bool:
        return not self._users[value].issubset(copy.members)


def _title(prefix: str) -> str:
    words = [word.capitalize().removesuffix("s") for word in re.findall(r"[A-Za-z]{2,}", prefix)][-2:]
    title = "".join(dict.fromkeys(words))
    return title if title.endswith(("Block", "Layer")) else f"{title}Block"


def _call_each(
    copies: Sequence[_Copy], places: Sequence[int], keys: Mapping[Value, str], weights: Collection[Value]
) -> None:
    """Turn the members at `places` of each copy into the results of a call."""
    first = copies[0]
    slots = [i for i, x in enumerate(first.members) if x.op == "variable"]
    prefixes = [_prefix([keys[copy.members[i]] for i in slots]) for copy in copies]
    owned = {}
    for i in slots if all(prefixes) and len(set(prefixes)) == len(copies) else ():
        rows = [
            (keys[copy.members[i]], prefix, copy.members[i] in weights)
            for copy, prefix in zip(copies, prefixes, strict=True)
        ]
        endings = {(key.removeprefix(prefix), is_trained) for key, prefix, is_trained in rows}
        if len(endings) == 1 and (ending := endings.pop()[0])[0] in "./":
            owned[i] = ending.removeprefix("/")
    passed = [i for i in slots if i not in owned]
    body: dict[Value, Value] = {}
    for x in first.members:
        arguments, settings = substituted((x.arguments, tuple(x.settings.items())), lambda y: body.get(y, y))
        inner = f"{x.module}.".removeprefix(f"{first.module}.").removesuffix(".")
        # What the block itself computes has no module of its own, and the model's name for it tells little.
        name = "y" if x.module else x.name
        changed = replace(x, arguments=arguments, settings=dict(settings), module=inner, name=name)
        body[x] = x if x.op == "variable" else changed
    function = Function(
        _title(first.module or prefixes[0]),
        [*first.inputs, *(first.members[i] for i in passed)],
        [body[first.members[i]] for i in places],
        {first.members[i]: key for i, key in owned.items()},
    )
    for copy, prefix in zip(copies, prefixes, strict=True):
        call = make(
            "call",
            [function, *copy.inputs, *(copy.members[i] for i in passed)],
            BOOL,
            (),
            key=prefix if owned else None,
        )
        call.name, call.number = copy.module or prefix or "block", copy.members[places[0]].number
        for i, path in zip(places, function.paths(), strict=True):
            result = copy.members[i]
            result.op, result.arguments, result.settings = "output", (call, path), {}


def share_blocks(roots: Sequence[Value], keys: Mapping[Value, str], weights: Collection[Value]) -> None:
    """Replace what repeats by calls, in place."""
    finder = _Finder(roots, keys, weights)
    for copies in list(finder.groups()):
        columns = range(len(copies[0].members))
        places = [
            i for i in columns if any(finder.is_needed_outside(copy.members[i], copy) for copy in copies)
        ]
        if any(x.op == "variable" for x in copies[0].members) and not any(
            copies[0].members[i].op in _WHOLE for i in places
        ):
            _call_each(copies, places, keys, weights)
