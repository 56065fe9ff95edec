"""Tables into and out of HDF5, in bounded memory."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
from h5py import h5d, h5g, h5p, h5s, h5t
from xxhash import xxh3_64

from trainops.base.dtypes import Array, DType
from trainops.base.files import atomic_write
from trainops.base.hdf5 import create_hdf5, dataset_dtype, hdf5_type, links
from trainops.errors import InputError
from trainops.records.hdf5_layout import STEPS, check_names
from trainops.records.journal import JournalReader, Table, journal_of
from trainops.records.model import TEXT
from trainops.records.rows import Sliceable

_BUFFER_BYTES = 4 << 20

# The root of a file of infer's results has this attribute.
RESULTS_MARK = "trainops_results"
# A table of records has a checksum for each of this many parts, so that damage costs few rows.
_PARTS = 64
_CHECKSUMS = "trainops_parts_xxh3"


def build_from_journal(journal: JournalReader, path: Path) -> None:
    """Write the HDF5 file. Its bytes depend on the tables alone, not on how they were cut into frames."""
    lengths: Counter[str] = Counter()
    for table, count, _ in journal:
        lengths[table.name] += count
    with atomic_write(path) as binary, create_hdf5(binary) as file:
        _create_groups(file, STEPS)
        datasets = {
            table.name: _create(file, table.name, table.dtype, (lengths[table.name], *table.row_shape))
            for table in journal.tables
        }
        written: Counter[str] = Counter()
        for name, rows in _gathered(journal):
            _write_rows(datasets[name], written[name], rows)
            written[name] += len(rows)
        for table in journal.tables:
            datasets[table.name].attrs[_CHECKSUMS] = _checksums(file, table)


def sound_rows(file: h5py.File, table: Table) -> Array:
    """Whether each row is as it was written. One without a checksum counts as sound."""
    dataset = file[table.name]
    if (stored := dataset.attrs.get(_CHECKSUMS)) is None:
        return np.ones(len(dataset), bool)
    found = _checksums(file, table)
    matches = found == stored if found.shape == stored.shape else np.zeros(len(found), bool)
    return np.repeat(matches, _part_length(len(dataset)))[: len(dataset)]


def _part_length(rows: int) -> int:
    return max(1, math.ceil(rows / _PARTS))


def _checksums(file: h5py.File, table: Table) -> Array:
    total = len(file[table.name])
    length, start = _part_length(total), 0
    digests = [xxh3_64() for _ in range(0, total, length)]
    for rows in read_rows(file, table, total):
        for part in range(start // length, math.ceil((start + len(rows)) / length)):
            digests[part].update(rows[max(0, part * length - start) : (part + 1) * length - start].tobytes())
        start += len(rows)
    return np.array([digest.intdigest() for digest in digests], "<u8")


def _gathered(journal: JournalReader) -> Iterator[tuple[str, Array]]:
    """The journal's rows in large runs: a call to HDF5 costs as much as copying thousands."""
    tables = {table.name: table for table in journal.tables}
    held: defaultdict[str, bytearray] = defaultdict(bytearray)
    size = 0

    def release() -> Iterator[tuple[str, Array]]:
        while held:
            name, data = held.popitem()
            yield name, tables[name].rows(-1, data)

    for table, _, data in journal:
        if data:
            held[table.name] += data
            size += len(data)
        if size > _BUFFER_BYTES:
            yield from release()
            size = 0
    yield from release()


def write_values(path: Path, values: Mapping[str, Sliceable]) -> None:
    check_names(values)
    with atomic_write(path) as binary, create_hdf5(binary) as file:
        file.attrs[RESULTS_MARK] = np.int64(1)
        for name, value in values.items():
            if value.dtype == TEXT:
                _write_texts(file, name, value)
                continue
            dataset = _create(file, name, value.dtype, value.shape)
            if not value.shape:
                dataset.id.write(h5s.ALL, h5s.ALL, np.asarray(value), hdf5_type(value.dtype))
            for start, rows in _runs(value):
                _write_rows(dataset, start, np.ascontiguousarray(rows))
    with suppress(OSError):
        journal_of(path).unlink()  # A killed run's journal would stand in for the new file.


def _runs(value: Sliceable) -> Iterator[tuple[int, Array]]:
    if value.shape and 0 not in value.shape:
        count = max(1, _BUFFER_BYTES // (math.prod(value.shape[1:]) * value.dtype.itemsize))
        yield from ((start, value[start : start + count]) for start in range(0, value.shape[0], count))


def _write_texts(file: h5py.File, name: str, value: Sliceable) -> None:
    _create_groups(file, name)
    dataset = file.create_dataset(name, value.shape, h5py.string_dtype(), track_times=False)
    try:
        if not value.shape:
            dataset[()] = np.asarray(value).item()
        for start, rows in _runs(value):
            dataset[start : start + len(rows)] = rows
    except ValueError:
        raise InputError(f"HDF5 cannot hold the NUL in a text of '{name}'; write .parquet instead") from None


def stored_tables(file: h5py.File) -> set[Table] | None:
    """The tables of a records file, or None for any other HDF5 file."""
    if not isinstance(file.get(STEPS), h5py.Group):
        return None
    tables = set()
    for name, _ in links(file):
        if isinstance(member := file[name], h5py.Dataset):
            is_text = member.id.get_type().get_class() == h5t.STRING and member.dtype.kind == "S"
            if (dtype := member.dtype if is_text else dataset_dtype(member)) is None or not member.shape:
                return None
            tables.add(Table(name.decode(), dtype, member.shape[1:]))
    return tables


def read_rows(file: h5py.File, table: Table, stop: int) -> Iterator[Array]:
    """The first `stop` rows of a table, a few megabytes at a time."""
    dataset = file[table.name]
    count = max(1, _BUFFER_BYTES // max(1, table.row_bytes))
    for start in range(0, stop, count):
        rows = np.empty((min(count, stop - start), *table.row_shape), table.dtype)
        if rows.size:
            dataset.id.read(*_spaces(dataset, start, rows), rows, _type_of(table.dtype))
        yield rows


def _type_of(dtype: DType) -> h5t.TypeID:
    return hdf5_type(h5py.string_dtype(length=dtype.itemsize) if dtype.kind == "S" else dtype)


def _create_groups(file: h5py.File, path: str) -> None:
    """The groups on the way to `path`. Those that HDF5 makes unasked can be stamped with the time."""
    properties, utf8_names = h5p.create(h5p.GROUP_CREATE), h5p.create(h5p.LINK_CREATE)
    properties.set_obj_track_times(False)
    utf8_names.set_char_encoding(h5t.CSET_UTF8)
    for group in (path[:end] for end, character in enumerate(path) if character == "/"):
        if group not in file:
            h5g.create(file.id, group.encode(), utf8_names, properties)


def _create(file: h5py.File, name: str, dtype: DType, shape: tuple[int, ...]) -> h5py.Dataset:
    _create_groups(file, name)
    # By default a dataset gets its place in the file when it is first written, so the order would show.
    properties = h5p.create(h5p.DATASET_CREATE)
    properties.set_alloc_time(h5d.ALLOC_TIME_EARLY)
    stored = h5py.Datatype(_type_of(dtype))
    return file.create_dataset(name, shape, stored, dcpl=properties, fill_time="never", track_times=False)


def _write_rows(dataset: h5py.Dataset, start: int, rows: Array) -> None:
    dataset.id.write(*_spaces(dataset, start, rows), rows, _type_of(rows.dtype))


def _spaces(dataset: h5py.Dataset, start: int, rows: Array) -> tuple[h5s.SpaceID, h5s.SpaceID]:
    """Where `rows` lie in memory and in the dataset."""
    in_file = dataset.id.get_space()
    in_file.select_hyperslab((start, *[0] * (rows.ndim - 1)), rows.shape)
    return h5s.create_simple(rows.shape), in_file
