"""Kernels written for other CPUs' vectors, run on this one."""

import pytest

from tests.compiler.engine.support import pretend
from tests.compiler.engine.test_determinism import assert_same_records, network, trained


@pytest.mark.parametrize(("vector_bytes", "registers"), [(16, 16), (16, 32), (64, 32)])
def test_the_width_of_vectors_changes_no_bit(vector_bytes, registers, monkeypatch):
    expected = trained(network())
    pretend(monkeypatch, vector_bytes=vector_bytes, registers=registers)
    assert_same_records(trained(network()), expected)
