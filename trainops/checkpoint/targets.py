"""What a checkpoint's name says about its format, and which files a checkpoint may replace."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal

import h5py

from trainops.base.arguments import same_file
from trainops.checkpoint.base import DamagedCheckpoint
from trainops.checkpoint.formats import open_file
from trainops.checkpoint.layout import CHECKSUM_ATTRIBUTE
from trainops.errors import InputError

Format = Literal["HDF5", "npz", "safetensors"]

# HDF5 under one of these endings would fail in the tool that the name calls for.
_NOT_WRITTEN = {
    "TensorFlow's format is only read": ".index .meta .pb .pbtxt .tflite",
    "a Keras archive needs a model around the weights: see 'trainops convert --like'": ".keras",
    "ONNX needs a graph around the weights: see 'trainops export' and 'trainops convert --like'": ".onnx",
    "PyTorch's format is only read, and PyTorch loads .safetensors": ".pt .pth .pt2",
    "checkpoints are not written in that format": (
        ".arrow .bz2 .csv .feather .gguf .gz .joblib .json .jsonl .mlmodel .msgpack .npy .parquet "
        ".pickle .pkl .tar .tgz .tsv .txt .xz .yaml .yml .zip .zst"
    ),
}


def format_to_write(path: Path) -> Format:
    suffix = path.suffix.lower()
    for reason, suffixes in _NOT_WRITTEN.items():
        if suffix in suffixes.split():
            raise InputError(f"cannot write {path}: {reason}; use .h5, .npz or .safetensors")
    return "npz" if suffix == ".npz" else "safetensors" if suffix == ".safetensors" else "HDF5"


def require_replaceable(path: Path, keys: Collection[str], sources: Iterable[Path]) -> None:
    """Refuse to write `keys` over a file whose contents would be lost.

    It must be empty or of the same format, and then be a checkpoint that trainops wrote, one of the
    `sources` of the new one, or nothing but older values of the same keys.
    """
    if not (os.path.isfile(path) and os.path.getsize(path)):
        return
    format = format_to_write(path)
    try:
        loss = _loss(path, format, keys, sources)
    except OSError as error:
        loss = f"it cannot be read ({str(error.strerror).lower()})"
    if loss:
        raise InputError(f"{path} is not replaced: {loss}. Choose another name, or remove it first.")


def _loss(path: Path, format: Format, keys: Collection[str], sources: Iterable[Path]) -> str | None:
    with open(path, "rb") as file:
        start = file.read(9)
        is_format = {"HDF5": h5py.is_hdf5(path), "npz": start[:2] == b"PK", "safetensors": start[8:] == b"{"}
        if not is_format[format]:
            return f"it is not a checkpoint in {format} format"
        # Its own safetensors are told by their header, as the library that reads them may not be installed.
        header = file.read(min(int.from_bytes(start[:8], "little"), 100 << 20) * (format == "safetensors"))
    if f'"{CHECKSUM_ATTRIBUTE}"'.encode() in header:
        return None
    is_source = any(same_file(path, source) for source in sources)
    if is_source and format != "safetensors":
        return None
    try:
        with open_file(path) as old:
            replaced = old.entries if is_source else keys
            lost = [] if old.is_own else [*old.extras(), *(key for key in old.entries if key not in replaced)]
    except DamagedCheckpoint:
        return None
    return f"trainops did not save it as a checkpoint, and its '{lost[0]}' would be lost" if lost else None
