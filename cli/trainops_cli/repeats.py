"""Options that take one value and are given several, of which click would silently keep the last."""

from collections import Counter
from contextlib import suppress

import click

from trainops.errors import InputError, log


def check_repeats(command: click.Command, arguments: list[str], parent: click.Context) -> None:
    """A later setting overrides an earlier one, with a warning. A file that was named is never ignored."""
    with suppress(click.UsageError):  # The real parse reports it.
        parser = command.make_parser(click.Context(command, parent))
        values, _, given = parser.parse_args(list(arguments))
        for option, count in Counter(given).items():
            if count > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
                problem = f"{option.opts[0]} is given {count} times, and takes one value"
                if isinstance(option.type, click.Path):
                    raise InputError(problem)
                log.warning("%s: the last, %s, is used", problem, values[str(option.name)])
