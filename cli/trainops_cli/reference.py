"""The commands that describe trainops itself."""

import click

import trainops


def _complete_op(_context: click.Context, _option: click.Parameter, start: str) -> list[str]:
    from trainops.ops import OPS

    return [name for name in OPS if name.startswith(start)]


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
