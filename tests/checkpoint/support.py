"""What the checkpoint tests share."""

import numpy as np

from trainops.checkpoint import open_checkpoint, save_checkpoint

SUFFIXES = [".h5", ".npz", ".safetensors"]


def saved(path, tensors, step=0, **options):
    save_checkpoint(path, {key: np.asarray(value) for key, value in tensors.items()}, step=step, **options)
    return path


def loaded(path):
    with open_checkpoint(path) as checkpoint:
        return {key: checkpoint.read(key) for key in checkpoint.entries}


def listed(path):
    return {key: value.tolist() for key, value in loaded(path).items()}


def bits(tensors):
    return {key: (value.shape, value.dtype, value.tobytes()) for key, value in tensors.items()}


def damage(path, value):
    """Flip one bit of `value` where the file stores it."""
    data = bytearray(path.read_bytes())
    data[data.index(value if isinstance(value, bytes) else np.asarray(value).tobytes())] ^= 1
    path.write_bytes(data)
