import click


@click.group()
def main() -> None:
    """Run training steps from a YAML spec and an HDF5 checkpoint."""
