from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import trainops

if TYPE_CHECKING:
    from trainops.interop.writer.files import Imported

_PATH = click.Path(path_type=Path)
_OPTIONS = [
    click.option(
        "--target", "targets", multiple=True, metavar="NODE", help="Run this in each step. Repeatable."
    ),
    click.option(
        "--fetch", multiple=True, metavar="NODE", help="Record this tensor as an output. Repeatable."
    ),
    click.option(
        "--cut",
        multiple=True,
        metavar="NODE",
        help="Feed this node's outputs (or the one NODE:N) instead of computing them. Repeatable.",
    ),
    click.option("--spec", type=_PATH, metavar="FILE", help="The YAML spec to write."),
    click.option("--save", type=_PATH, metavar="FILE", help="The HDF5 checkpoint to write."),
]


def _import_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@click.command("import")
@click.argument("model", type=_PATH)
@_import_options
def import_model(model: Path, **options: Any) -> None:
    """Turn another tool's model into a spec and a checkpoint.

    MODEL is an .onnx, .keras or Keras .h5 file, a SavedModel's folder, a frozen .pb, or what
    import-tf takes. No framework is needed, and nothing in the model is run as code.

    \b
    Examples:
      trainops import minilm.onnx --spec minilm.yaml --save minilm.h5
      trainops import resnet.onnx --fetch pooled --spec body.yaml --save body.h5
    """
    _report(trainops.import_model(model, **options), options["spec"], options["save"])


@click.command("import-tf")
@click.argument("prefix", type=_PATH)
@_import_options
def import_tf(prefix: Path, **options: Any) -> None:
    """Turn a TensorFlow 1 graph into a spec and a checkpoint.

    PREFIX is the path that tf.train.Saver saved to, without .meta or .index. With no --target,
    the likely ones are listed. TensorFlow is not needed.

    \b
    Examples:
      trainops import-tf model.ckpt
      trainops import-tf model.ckpt --target Adam --fetch loss --spec model.yaml --save model.h5
    """
    _report(trainops.import_tf(prefix, **options), options["spec"], options["save"])


def _report(made: "Imported", spec: Path, save: Path) -> None:
    from trainops.errors import printable

    counts = f"variables: {len(made.variables)}, feeds: {len(made.feeds)}, ops: {len(made.ops)}"
    click.echo(printable(f"Wrote {spec} ({counts}) and {save}. To run a step:\n  {made.command}"))
