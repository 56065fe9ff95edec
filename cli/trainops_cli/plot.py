from pathlib import Path

import click


@click.command()
@click.argument("outputs", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--save",
    type=click.Path(path_type=Path),
    metavar="PICTURE",
    help="Write a .png, .svg or .pdf file instead of drawing in the terminal.",
)
@click.option("--only", multiple=True, metavar="GLOB", help="Draw only these outputs. Repeatable.")
@click.option("--log", "log_scale", is_flag=True, help="Use a logarithmic axis for the values.")
def plot(outputs: tuple[Path, ...], save: Path | None, only: tuple[str, ...], log_scale: bool) -> None:
    """Draw the scalar outputs in records files against the step.

    Each of OUTPUTS is the .jsonl, .csv or .h5 file of a finished, running or killed job.

    \b
    Examples:
      trainops plot run.jsonl
      trainops plot sweep/*/run.csv --only val_loss
      trainops plot run.h5 --only loss --log --save loss.png
    """
    from trainops.records import plot_records

    if drawing := plot_records(outputs, save, only=only, log_scale=log_scale):
        click.echo(drawing)
