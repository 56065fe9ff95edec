from pathlib import Path

import click

_PATH = click.Path(path_type=Path)


@click.command("import-tf")
@click.argument("prefix", type=_PATH)
@click.option("--target", "targets", multiple=True, metavar="NODE", help="Run this in each step. Repeatable.")
@click.option("--fetch", multiple=True, metavar="NODE", help="Record this tensor as an output. Repeatable.")
@click.option(
    "--cut",
    multiple=True,
    metavar="NODE",
    help="Feed this node's outputs (or the one NODE:N) instead of computing them. Repeatable.",
)
@click.option("--spec", type=_PATH, metavar="FILE", help="The YAML spec to write.")
@click.option("--save", type=_PATH, metavar="FILE", help="The HDF5 checkpoint to write.")
def import_tf(
    prefix: Path,
    targets: tuple[str, ...],
    fetch: tuple[str, ...],
    cut: tuple[str, ...],
    spec: Path | None,
    save: Path | None,
) -> None:
    """Turn a TensorFlow 1 graph into a spec and a checkpoint.

    PREFIX is the path that tf.train.Saver saved to, without .meta or .index. With no --target,
    the likely ones are listed. TensorFlow is not needed.

    \b
    Examples:
      trainops import-tf model.ckpt
      trainops import-tf model.ckpt --target Adam --fetch loss --spec model.yaml --save model.h5
    """
    import trainops
    from trainops.errors import printable

    made = trainops.import_tf(prefix, targets=targets, fetch=fetch, cut=cut, spec=spec, save=save)
    counts = f"variables: {len(made.variables)}, feeds: {len(made.feeds)}, ops: {len(made.ops)}"
    click.echo(printable(f"Wrote {spec} ({counts}) and {save}. To run a step:\n  {made.command}"))
