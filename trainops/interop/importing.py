"""Choosing the importer for a model."""

from collections.abc import Sequence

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
    from trainops.interop.tensorflow.importing import import_graph

    return import_graph(request)
