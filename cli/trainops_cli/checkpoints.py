"""The commands on checkpoint files: inspect, diff, convert and average."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from trainops.toolbox import Change, Difference, Inspection, TensorSummary

_PATH = click.Path(readable=False)  # The library has the messages; a TensorFlow prefix is not even a file.


@click.command()
@click.argument("file", type=_PATH)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with the saved spec in it.")
def inspect(file: str, as_json: bool) -> None:
    """List a checkpoint's tensors and verify their checksums.

    FILE is HDF5, .npz, safetensors, .keras, .onnx, PyTorch's or TensorFlow's, or a folder.
    Minimum, mean and maximum are over the finite values.

    \b
    Example:
      trainops inspect model.h5
    """
    import dataclasses
    import json

    from trainops.errors import InputError
    from trainops.toolbox import inspect_checkpoint

    found = inspect_checkpoint(file)
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(found), default=str))
    else:
        _print_inspection(found)
    if found.problems:
        raise InputError("\n".join(found.problems))


@click.command()
@click.argument("a", type=_PATH)
@click.argument("b", type=_PATH)
@click.option("--rtol", type=float, default=0.0, metavar="R", help="Allow a difference of R times B's value.")
@click.option("--atol", type=float, default=0.0, metavar="A", help="Allow a difference of A besides.")
@click.pass_context
def diff(context: click.Context, a: str, b: str, rtol: float, atol: float) -> None:
    """Compare the tensors of two checkpoints.

    Exact unless given a tolerance. Exits with 0 if they are the same and 1 if they differ.

    \b
    Example:
      trainops diff before.h5 after.h5 --atol 1e-6
    """
    from trainops.toolbox import diff_checkpoints

    comparison = diff_checkpoints(a, b, rtol=rtol, atol=atol)
    rows = [(found.key, _describe(found, a, b)) for found in comparison.differences]
    _print_table([*rows, *((each.key, each.finding) for each in comparison.unread)])
    tensors = _count(comparison.tensor_count, "tensor")
    if comparison.same:
        click.echo(f"same{' within the tolerance' if comparison.differences else ''}: {tensors}")
    else:
        verdicts = [each.tolerated for each in comparison.differences] + [
            each.tolerated for each in comparison.unread
        ]
        click.echo(f"different: {verdicts.count(False)} of {tensors}")
        context.exit(1)


def _parse_renames(context: click.Context, option: click.Parameter, pairs: Sequence[str]) -> dict[str, str]:
    renames: dict[str, str] = {}
    for pair in pairs:
        old, equals, new = pair.partition("=")
        if not (old and equals):
            raise click.BadParameter(f"{pair!r} is not of the form OLD=NEW")
        if renames.setdefault(old, new) != new:
            raise click.BadParameter(f"{old!r} is given two new names")
    return renames


@click.command()
@click.argument("source", type=_PATH)
@click.argument("target", type=_PATH)
@click.option(
    "--rename",
    multiple=True,
    metavar="OLD=NEW",
    callback=_parse_renames,
    help="Rename a key, the keys under it, and their optimizer slots. OLD= drops the prefix. Repeatable.",
)
@click.option(
    "--only", multiple=True, metavar="GLOB", help="Keep only the SOURCE keys that match. Repeatable."
)
@click.option("--dtype", metavar="T", help="Round floats to this type. Integers are left alone.")
@click.option(
    "--like", metavar="MODEL", type=_PATH, help="Write a copy of this model, with SOURCE's weights."
)
@click.option("--dry-run", is_flag=True, help="List what would be written, and write nothing.")
def convert(source: str, target: str, dry_run: bool, **options: Any) -> None:
    """Copy a checkpoint to another format, names or float type.

    TARGET is written as .npz or .safetensors if it ends so, and otherwise as HDF5.
    With --like, it is a copy of an ONNX or Keras model that has the tuned weights.

    \b
    Examples:
      trainops convert model.h5 model.safetensors --rename dense=head
      trainops convert tuned.h5 tuned.onnx --like model.onnx
    """
    from trainops.toolbox import convert_checkpoint

    done = convert_checkpoint(source, target, dry_run=dry_run, **options)
    shown = [
        change
        for change in done.tensors
        if dry_run or (change.new_key != change.old_key and not options["like"])
    ]
    _print_table([_change_row(change) for change in shown])
    left_out = f", leaving out {len(done.left_out):,}" if done.left_out else ""
    _print(
        f"{'would write' if dry_run else 'wrote'} {_count(len(done.tensors), 'tensor')} to {target}{left_out}"
    )


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=_PATH)
@click.option("--save", required=True, metavar="FILE", type=_PATH, help="Where to write the average.")
def average(files: tuple[str, ...], save: str) -> None:
    """Average the float tensors of several checkpoints.

    Counters and everything else come from the checkpoint with the highest step.

    \b
    Example:
      trainops average run/step-*.h5 --save mean.h5
    """
    from trainops.toolbox import average_checkpoints

    done = average_checkpoints(files, save)
    tensors = _count(len(done.averaged), "tensor")
    _print(f"wrote {save}: {tensors} averaged over {_count(len(files), 'checkpoint')}")
    _print(f"from {done.newest}: step {done.step} and {_count(len(done.copied), 'other tensor')}")


def _print_inspection(found: Inspection) -> None:
    import math

    values = sum(math.prod(tensor.shape) for tensor in found.tensors)
    totals = f"{_count(len(found.tensors), 'tensor')}, {_count(values, 'value')}"
    _print(f"{found.path}: {found.format}, step {found.step}, {totals}")
    if found.tensors:
        click.echo()
        heading = ("key", "shape", "dtype", "min", "mean", "max", "non-finite", "checksum")
        _print_table([heading, *map(_tensor_row, found.tensors)], right_aligned=range(3, 7))
    if found.others:
        click.echo("\nnot numeric tensors:")
        _print_table(list(found.others.items()))


def _tensor_row(tensor: TensorSummary) -> tuple[str, ...]:
    numbers = map(_number, (tensor.min, tensor.mean, tensor.max, tensor.non_finite))
    return tensor.key, str(list(tensor.shape)), tensor.dtype, *numbers, tensor.checksum


def _change_row(change: Change) -> tuple[str, ...]:
    new_key = f"-> {change.new_key}" if change.new_key != change.old_key else ""
    return (
        change.old_key,
        new_key,
        str(change.old) + (f" -> {change.new.dtype}" if change.new != change.old else ""),
    )


def _describe(found: Difference, a: str, b: str) -> str:
    if found.a is None or found.b is None:
        return f"missing from {a if found.a is None else b}"
    findings = []
    if found.a.shape != found.b.shape:
        findings.append(f"shape {list(found.a.shape)} against {list(found.b.shape)}")
    if found.a.dtype != found.b.dtype:
        findings.append(f"dtype {found.a.dtype} against {found.b.dtype}")
    if found.nan_against_number:
        findings.append(f"NaN against a number in {_count(found.nan_against_number, 'place')}")
    if found.largest:
        place = f" at {list(found.index)}" if found.index else ""
        extent = f"{found.beyond_tolerance:,} of {_count(found.a.size, 'value')}"
        verdict = extent if found.beyond_tolerance else "within the tolerance"
        findings.append(f"largest difference {_number(found.largest)}{place} ({verdict})")
    return "; ".join(findings)


def _number(value: float | None) -> str:
    return "-" if value is None else str(value) if isinstance(value, int) else f"{value:.6g}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _escaped(text: str) -> str:
    from trainops.errors import printable

    return printable(text).replace("\n", r"\n")


def _print(line: str) -> None:
    click.echo(_escaped(line))


def _print_table(rows: Sequence[Sequence[str]], right_aligned: Collection[int] = ()) -> None:
    columns = []
    for position, column in enumerate(zip(*rows, strict=True)):
        cells = list(map(_escaped, column))
        pad = str.rjust if position in right_aligned else str.ljust
        if width := max(map(len, cells)):
            columns.append([pad(cell, width) for cell in cells])
    for row in zip(*columns, strict=True):
        click.echo("  ".join(row).rstrip())
