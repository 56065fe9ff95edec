"""The command that shows or empties the cache."""

import click

from trainops_cli.terminal import print_table


@click.command()
@click.option("--clear", is_flag=True, help="Empty it. Jobs that are running keep what they have opened.")
def cache(clear: bool) -> None:
    """Show or empty the cache of parsed tables.

    TRAINOPS_CACHE names its folder, and TRAINOPS_CACHE_GB bounds its size.

    \b
    Example:
      trainops cache --clear
    """
    from trainops.base import cache
    from trainops.base.memory import format_bytes

    if clear:
        cache.clear()
    usage = cache.usage()
    total = sum(each.bytes for each in usage.values())
    click.echo(f"{cache.folder()}: {format_bytes(total)} of at most {format_bytes(cache.limit_bytes())}")
    if rows := [(kind, f"{each.entries:,}", format_bytes(each.bytes)) for kind, each in usage.items()]:
        print_table([("kind", "entries", "size"), *rows], right=(1, 2))
