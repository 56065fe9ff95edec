"""Curves from records files, for the terminal or as a picture."""

import os
import shutil
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from trainops.base.arguments import PathLike
from trainops.base.files import probe_writable
from trainops.errors import InputError, did_you_mean, log
from trainops.records import plot_picture, plot_terminal
from trainops.records.panels import group_names, make_panel
from trainops.records.scalars import Curves, read_scalars

MAX_PANELS = 12


def plot_records(
    path: PathLike | Sequence[PathLike],
    save: Path | str | None = None,
    *,
    only: Sequence[str] = (),
    log_scale: bool = False,
) -> str | None:
    """Draw the scalar outputs against the step: into the picture `save`, or else as text, which is returned.

    Several paths are runs to compare. `only` holds names or glob patterns of the outputs to draw. A name
    brings its val_NAME along.
    """
    if save is not None:
        plot_picture.picture_format(Path(save))
        probe_writable(Path(save))
    runs = _read_runs([Path(each) for each in ([path] if isinstance(path, str | os.PathLike) else path)])
    names = list(dict.fromkeys(name for curves in runs.values() for name in curves))
    groups = _choose(group_names(names), only, ", ".join(runs))
    steps = [steps for curves in runs.values() for steps, _ in curves.values()]
    span = min(int(each.min()) for each in steps), max(int(each.max()) for each in steps)
    width = shutil.get_terminal_size().columns
    buckets = 2 * width if save is None else plot_picture.BUCKETS
    panels = [make_panel(group, runs, buckets=buckets, log_scale=log_scale) for group in groups]
    if span[0] == span[1]:
        span = span[0] - 1, span[1] + 1
    if save is None:
        return plot_terminal.draw(panels, span, width=width, log_scale=log_scale)
    plot_picture.draw(panels, span, Path(save), log_scale=log_scale)
    return None


def _read_runs(paths: Sequence[Path]) -> dict[str, Curves]:
    """Each run, named by its path from the folder that they share. One that has not begun is left out."""
    runs = {str(path): read_scalars(path) for path in paths}
    empty = [path for path, curves in runs.items() if not curves]
    if len(empty) == len(runs):
        raise InputError(f"{', '.join(runs)}: nothing to plot: it holds no value of a scalar output")
    for path in empty:
        log.warning("%s is left out: it holds no value of a scalar output", path)
    if len(runs) == 1:
        return runs
    shared = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in runs])
    return {os.path.relpath(path, shared): curves for path, curves in runs.items() if curves}


def _choose(groups: list[list[str]], only: Sequence[str], path: Path | str) -> list[list[str]]:
    names = [name for group in groups for name in group]
    wanted = set() if only else set(names)
    for pattern in only:
        matches = {name for name in names if name == pattern or fnmatchcase(name, pattern)}
        if not matches:
            raise InputError(f"{path}: no scalar output matches '{pattern}'{did_you_mean(pattern, names)}")
        wanted |= matches
    chosen = [group if group[0] in wanted else group[1:] for group in groups if wanted.intersection(group)]
    if len(chosen) > MAX_PANELS:
        log.warning("showing %d of %d panels; choose others with --only", MAX_PANELS, len(chosen))
    return chosen[:MAX_PANELS]
