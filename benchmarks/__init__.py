"""Benchmarks of trainops against its peers. Run `python -m benchmarks --help`."""
