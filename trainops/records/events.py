"""Scalar outputs as a TensorBoard event file."""

import struct
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trainops.base.dtypes import FLOAT32
from trainops.base.files import HOST, probe_writable
from trainops.errors import InputError, import_extra, log, printable
from trainops.records.model import Block, Field
from trainops.records.sinks import AppendFile
from trainops.records.writer import Writer


def open_tensorboard(directory: Path, fields: Sequence[Field], *, resume_after: int | None = None) -> Writer:
    """A writer of the real scalar outputs to a new event file in `directory`, which is made if need be."""
    return _EventWriter(directory, fields, resume_after)


class _EventWriter(Writer):
    def __init__(self, directory: Path, fields: Sequence[Field], resume_after: int | None) -> None:
        self._protos = import_extra("tensorboard.compat.proto.event_pb2", "tensorboard", "--tensorboard")
        self._crc32c = import_extra("google_crc32c", "tensorboard", "--tensorboard").value
        self._names = [field.name for field in fields if not field.shape and field.dtype.kind != "c"]
        self._resume_after = resume_after
        # TensorBoard reads a directory's files in the order of their names.
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        self._path = directory / f"events.out.tfevents.{seconds}.{nanoseconds:09}.{HOST}"
        self._file: AppendFile | None = None
        try:
            directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {directory}: {str(error.strerror).lower()}") from None
        probe_writable(self._path)
        if not self._names:
            log.warning("no output is a scalar, so TensorBoard will have nothing to show")

    def write(self, block: Block) -> None:
        now, frames = time.time(), []
        if self._file is None and len(block.steps):
            self._file = AppendFile(self._path)
            first = int(block.steps[0]) if self._resume_after is None else self._resume_after + 1
            # A session's start tells TensorBoard to forget what earlier files hold from that step on.
            start = self._protos.SessionLog(status=self._protos.SessionLog.START)
            frames.append(self._frame(self._protos.Event(wall_time=now, file_version="brain.Event:2")))
            frames.append(self._frame(self._protos.Event(wall_time=now, step=first, session_log=start)))
        for name in self._names:
            if column := block.columns.get(name):
                event = self._protos.Event(wall_time=now)
                scalar = event.summary.value.add(tag=printable(name))
                with np.errstate(all="ignore"):
                    values = np.asarray(column.values).astype(FLOAT32)
                for step, value in zip(column.steps.tolist(), values.tolist(), strict=True):
                    event.step, scalar.simple_value = step, value
                    frames.append(self._frame(event))
        if self._file:
            self._file.append(b"".join(frames))

    def sync(self) -> None:
        if self._file:
            self._file.sync()

    def close(self) -> None:
        if file := self._file:
            self._file = None
            if loss := file.loss():  # People clear these folders, and mean no harm to the run.
                log.warning("%s", loss)
            file.close()

    def _frame(self, event: Any) -> bytes:
        """TFRecord framing. TensorBoard's own writer does the same, with checksums in slow pure Python."""
        data: bytes = event.SerializeToString()
        length = struct.pack("<Q", len(data))
        return length + self._checksum(length) + data + self._checksum(data)

    def _checksum(self, data: bytes) -> bytes:
        crc = self._crc32c(data)
        return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
