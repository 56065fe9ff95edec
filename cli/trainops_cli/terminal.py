"""What goes to stderr beside errors: notices, warnings and the progress bar."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import click

from trainops.errors import log, printable

if TYPE_CHECKING:
    from trainops.job.loop import Progress


def say(message: str) -> None:
    """Write a line to stderr. If nobody is there to read it, that changes neither the run nor its status."""
    try:
        click.echo(printable(message), err=True)
    except OSError:
        # Python flushes once more at exit, and would then make the status 120.
        with suppress(OSError), open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stderr.fileno())


class _Messages(logging.Handler):
    bar: Any = None

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        if self.bar is not None:
            self.bar.clear()
        say(prefix + record.getMessage())


_messages = _Messages()


@contextmanager
def show_messages() -> Iterator[None]:
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(_messages)
    try:
        yield
    finally:
        log.removeHandler(_messages)
        log.setLevel(level)


def be_quiet() -> None:
    log.setLevel(logging.WARNING)


@contextmanager
def progress_bar(*, shares_terminal: bool) -> Iterator[Callable[[Progress], None] | None]:
    """A callback that draws a bar, if stderr is a terminal. It makes way for records printed there."""
    if not (sys.stderr and sys.stderr.isatty() and log.isEnabledFor(logging.INFO)):
        yield None
        return
    from tqdm import tqdm

    def draw(progress: Progress) -> None:
        if _messages.bar is None:
            form = "{percentage:3.0f}%|{bar}| {n}/{total} [{remaining} left, {rate_noinv_fmt}{postfix}]"
            _messages.bar = tqdm(
                total=progress.total, unit=" steps", bar_format=form, leave=False, dynamic_ncols=True
            )
        shown = ", ".join(f"{name}={value:.4g}" for name, value in progress.scalars.items())
        _messages.bar.set_postfix_str(printable(shown).replace("\n", " "), refresh=False)
        _messages.bar.update(progress.done - _messages.bar.n)
        if shares_terminal:
            _messages.bar.clear() if progress.writing else _messages.bar.refresh()

    try:
        yield draw
    finally:
        if _messages.bar is not None:
            _messages.bar.close()
            _messages.bar = None


def print_table(rows: Sequence[Sequence[str]], *, right: Sequence[int] = (), err: bool = False) -> None:
    cells = [[printable(cell).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.rjust(w) if i in right else cell.ljust(w)
            for i, (cell, w) in enumerate(zip(row, widths, strict=True))
        )
        click.echo("  ".join(padded).rstrip(), err=err)
