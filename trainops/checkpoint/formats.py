"""Choosing a file's format to read it."""

import os
from pathlib import Path

import h5py

from trainops.base.files import require_file
from trainops.checkpoint.base import Checkpoint
from trainops.checkpoint.hdf5_reader import Hdf5Checkpoint

# The other formats are imported where they are used, to keep them out of the start-up time.


def open_file(path: Path) -> Checkpoint:
    suffix = path.suffix.lower()
    if suffix == ".npz":
        from trainops.checkpoint.npz import NpzCheckpoint

        return NpzCheckpoint(path)
    if suffix == ".safetensors":
        from trainops.checkpoint.safetensors import SafetensorsCheckpoint

        return SafetensorsCheckpoint(path)
    # Any name may hide HDF5: Keras 2 saved it as .keras, and people call any checkpoint .ckpt or .bin.
    if os.path.isfile(path) and os.access(path, os.R_OK) and h5py.is_hdf5(path):
        return Hdf5Checkpoint(path)
    from trainops.checkpoint.tf_bundle import open_tensorflow

    if found := open_tensorflow(path):
        return found
    require_file(path)
    return _open_model(path, suffix)


def _open_model(path: Path, suffix: str) -> Checkpoint:
    if suffix == ".keras":
        from trainops.checkpoint.keras import KerasCheckpoint

        return KerasCheckpoint(path)
    if suffix == ".onnx":
        from trainops.checkpoint.onnx import OnnxCheckpoint

        return OnnxCheckpoint(path)
    if suffix in (".pt", ".pth", ".bin", ".ckpt", ".tar"):  # The last as in `checkpoint.pth.tar`.
        from trainops.checkpoint.pytorch import TorchCheckpoint

        return TorchCheckpoint(path)
    if suffix == ".json":
        from trainops.checkpoint.sharded import ShardedCheckpoint

        return ShardedCheckpoint(path, open_file)
    return Hdf5Checkpoint(path)
