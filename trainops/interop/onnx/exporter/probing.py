"""Choosing the lengths at which a spec is traced, and finding the axes whose lengths go together."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from trainops.errors import InputError
from trainops.interop.onnx.exporter.inputs import Axis, Input, Probe
from trainops.interop.onnx.exporter.lengths import CONSECUTIVE
from trainops.interop.onnx.exporter.twins import Varies
from trainops.tracing import restoring
from trainops.tracing.step import Request, TracedStep, any_rows

Group: TypeAlias = tuple[Axis, ...]
"""Axes that must have the same length."""

# For an axis of which nothing is known: a small image, a large one, short sequences, and a text.
_GUESSES = (67, 227, 23, 7, 4099)
# A length of 1 broadcasts, and so gives another graph. Halving must not lead there at once.
_SHORTEST = 4
_FAR = 5003
_MOST_GROUPINGS = 64
ATTEMPTS = 3


class Stuck(Exception):
    """The spec works, or keeps its form, at only one length of these axes."""

    def __init__(self, axes: Group, cause: object) -> None:
        self.axes, self.cause = axes, cause


class Prober:
    """`first` is the trace at the lengths that are known. Its variables are the model's."""

    def __init__(self, request: Request, inputs: Sequence[Input]) -> None:
        self._request, self._inputs = request, inputs
        self._seen = {axis: each.shape[axis.position] for each in inputs for axis in each.axes}
        self._traces: dict[frozenset[tuple[Axis, int]], TracedStep | InputError] = {}
        self._variables: dict[str, tuple[int, ...]] | None = None
        guessed = [{axis: seen or guess for axis, seen in self._seen.items()} for guess in _GUESSES]
        self._known = self._first_working(guessed) or guessed[0]
        self.first = self.trace(self._known)
        self._variables = _variable_shapes(self.first)

    def trace(self, probe: Probe) -> TracedStep:
        if isinstance(result := self._attempt(probe), InputError):
            raise result
        return result

    def _attempt(self, probe: Probe) -> TracedStep | InputError:
        if (key := frozenset(probe.items())) not in self._traces:
            supplied = {each.feed.name: each.supplier(probe) for each in self._inputs}
            try:
                self._traces[key] = step = TracedStep(
                    replace(self._request, supplied=supplied), None, any_rows
                )
                self._check_variables(step)
            except InputError as error:
                self._traces[key] = error
        return self._traces[key]

    def _check_variables(self, step: TracedStep) -> None:
        checkpoint, saved = (
            self._request.checkpoint,
            [x for x in step.graph.states.values() if not x.transient],
        )
        if self._variables is not None:
            for key, _ in sorted(_variable_shapes(step).items() - self._variables.items()):
                raise InputError(f"the shape of '{key}' follows from it")
        elif checkpoint and restoring.unfit(checkpoint, saved):
            raise restoring.mismatch_error(checkpoint, saved)

    def _works(self, probe: Probe) -> bool:
        return not isinstance(self._attempt(probe), InputError)

    def _first_working(self, probes: Sequence[Probe]) -> Probe | None:
        return next(filter(self._works, probes), None)

    def groups(self) -> list[Group]:
        """The free axes, in the smallest sets that can change together."""
        raised = [{axis: max(size, least) for axis, size in self._known.items()} for least in (_SHORTEST, 1)]
        self._known = self._first_working(raised) or self._known
        rows = tuple(Axis(each.feed.name, 0) for each in self._inputs if each.is_batched and 0 in each.free)
        groups, left = [rows] if rows else [], [axis for axis in self._known if axis not in rows]
        while left:
            groups.append(self._group_of(*left))
            left = [axis for axis in left if axis not in groups[-1]]
        return groups

    def _group_of(self, axis: Axis, *others: Axis) -> Group:
        size = self._known[axis]
        equals = [other for other in others if self._known[other] == size]
        aligned = [other for other in equals if other.position == axis.position]
        subsets = (
            subset
            for among in (aligned, equals)
            for count in range(len(among) + 1)
            for subset in itertools.combinations(among, count)
        )
        nearby = [n for n in (size + 1, size - 1) if n > 1]
        for subset in (*itertools.islice(subsets, _MOST_GROUPINGS), aligned, equals):
            group = (axis, *subset)
            if any(self._works(_with(self._known, group, n)) for n in nearby):
                return group
        group = (axis, *aligned)
        raise Stuck(group, self._attempt(_with(self._known, group, size + 1)))

    def probes(self, groups: Sequence[Group], attempt: int) -> list[Probe]:
        """Each group changes by itself, a little and a lot, and then all do.

        Short axes can give another graph, and so can a length that happens to equal a fixed one. So the
        second `attempt` leaves out the shortest lengths, and the third moves on to others.
        """
        base, windows = self._known, list[range]()
        for group in groups:
            found = list(itertools.islice(self._windows(base, group, windows), max(attempt, 1)))
            if not found:
                tried = [
                    self._attempt(_with(base, group, base[group[0]] + n)) for n in range(1, 1 + CONSECUTIVE)
                ]
                raise Stuck(
                    group, next((x for x in tried if isinstance(x, InputError)), "too few lengths work")
                )
            windows.append(found[-1])
            base = _with(base, group, found[-1][0])
        probes, joint = [base], base
        for group, window in zip(groups, windows, strict=True):
            lengths = [*window[1:], 2 * window[0] + 9, 3 * window[0] + _FAR]
            lengths += [] if attempt else sorted({2, 3, self._known[group[0]]} - {1, *window})
            probes += [_with(base, group, n) for n in lengths]
            joint = _with(joint, group, window[-1])
        return list(filter(self._works, [*probes, *[joint] * (len(groups) > 1)]))

    def _windows(self, base: Probe, group: Group, taken: Sequence[range]) -> Iterator[range]:
        """Runs of lengths that work. Equal lengths could be mistaken for one another, so none is `taken`."""
        size = base[group[0]]
        near = (size + 1 + CONSECUTIVE * i for i in (0, 1, -2, 2, -3))
        for start in dict.fromkeys((*near, *_GUESSES, _SHORTEST, 2)):
            window = range(start, start + CONSECUTIVE)
            is_new = start > 1 and not any(set(window) & set(other) for other in taken)
            if is_new and all(self._works(_with(base, group, n)) for n in window):
                yield window

    def check_decisions(self, groups: Sequence[Group], probes: Sequence[Probe]) -> None:
        """No condition may go the other way, even at lengths too short to be traced beside the others."""
        usual = self.trace(probes[0]).graph.decisions
        short = [_with(probes[0], group, n) for group in groups for n in (1, 2)]
        for probe in filter(self._works, [*probes, *short]):
            for site, holds in sorted(self.trace(probe).graph.decisions - usual, key=str):
                if (site, not holds) in usual:
                    raise Varies(f"{site}: a condition depends on the length")


def _with(probe: Probe, group: Group, length: int) -> Probe:
    return {**probe, **dict.fromkeys(group, length)}


def _variable_shapes(step: TracedStep) -> dict[str, tuple[int, ...]]:
    return {key: state.shape for key, state in step.graph.states.items() if not state.transient}
