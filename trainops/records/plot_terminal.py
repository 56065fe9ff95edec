"""Panels as coloured text, through plotext."""

import math
from collections.abc import Sequence
from typing import Any

from trainops.errors import import_extra
from trainops.records.panels import Panel

_NARROWEST = 30
_COLOURS = ("blue+", "orange", "green+", "red+", "magenta+", "cyan+")
_MARKS = "•x+o*#@%"


def draw(panels: Sequence[Panel], span: tuple[int, int], *, width: int, log_scale: bool) -> str:
    plotext = import_extra("plotext", "plot", "plotting")
    plotext.terminal.limit(False, False)
    size = max(width, _NARROWEST), 19 if len(panels) == 1 else 14
    return "\n\n".join(_draw_panel(plotext, panel, span, size, log_scale) for panel in panels)


def _draw_panel(
    plotext: Any, panel: Panel, span: tuple[int, int], size: tuple[int, int], log_scale: bool
) -> str:
    curves = [curve for curve in panel.curves if len(curve.steps)]
    if not curves:
        return "\n".join(panel.notes)
    figure = plotext.figure.clear().theme("colorless").plot_size(*size)
    keys = []
    for curve in curves:
        # The marks differ as well as the colours, which a pipe or a log file drops.
        dotted = len(curve.steps) == 1 or (curve.is_validation and len(curves) > 1)
        dotted |= panel.compares and not any(each.is_validation for each in curves)
        mark = _MARKS[curve.run % len(_MARKS)]
        colour = plotext.pixel(_COLOURS[curve.run % len(_COLOURS) if panel.compares else curve.is_validation])
        values = [math.log10(value) for value in curve.values] if log_scale else curve.values.tolist()
        marker = plotext.marker(mark if dotted else "braille", colour)
        signal = figure.signal(curve.steps.tolist(), values, marker=marker)
        figure.draw(signal.lines(not dotted).density("full"))
        symbol = plotext.colorize(mark if dotted else "⠒⠒", colour).string()
        keys.append(f"{symbol} {curve.label} (last {curve.last:.5g})")
    low, high = min(curve.values.min() for curve in curves), max(curve.values.max() for curve in curves)
    _set_value_axis(figure.ruler("y"), float(low), float(high), log_scale)
    gap = _round_gap(span[1] - span[0], parts=size[0] // (len(f"{span[1]:,}") + 7), finest=1)
    steps = [multiple * gap for multiple in range(math.ceil(span[0] / gap), math.floor(span[1] / gap) + 1)]
    figure.ruler("x").lim(*span).ticks(steps, [f"{step:,.0f}" for step in steps])
    return "\n".join(
        [("\n" if panel.compares else "   ").join(keys), figure.build().string().rstrip("\n"), *panel.notes]
    )


def _set_value_axis(ruler: Any, low: float, high: float, log_scale: bool) -> None:
    if log_scale:
        low, high = math.log10(low), math.log10(high)
    if high - low <= 1e-9 * abs(high) + 1e-300:
        low, high = low - (abs(low) / 10 or 1), high + (abs(high) / 10 or 1)
    gap = _round_gap(high - low, parts=5, finest=1 if log_scale and high - low >= 1 else 0)
    ticks = [multiple * gap for multiple in range(math.floor(low / gap), math.ceil(high / gap) + 1)]
    labels = [f"{10**tick:.3g}" if log_scale else f"{tick:.10g}" for tick in ticks]
    ruler.lim(ticks[0], ticks[-1]).ticks(ticks, [label.rjust(7) for label in labels])  # Panels line up.


def _round_gap(extent: float, *, parts: int, finest: float) -> float:
    """The smallest of 1, 2 or 5 times a power of ten that covers `extent` in so many parts."""
    least = max(extent / max(parts, 2), finest)
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power >= least)
