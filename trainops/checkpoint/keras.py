"""Keras's `.keras` archives: the weights as an HDF5 file, beside the model's configuration."""

import io
import shutil
import zipfile
from contextlib import ExitStack
from typing import BinaryIO

import h5py

from trainops.base.hdf5 import open_hdf5
from trainops.checkpoint import hdf5_writer
from trainops.checkpoint.archives import open_archive, read_member, refuse_swelling, reporting_damage
from trainops.checkpoint.contents import Contents
from trainops.checkpoint.hdf5_reader import Hdf5Checkpoint

WEIGHTS = "model.weights.h5"
_KIND = "a Keras archive"


class KerasCheckpoint(Hdf5Checkpoint):
    """Its keys are those of the `.weights.h5` file that Keras would save for the same model."""

    def _open(self, resources: ExitStack) -> None:
        super()._open(resources)
        self.format, self.step, self.is_own = "Keras", 0, False
        self.checksummed = self.entries.keys()  # The archive's CRC-32 covers them all.
        refuse_swelling(self.path, self.path.stat().st_size, sum(x.nbytes for x in self.entries.values()))

    def _open_file(self, resources: ExitStack) -> h5py.File:
        with reporting_damage(self.path, _KIND):
            self._archive = resources.enter_context(open_archive(self.path))
        return resources.enter_context(open_hdf5(self.path, io.BytesIO(self.member(WEIGHTS))))

    def member(self, name: str) -> bytes:
        with reporting_damage(self.path, _KIND):
            if name not in self._archive.namelist():
                raise ValueError(f"it holds no {name}")
            return read_member(self._archive, name)

    def write_copy(self, file: BinaryIO, contents: Contents) -> None:
        """The same archive, with `contents` in place of the weights that it names."""
        hdf5_writer.write(weights := io.BytesIO(), contents)
        weights.seek(0)
        with zipfile.ZipFile(file, "w") as archive:
            for old in self._archive.infolist():
                source = weights if old.filename == WEIGHTS else io.BytesIO(self.member(old.filename))
                with archive.open(zipfile.ZipInfo(old.filename, old.date_time), "w", force_zip64=True) as new:
                    shutil.copyfileobj(source, new)
