"""Reading the format of TensorFlow 0.x and of `write_version=V1`: a table that holds the values too."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from trainops.base import dtypes
from trainops.base.dtypes import Array
from trainops.base.files import require_file
from trainops.checkpoint.base import Checkpoint
from trainops.checkpoint.tf_bundle import messages
from trainops.checkpoint.tf_bundle.slices import join_slices, list_tensor, reporting_damage, slice_key
from trainops.checkpoint.tf_bundle.table import Table


class SingleFileCheckpoint(Checkpoint):
    """A sharded saver writes one such file for each device."""

    format = "TensorFlow V1"

    def __init__(self, shards: Sequence[Path]) -> None:
        self._paths = shards
        super().__init__(shards[0])

    def _open(self, resources: ExitStack) -> None:
        self._pieces: dict[str, list[Any]] = {}
        self._holders: dict[bytes, tuple[Path, Table]] = {}
        for path in self._paths:
            require_file(path)
            with reporting_damage(path):
                table = Table(resources.enter_context(path.open("rb")))
                for record in messages.parse("Saved", table[b""]).contents.tensors:
                    list_tensor(self, record.name, record)
                    self._pieces.setdefault(record.name, []).extend(record.slices)
                    self._holders |= {slice_key(record.name, each): (path, table) for each in record.slices}
        self.entries = dict(sorted(self.entries.items()))
        self.checksummed = self.entries.keys()

    def _read_into(self, key: str, out: Array) -> None:
        with reporting_damage(self.path):
            join_slices(key, self._pieces[key], self._read_slice, out)

    def _read_slice(self, place: bytes, out: Array) -> None:
        path, table = self._holders[place]
        with reporting_damage(path):
            values = messages.parse("Saved", table[place]).slice.values
            if dtypes.is_half(out.dtype):
                flat = np.array(values.halves, np.uint16).view(out.dtype)
            elif dtypes.is_inexact(out.dtype):
                flat = np.frombuffer(b"".join(getattr(values, out.dtype.name)), out.dtype)
            else:
                flat = np.array([*values.int32, *values.int64, *values.bools], np.int64).astype(out.dtype)
            out[...] = flat.reshape(out.shape)
