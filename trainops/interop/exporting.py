"""`export`: a spec's outputs as an ONNX model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from trainops.base.arguments import PathLike, Paths, as_path
from trainops.checkpoint import Checkpoint, open_restored
from trainops.checkpoint.onnx import OnnxCheckpoint
from trainops.checkpoint.onnx_file import dtype_of, type_name
from trainops.errors import InputError, import_extra, log
from trainops.session.inference import needed_by, scoring_store
from trainops.session.overwrites import inputs_of
from trainops.session.stored import load_model
from trainops.spec import Spec
from trainops.tracing.step import Request

if TYPE_CHECKING:
    from onnx import ValueInfoProto


@dataclass(frozen=True)
class Exported:
    """The files written, and the model's inputs and outputs with types like `float32[batch, 64]`."""

    files: list[Path]
    inputs: dict[str, str]
    outputs: dict[str, str]


def export_model(
    spec: Spec | PathLike,
    *,
    save: PathLike,
    restore: Paths = None,
    fetch: Sequence[str] = (),
    data: Paths = None,
    feeds: Mapping[str, object] | None = None,
    settings: Mapping[str, object] | None = None,
    ema: bool = False,
) -> Exported:
    """Do what `trainops export` does: write the outputs, as they are under `infer`, as an ONNX model.

    `spec` is a spec, its file, or a checkpoint that stores one. The other arguments are the flags.
    """
    import_extra("onnx", "onnx", "export")
    from trainops.interop.onnx.exporter.inputs import find_inputs
    from trainops.interop.onnx.exporter.model import build_model
    from trainops.interop.onnx.exporter.saving import Destination

    spec, restore = load_model(spec, restore, settings=settings, feeds=feeds, data=data, fetch=fetch)
    if not spec.outputs:
        raise InputError(f"{spec.label} has no 'outputs'; name what to export with --fetch")
    if (path := as_path(save, "--save")) is None:
        raise InputError("name the file to write with --save")
    with open_restored(restore) as checkpoint:
        destination = Destination(path, _files_read(spec, checkpoint))
        needed = needed_by(spec, spec.outputs)
        inputs, loaded = find_inputs(spec, needed, checkpoint)
        store = scoring_store(spec, checkpoint, ema=ema)
        model = build_model(
            Request(spec, loaded, checkpoint, needed, spec.outputs, training=False), inputs, store
        )
    if not checkpoint and any(state.trainable for state in store.states.values()):
        log.warning("with no checkpoint to restore, the variables have their initial values")
    graph = model.proto.graph
    return Exported(destination.write(model), _types(graph.input), _types(graph.output))


def _files_read(spec: Spec, checkpoint: Checkpoint | None) -> Iterator[tuple[str, Path | None]]:
    for layer in checkpoint.layers if checkpoint else ():
        files = [layer.path, *(layer.data_files if isinstance(layer, OnnxCheckpoint) else ())]
        yield from (("the checkpoint to restore", file) for file in files)
    yield from inputs_of(spec)


def _types(values: "Sequence[ValueInfoProto]") -> dict[str, str]:
    types = {}
    for value in values:
        code, dims = value.type.tensor_type.elem_type, value.type.tensor_type.shape.dim
        lengths = (str(x.dim_value) if x.HasField("dim_value") else x.dim_param or "?" for x in dims)
        types[value.name] = f"{dtype_of(code) or type_name(code)}[{', '.join(lengths)}]"
    return types
