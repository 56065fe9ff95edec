"""What trainops raises and says, and the exit status that each failure earns."""

import importlib
import logging
from collections.abc import Iterable
from types import ModuleType

log = logging.getLogger("trainops")


class TrainopsError(Exception):
    """A failure whose message is complete: it names the file, the line and the cause."""

    exit_status = 1


class InputError(TrainopsError, ValueError):
    """A bad command, spec or input file."""

    exit_status = 2


class RunError(TrainopsError):
    """A failure while stepping or writing."""


class NonFiniteError(RunError):
    """A NaN or an infinity stopped the run."""

    exit_status = 3


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A suffix for an error message that offers the closest choice, or nothing."""
    import difflib

    by_folded = {choice.casefold(): choice for choice in choices}
    closest = difflib.get_close_matches(word[:100].casefold(), by_folded, n=1)
    return f"; did you mean '{by_folded[closest[0]]}'?" if closest else ""


def printable(text: str) -> str:
    """`text` with every character that could steer a terminal, but the newline, escaped."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the '{extra}' extra ({error}).\n"
            f'Install it from the trainops source folder: pip install ".[{extra}]"'
        ) from None
