"""Choosing the importer for a model."""

from collections.abc import Sequence
from pathlib import Path

import h5py

from trainops.base.arguments import PathLike, as_path
from trainops.checkpoint.keras import WEIGHTS
from trainops.errors import InputError, import_extra
from trainops.interop.writer.files import Imported, Request


def import_model(
    source: PathLike,
    *,
    spec: PathLike | None = None,
    save: PathLike | None = None,
    fetch: Sequence[str] = (),
    targets: Sequence[str] = (),
    cut: Sequence[str] = (),
) -> Imported:
    """Do what `trainops import` does: write a spec and a checkpoint for another tool's model.

    The spec's outputs are the model's, or else the tensors in `fetch`. Each tensor in `cut` becomes a feed,
    and `targets` are the nodes of a TensorFlow graph that a step runs.
    """
    if (path := as_path(source, "MODEL")) is None:
        raise InputError("name the model to import")
    request = Request(path, as_path(spec, "--spec"), as_path(save, "--save"), targets, fetch, cut)
    # Each importer has dependencies of its own, so only the one that is needed is loaded.
    if path.suffix.lower() == ".onnx":
        import_extra("onnx", "onnx", f"importing {path}")
        from trainops.interop.onnx.importer.importing import import_onnx

        return import_onnx(request)
    if path.suffix.lower() in (".keras", ".h5", ".hdf5") or h5py.is_hdf5(path) or (path / WEIGHTS).is_file():
        from trainops.interop.keras.importing import import_keras

        return import_keras(request)
    if _holds_only_weights(path):
        raise InputError(
            f"{path} holds weights but no model. Export the model to ONNX and import that, "
            "or write a spec for these weights and give them to --restore"
        )
    from trainops.interop.tensorflow.importing import import_graph

    return import_graph(request)


def _holds_only_weights(path: Path) -> bool:
    """A TensorFlow prefix may have any ending, but is no file."""
    if path.is_dir():
        return not any(path.glob("saved_model.pb*")) and any(
            any(path.glob(pattern)) for pattern in ("*.safetensors", "pytorch_model*.bin")
        )
    is_named_so = path.suffix.lower() in (".pt", ".pth", ".bin", ".ckpt", ".safetensors", ".npz", ".json")
    return is_named_so and path.is_file() and not Path(f"{path}.meta").exists()
