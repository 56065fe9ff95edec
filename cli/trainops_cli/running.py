"""The commands on a spec: run-n, infer, export and check."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import click

import trainops
from trainops.errors import log, printable
from trainops_cli.terminal import be_quiet, print_table, progress_bar

if TYPE_CHECKING:
    from trainops.job.loop import Outcome
    from trainops.session.queries import PlannedLayer

F = TypeVar("F", bound=Callable[..., Any])

_PATH = click.Path(readable=False)  # The library has the messages.
_ENGINES = click.Choice(["native", "numpy", "cuda"])


def _assignments(_context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    values: dict[str, str] = {}
    for text in given:
        if "=" not in text:
            raise click.BadParameter(f"{text!r} is not of the form {option.metavar}")
        name, value = text.split("=", 1)
        # Popped, so that the last also comes after a setting that encloses it.
        if (earlier := values.pop(name, value)) != value:
            log.warning("%s %s=%s replaces %s=%s", option.opts[0], name, value, name, earlier)
        values[name] = value
    return values


def _options(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


_spec_options = _options(
    click.argument("spec", type=_PATH),
    click.option(
        "--restore",
        multiple=True,
        type=_PATH,
        metavar="FILE",
        help="Take the variables from this checkpoint or directory. Repeatable; later files win.",
    ),
    click.option(
        "--feed",
        "feeds",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_assignments,
        help="Give a feed a value, or a file as NAME=@FILE[:KEY]. Repeatable.",
    ),
    click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="PATH=VALUE",
        callback=_assignments,
        help="Change the spec, as in batch.size=64. Repeatable.",
    ),
    click.option(
        "--data",
        multiple=True,
        type=_PATH,
        metavar="FILE",
        help="Read the batch from this file or pattern; - is stdin. Repeatable.",
    ),
    click.option(
        "--fetch",
        multiple=True,
        metavar="NAME",
        help="Output this instead of the spec's outputs. Repeatable.",
    ),
)
_engine_options = _options(
    click.option("--format", type=click.Choice(["csv", "jsonl"]), help="The format of what goes to stdout."),
    click.option("--engine", type=_ENGINES, default="native", show_default=True, help="What runs the ops."),
    click.option(
        "--threads",
        type=click.IntRange(1, 1024),
        metavar="N",
        help="Use at most N threads.  [default: all cores]",
    ),
    click.option("--quiet", "-q", is_flag=True, help="Print only warnings and errors on stderr."),
)
_refit_option = click.option("--refit", is_flag=True, help="Learn afresh how the tables are read.")
_ema_option = click.option("--ema", is_flag=True, help="Use the moving averages of the variables.")
_start_options = _options(
    click.option("--init-missing", is_flag=True, help="Initialise what the checkpoint lacks."),
    click.option("--fresh-optimizer", is_flag=True, help="Restore no optimizer's slots or counts."),
    _refit_option,
)


def _loader(options: dict[str, Any]) -> Callable[[], trainops.Spec]:
    """Takes the spec, and the options that change it, out of `options`."""
    changes = {name: options.pop(name) for name in ("settings", "feeds", "data", "fetch")}
    path = options.pop("spec")
    return lambda: trainops.load_spec(path, **changes)


@contextmanager
def _signals_held_back() -> Iterator[None]:
    """While the library is imported, signals wait for it. After the run, SIGUSR1 has nothing to save."""
    from trainops.base.signals import REQUESTS

    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, REQUESTS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@click.command("run-n")
@click.option("-n", type=int, metavar="N", help="Run N more steps.  [default: 1]")
@click.option("--epochs", type=int, metavar="E", help="Run E more epochs.")
@click.option("--until", type=int, metavar="STEP", help="Run until this step, however many runs it takes.")
@click.option("--until-epoch", type=int, metavar="E", help="Run until E epochs are done in all.")
@_spec_options
@_start_options
@click.option("--save", type=_PATH, metavar="FILE", help="Save a checkpoint at the end.")
@click.option("--save-best", type=_PATH, metavar="FILE", help="Keep the state that validated best in FILE.")
@click.option(
    "--save-only", multiple=True, metavar="GLOB", help="Put just these keys in those files. Repeatable."
)
@click.option(
    "--checkpoint-dir", type=_PATH, metavar="DIR", help="Resume from DIR, and save to it as the run goes."
)
@click.option("--save-every", metavar="STEPS|90s|10m", help="How often to save.  [default with DIR: 10m]")
@click.option("--keep", type=int, metavar="K", help="Keep the newest K checkpoints in DIR.  [default: all]")
@click.option("--every", type=int, default=1, metavar="K", help="Record only every K-th step, and the last.")
@click.option("--tensorboard", type=_PATH, metavar="DIR", help="Also write scalar outputs for TensorBoard.")
@click.option(
    "--nan",
    type=click.Choice(["stop", "trace", "allow"]),
    default="stop",
    show_default=True,
    help="At a NaN: stop, name the op that made it, or go on.",
)
@click.option("--distributed", is_flag=True, help="Under mpiexec or srun, share each batch among the ranks.")
@click.option("--profile", is_flag=True, help="Show where a step's time goes, by entry.")
@click.option(
    "--out", type=_PATH, metavar="FILE", help="Write to a .jsonl, .csv or .h5 file instead of stdout."
)
@_engine_options
@click.pass_context
def run_n(context: click.Context, /, **options: Any) -> None:
    """Run training steps, and write a record of each.

    SIGTERM and SIGINT finish the step, save and exit; SIGUSR1 saves and goes on.

    \b
    Examples:
      trainops run-n model.yaml --epochs 20 --save model.h5
      trainops run-n model.yaml --until 100000 --checkpoint-dir run --out run.csv
    """
    if options.pop("quiet"):
        be_quiet()
    load = _loader(options)
    shares_terminal = options["out"] in (None, "-") and sys.stdout is not None and sys.stdout.isatty()
    with _signals_held_back(), progress_bar(shares_terminal=shares_terminal) as progress:
        from trainops.session.team import ReportedByLead

        try:
            outcome = trainops.train(load, progress=progress, **options)
        except ReportedByLead as error:
            context.exit(error.exit_status)
    if outcome.profile and outcome.steps:
        _print_profile(outcome)
    context.exit(outcome.exit_status)


def _print_profile(outcome: Outcome) -> None:
    seconds = {
        **outcome.profile,
        "(batching, records, saves)": outcome.seconds - sum(outcome.profile.values()),
    }
    rows = [
        (name, f"{1e6 * s / outcome.steps:,.2f}", f"{s / outcome.seconds:.1%}") for name, s in seconds.items()
    ]
    print_table([("entry", "µs a step", "share"), *rows], right=(1, 2), err=True)


@click.command()
@_spec_options
@click.option(
    "--copy", multiple=True, metavar="COLUMN", help="Put this column beside the results. Repeatable."
)
@_refit_option
@_ema_option
@click.option(
    "--out",
    type=_PATH,
    metavar="FILE",
    help="Write to a .jsonl, .csv, .h5, .npy or .parquet file, or rows to -.",
)
@_engine_options
def infer(**options: Any) -> None:
    """Compute the outputs for all the data, changing no state.

    SPEC may be a checkpoint, whose stored spec is then used. With --data -, the table is read from stdin.

    \b
    Examples:
      trainops infer model.h5 --data test.csv --fetch logits --copy id --out logits.csv
      cat test.csv | trainops infer model.h5 --data - --fetch logits --out - --format csv
    """
    if options.pop("quiet"):
        be_quiet()
    if options["format"] and options["out"] is None:
        options["out"] = "-"
    result = trainops.evaluate(**options)
    if options["out"] is None:
        result.write()


@click.command()
@_spec_options
@_ema_option
@click.option("--save", type=_PATH, metavar="FILE", required=True, help="The .onnx file to write.")
def export(**options: Any) -> None:
    """Write the outputs, as infer computes them, as an ONNX model.

    SPEC may be a checkpoint, whose stored spec is then used. The feeds that the outputs need become inputs.

    \b
    Examples:
      trainops export model.h5 --fetch logits --save model.onnx
      trainops export model.yaml --restore run --fetch 'Softmax(logits)' --save model.onnx
    """
    made = trainops.export_model(**options)
    sides = {"input": made.inputs, "output": made.outputs}
    click.echo(printable(f"Wrote {' and '.join(map(str, made.files))}"))
    print_table([(side, name, kind) for side, types in sides.items() for name, kind in types.items()])


@click.command()
@_spec_options
@_start_options
def check(**options: Any) -> None:
    """Check a spec against its data and checkpoint, and show what would run.

    \b
    Example:
      trainops check model.yaml --restore model.h5
    """
    from trainops.base.memory import format_bytes

    found = trainops.check(_loader(options)(), **options)
    print_table([("", "name", "op", "type", ""), *found.entries])
    if found.layers:
        click.echo()
        print_table(
            [("layer", "function", "gives", "parameters", "variables"), *map(_layer_row, found.layers)],
            right=(3,),
        )
    click.echo(f"\n{found.parameters:,} trainable parameters")
    if found.rows:
        click.echo(f"{found.rows:,} rows, {found.steps_per_epoch:,} steps an epoch")
    state, scratch = format_bytes(found.state_bytes), format_bytes(found.scratch_bytes)
    total = format_bytes(found.state_bytes + found.scratch_bytes)
    click.echo(f"{total} of memory: {state} of state, {scratch} to work in")
    if found.cpu_dependent:
        click.echo("\nOn another CPU, these may give other last bits:")
        click.echo("\n".join(printable(f"  {place}") for place in found.cpu_dependent))


def _layer_row(layer: PlannedLayer) -> tuple[str, ...]:
    variables = (f"{key.removeprefix(layer.key).lstrip('/')} {kind}" for key, kind in layer.variables.items())
    return (
        "  " * layer.depth + layer.key,
        layer.function,
        layer.type,
        f"{layer.parameters:,}",
        ", ".join(variables),
    )
