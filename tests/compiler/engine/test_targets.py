"""Kernels written for other CPUs' vectors, run on this one: LLVM splits or joins them to fit."""

import pytest

from tests.compiler.engine.test_determinism import assert_same_records, network, trained
from trainops.compiler.engine.native import jit, loops
from trainops.compiler.engine.native.products import strips


@pytest.mark.parametrize(("vector_bytes", "registers"), [(16, 16), (16, 32), (64, 32)])
def test_the_width_of_vectors_changes_no_bit(vector_bytes, registers, monkeypatch):
    expected = trained(network())
    other = jit.target()._replace(vector_bytes=vector_bytes, registers=registers)
    monkeypatch.setattr(jit, "_compiled", {})
    for module in (jit, loops, strips):
        monkeypatch.setattr(module, "target", lambda: other)
    assert_same_records(trained(network()), expected)
