"""Curves from a records file, for the terminal or as a picture."""

import shutil
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from trainops.base.files import probe_writable
from trainops.errors import InputError, did_you_mean, log
from trainops.records import plot_picture, plot_terminal
from trainops.records.panels import group_names, make_panel
from trainops.records.scalars import read_scalars

MAX_PANELS = 12


def plot_records(
    path: Path | str, save: Path | str | None = None, *, only: Sequence[str] = (), log_scale: bool = False
) -> str | None:
    """Draw the scalar outputs against the step: into the picture `save`, or else as text, which is returned.

    `only` holds names or glob patterns of the outputs to draw. A name brings its val_NAME along.
    """
    if save is not None:
        plot_picture.picture_format(Path(save))
        probe_writable(Path(save))
    curves = read_scalars(path)
    if not curves:
        raise InputError(f"{path}: nothing to plot: it holds no value of a scalar output")
    groups = _choose(group_names(list(curves)), only, path)
    span = min(int(s.min()) for s, _ in curves.values()), max(int(s.max()) for s, _ in curves.values())
    width = shutil.get_terminal_size().columns
    buckets = 2 * width if save is None else plot_picture.BUCKETS
    panels = [
        make_panel({name: curves[name] for name in group}, buckets=buckets, log_scale=log_scale)
        for group in groups
    ]
    if span[0] == span[1]:
        span = span[0] - 1, span[1] + 1
    if save is None:
        return plot_terminal.draw(panels, span, width=width, log_scale=log_scale)
    plot_picture.draw(panels, span, Path(save), log_scale=log_scale)
    return None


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
