"""Reading each file once, for all the feeds that use it."""

import os
from collections.abc import Mapping
from pathlib import Path

from trainops.base.dtypes import Array
from trainops.data.messages import blaming
from trainops.data.sparse import SparseMatrix
from trainops.errors import InputError
from trainops.spec.source import Source


def read_feeds(sources: Mapping[str, Source]) -> dict[str, Array | SparseMatrix]:
    """Each feed's data: aligned, in C order and in native byte order.

    Treat it as read-only: feeds may share an array, and a large one may be a memory map.
    """
    by_file: dict[tuple[str, str], dict[str, Source]] = {}
    for feed, source in sources.items():
        with blaming(feed):
            format = source.checked_format()
            if "\0" in str(source.path):
                raise InputError("a file name cannot hold a NUL")
        by_file.setdefault((os.path.realpath(source.path), format), {})[feed] = source

    data: dict[str, Array | SparseMatrix] = {}
    for (_, format), feeds in by_file.items():
        first = next(iter(feeds.values()))
        try:
            data.update(_read_file(first.path, format, feeds))
        except InputError as error:
            if first.format_is_a_guess and os.path.isfile(first.path):
                raise InputError(
                    f"{error}\nIt was read as a table. If it is not one, set `format` to bytes or libsvm."
                ) from None
            raise
    return {feed: data[feed] for feed in sources}


def _read_file(path: Path, format: str, feeds: Mapping[str, Source]) -> Mapping[str, Array | SparseMatrix]:
    # A run loads only the readers that it uses.
    keys = {feed: source.key for feed, source in feeds.items()}
    match format:
        case "hdf5":
            from trainops.data.hdf5 import read_hdf5

            return read_hdf5(path, keys)
        case "npz":
            from trainops.data.npy import read_npz

            return read_npz(path, keys)
        case "npy":
            from trainops.data.npy import read_npy

            return dict.fromkeys(feeds, read_npy(path))
        case "idx":
            from trainops.data.idx import read_idx

            return dict.fromkeys(feeds, read_idx(path))
        case "csv":
            from trainops.data.table import read_table

            return read_table(path, feeds)
        case "libsvm":
            from trainops.data.libsvm import read_libsvm

            return read_libsvm(path, keys)
        case _:
            from trainops.data.files import read_bytes

            return dict.fromkeys(feeds, read_bytes(path))
