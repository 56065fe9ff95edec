"""The `trainops` command: its subcommands, and the one place where errors become messages."""

from typing import Any

import click

import trainops
from trainops_cli import cache, checkpoints, importing, plot, reference, running
from trainops_cli.repeats import check_repeats
from trainops_cli.terminal import say, show_messages


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        from trainops.errors import TrainopsError

        try:
            with show_messages():
                return super().invoke(ctx)
        except TrainopsError as error:
            message, status = str(error), error.exit_status
        except MemoryError:
            message, status = "out of memory", 1
        except KeyboardInterrupt:
            message, status = "interrupted", 130
        say(f"error: {message}")
        raise click.exceptions.Exit(status)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            check_repeats(command, arguments, ctx)
        return name, command, arguments

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(trainops.__version__, prog_name="trainops", message="%(prog)s %(version)s")
def main() -> None:
    """Run training steps from a YAML spec and an HDF5 checkpoint.

    \b
    Example:
      trainops example digits_mlp
      trainops run-n digits_mlp.yaml --epochs 20 --save digits.h5
    """


for _command in (
    running.run_n,
    running.infer,
    running.check,
    reference.example,
    reference.ops,
    reference.schema,
    checkpoints.inspect,
    checkpoints.diff,
    checkpoints.convert,
    checkpoints.average,
    plot.plot,
    cache.cache,
    importing.import_model,
    importing.import_tf,
    running.export,
):
    main.add_command(_command)
