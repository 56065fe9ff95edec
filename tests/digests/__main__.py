"""`python -m tests.digests`: check this machine's bits against the record, or record them again."""

import fnmatch
import json
import logging
import sys

import click

from tests.digests import runs
from trainops.compiler.engine.native import jit

# For an x86-64 with AVX2: the features that shape the kernels, and the CPU that they are compiled for.
_STAND_INS = {
    "nehalem": ({}, "nehalem"),
    "sandybridge": ({"avx": True}, "sandybridge"),
    "haswell": ({"avx": True, "f16c": True}, "haswell"),
    "avx512": ({"avx512vl": True, "f16c": True}, "haswell"),
}


def _pretend(name):
    features, cpu = _STAND_INS[name]
    triple, _, _ = jit._machine_settings()
    jit._features, jit._machine_settings = lambda: features, lambda: (triple, cpu, "")


@click.command()
@click.argument("patterns", nargs=-1)
@click.option("--record", is_flag=True, help="Write what this machine gives to digests.json.")
@click.option("--threads", type=int)
@click.option("--like", type=click.Choice(list(_STAND_INS)), help="Write the kernels for another x86-64.")
def main(patterns, record, threads, like):
    """Run everything, or the runs whose names match PATTERNS, such as 'example *'."""
    logging.disable(logging.WARNING)
    if like:
        _pretend(like)
    names = [name for name in runs.ALL if any(fnmatch.fnmatch(name, each) for each in patterns or ["*"])]
    if not names:
        raise click.UsageError(f"the runs are: {', '.join(runs.ALL)}")
    found, same = {}, True
    for name in names:
        found[name] = runs.ALL[name](threads=threads)
        parts = runs.differences(name, found[name])
        click.echo(f"{name}: {'differs in ' + ', '.join(parts) if parts else 'the same'}")
        same &= not parts
    if record:
        kept = {name: parts for name, parts in (runs.recorded() | found).items() if name in runs.ALL}
        runs.RECORD.write_text(json.dumps(kept, indent=0, sort_keys=True) + "\n")
    sys.exit(not (same or record))


main()
