"""The commands that describe trainops itself."""

import click

import trainops
from trainops_cli.terminal import print_table


def _complete_op(_context: click.Context, _option: click.Parameter, start: str) -> list[str]:
    from trainops.optim.family import FAMILIES
    from trainops.spec.catalogue import OPS

    return [name for name in (*OPS, *FAMILIES) if name.startswith(start)]


def _complete_example(_context: click.Context, _option: click.Parameter, start: str) -> list[str]:
    return [name for name in trainops.list_examples() if name.startswith(start)]


@click.command()
@click.argument("name", required=False, shell_complete=_complete_example)
@click.argument("folder", default=".", type=click.Path(file_okay=False))
def example(name: str | None, folder: str) -> None:
    """List the example specs, or copy one and its data.

    FOLDER defaults to the working directory. No file is ever overwritten.

    \b
    Example:
      trainops example digits_mlp
    """
    if name is None:
        print_table([("name", "what it shows"), *trainops.list_examples().items()])
    else:
        click.echo("\n".join(map(str, trainops.copy_example(name, folder))))


@click.command()
@click.argument("name", required=False, shell_complete=_complete_op)
@click.option("--markdown", is_flag=True, help="Print the whole reference page.")
def ops(name: str | None, markdown: bool) -> None:
    """List the ops, or describe one op or optimizer.

    \b
    Example:
      trainops ops ResourceApplyAdam
    """
    click.echo(trainops.describe_ops(name, markdown=markdown))


@click.command()
def schema() -> None:
    """Print a JSON Schema of specs, for editors.

    \b
    Example:
      trainops schema > trainops.schema.json
    """
    import json

    click.echo(json.dumps(trainops.spec_schema(), indent=1))
