"""`run_n`, `run_feeds` and `infer`, with the signatures that they had in `tf.contrib.learn`.

As there, only the state-changing ops that `output_dict` needs run, and nothing is saved.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

from trainops.base.arguments import Paths, check_count
from trainops.base.dtypes import Array
from trainops.checkpoint import open_restored
from trainops.errors import InputError
from trainops.session.evaluation import evaluate
from trainops.session.run import unwrapped
from trainops.session.session import Session
from trainops.session.store import Store
from trainops.spec.loader import with_feeds
from trainops.spec.model import Handle, Spec

K = TypeVar("K")
FeedDict: TypeAlias = Mapping[Any, object]

_ENGINE = "native"


def run_n(
    output_dict: Mapping[K, Handle],
    feed_dict: FeedDict | None = None,
    restore_checkpoint_path: Paths = None,
    n: int = 1,
) -> list[dict[K, Any]]:
    """Run `n` steps with the same feeds, and return the values of `output_dict` at each.

    An op with no value in a step gives None.
    """
    check_count("n", n, 0)
    spec = with_feeds(_fetching(output_dict), _by_name(feed_dict))
    with open_restored(restore_checkpoint_path or None) as checkpoint:
        session = Session(spec, checkpoint, nan="allow", only_fetched=True)
        session.start(_ENGINE, None)
    results = [_keyed(output_dict, record) for record in _records(session, n)]
    session.report_tallies()
    return results


def run_feeds(
    output_dict: Mapping[K, Handle],
    feed_dicts: Iterable[FeedDict | None],
    restore_checkpoint_path: Paths = None,
) -> list[dict[K, Any]]:
    """Run one step for each of `feed_dicts`, and return the values of `output_dict` at each."""
    spec = _fetching(output_dict)
    results = []
    # Feeds of the same names and types share a compiled step, into which their values are copied.
    sessions: dict[object, Session] = {}
    with open_restored(restore_checkpoint_path or None) as checkpoint:
        store = Store(checkpoint, spec.seed)
        for feed_dict in feed_dicts:
            fed = with_feeds(spec, values := _by_name(feed_dict))
            feeds = [fed.feeds[name] for name in values]
            key = frozenset((x.name, x.file, x.plain, *_type_of(x.value), repr(x.selection)) for x in feeds)
            if key not in sessions:
                changing = [feed.name for feed in feeds if feed.value is not None]
                sessions[key] = Session(
                    fed, checkpoint, nan="allow", only_fetched=True, changing=changing, store=store
                )
                sessions[key].start(_ENGINE, None)
            sessions[key].stepper.request.data.refill(feeds)
            results += [_keyed(output_dict, record) for record in _records(sessions[key], 1)]
    if not sessions:
        raise InputError("feed_dicts is empty")
    next(iter(sessions.values())).report_tallies()
    return results


def infer(
    restore_checkpoint_path: Paths,
    output_dict: Mapping[K, Handle],
    feed_dict: FeedDict | None = None,
) -> dict[K, Any]:
    """The values of `output_dict` for all the data, with `training` false and no state changed."""
    spec = with_feeds(_fetching(output_dict), _by_name(feed_dict))
    return _keyed(output_dict, evaluate(spec, restore=restore_checkpoint_path or None).values)


def _fetching(output_dict: Mapping[K, Handle]) -> Spec:
    """The handles' spec, with them as its outputs, named by position."""
    if not output_dict:
        raise InputError("output_dict is empty")
    handles = list(output_dict.values())
    if not all(isinstance(handle, Handle) and handle.spec is handles[0].spec for handle in handles):
        raise InputError("the values of output_dict must be handles of one spec, such as spec['loss']")
    return replace(handles[0].spec, outputs={str(i): handle.entry for i, handle in enumerate(handles)})


def _by_name(feed_dict: FeedDict | None) -> dict[str, object]:
    return {
        key.entry.name if isinstance(key, Handle) else key: value for key, value in (feed_dict or {}).items()
    }


def _type_of(value: Array | None) -> tuple[object, ...]:
    return () if value is None else (value.dtype, value.shape)


def _records(session: Session, n: int) -> Iterator[dict[str, Any]]:
    last = session.store.step + n
    while session.store.step < last:
        block = session.advance(last)
        if session.error:
            raise session.error
        yield from block.records()


def _keyed(output_dict: Mapping[K, Handle], record: Mapping[str, Any]) -> dict[K, Any]:
    return {key: unwrapped(record.get(str(i))) for i, key in enumerate(output_dict)}
