"""Panels as a PNG, SVG or PDF picture, through matplotlib."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trainops.base.files import atomic_write
from trainops.errors import InputError, import_extra
from trainops.records.panels import Panel

# About one for each pixel across a panel.
BUCKETS = 1000

_STYLE = {
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "grid.color": "0.92",
    "legend.frameon": False,
    "savefig.dpi": 150,
}


def picture_format(path: Path) -> str:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{path}: the name of a picture ends in .png, .svg or .pdf")
    return path.suffix.lower()[1:]


def draw(panels: Sequence[Panel], span: tuple[int, int], path: Path, *, log_scale: bool) -> None:
    matplotlib = import_extra("matplotlib", "plot", "plotting")
    from matplotlib.figure import Figure

    columns = 1 if len(panels) == 1 else 2 if len(panels) <= 4 else 3
    rows = math.ceil(len(panels) / columns)
    with matplotlib.rc_context(_STYLE):
        figure = Figure((7, 4) if columns == 1 else (5 * columns, 3.4 * rows), layout="constrained")
        for place, panel in enumerate(panels, 1):
            _draw_panel(figure.add_subplot(rows, columns, place), panel, span, log_scale)
        with atomic_write(path) as file:
            figure.savefig(file, format=picture_format(path))


def _draw_panel(axes: Any, panel: Panel, span: tuple[int, int], log_scale: bool) -> None:
    from matplotlib.ticker import MaxNLocator

    labels = [_literal(curve.label) for curve in panel.curves]
    has_validation = any(curve.is_validation for curve in panel.curves)
    lines = [
        axes.plot(
            curve.steps,
            curve.values,
            color=f"C{curve.run if panel.compares else int(curve.is_validation)}",
            alpha=0.45 if panel.compares and has_validation and not curve.is_validation else 1,
            linewidth=1.6 if curve.is_validation else 0.9,
            marker="." if len(curve.steps) <= 60 else None,
        )[0]
        for curve in panel.curves
    ]
    if len(lines) > 1 or panel.compares:
        axes.legend(lines, labels, fontsize="small" if panel.compares else None)
    margin = (span[1] - span[0]) / 50
    axes.set(title=_literal(panel.title), xlim=(span[0] - margin, span[1] + margin))
    axes.set_xlabel(_literal("\n".join(["step", *panel.notes])))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    if log_scale and any(len(curve.steps) for curve in panel.curves):
        axes.set_yscale("log")


def _literal(text: str) -> str:
    """matplotlib reads what is between dollar signs as a formula."""
    return text.replace("$", r"\$")
