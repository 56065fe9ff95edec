"""Finding the sound records of an HDF5 file that a run goes on from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import h5py
import numpy as np

from trainops.base.dtypes import INT64, Array
from trainops.records.gaps import DAMAGED, GapFinder, Resume, Span
from trainops.records.hdf5_layout import ROWS, STEPS, tables_of
from trainops.records.hdf5_tables import read_rows, sound_rows
from trainops.records.journal import Table
from trainops.records.model import Field


class Survey(NamedTuple):
    """Whether each row stays, by table, and the steps whose records are lost."""

    kept: dict[str, Array]
    gaps: list[Span]
    is_damaged: bool


def survey(file: h5py.File, fields: Sequence[Field], resume: Resume) -> Survey:
    """Tables whose lengths disagree raise one of `H5PY_ERRORS`, as other damage does."""
    tables = {table.name: table for table in tables_of(fields)}
    kept, gaps, is_damaged, fullest = {}, [], False, np.zeros(0, INT64)
    for field in fields:
        steps, sound = _read(file, tables[STEPS + field.name])
        sound &= steps > 0
        values = sound_rows(file, tables[field.name])
        if field.varies:
            lengths, sound_lengths = _read(file, tables[ROWS + field.name])
            # After a length that is in doubt, no value can be found.
            placed = np.logical_and.accumulate(sound_lengths)
            ends = np.cumsum(lengths := lengths * placed)
            faults = np.concatenate([[0], np.cumsum(~values)])
            sound &= placed & (faults[ends] == faults[ends - lengths])
        else:
            sound &= values.reshape(sound.shape)
        stays = kept[field.name] = kept[STEPS + field.name] = sound & (steps <= resume.after)
        if field.varies:
            rows = np.repeat(stays, lengths)
            kept |= {ROWS + field.name: stays, field.name: np.pad(rows, (0, len(values) - len(rows)))}
        steps = np.where(sound, steps, DAMAGED)
        gaps += _gaps(steps, replace(resume, every=None))
        is_damaged |= not sound.all()
        fullest = max(fullest, steps, key=len)
    return Survey(kept, gaps + _gaps(fullest, resume), is_damaged)


def _gaps(steps: Array, resume: Resume) -> list[Span]:
    finder = GapFinder(resume)
    finder.add(steps)
    return finder.finish()


def _read(file: h5py.File, table: Table) -> tuple[Array, Array]:
    parts = read_rows(file, table, len(file[table.name]))
    return np.concatenate([np.zeros(0, INT64), *parts]), sound_rows(file, table)
