"""The pieces that the readers' errors share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from trainops.errors import InputError, printable


def quoted(text: str) -> str:
    """A file's text, made short and safe enough for a message."""
    return f"'{printable(text if len(text) <= 60 else text[:57] + '...')}'"


def listed(names: Sequence[str], limit: int = 20) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(map(quoted, names[:limit])) + more


@contextmanager
def blaming(feed: str) -> Iterator[None]:
    """Name the feed in errors that its own settings cause."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{feed if feed.startswith('--') else f'feed {quoted(feed)}'}: {error}") from None
