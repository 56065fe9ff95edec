"""Kernels are kept on disk between processes, and only a whole one of this compiler's own is ever loaded."""

import os

import numpy as np
import pytest

from tests.compiler.engine.support import compute
from trainops.compiler.engine.native import jit


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """A function that runs one step as a new process would, and counts the times it has to compile."""
    monkeypatch.setenv("TRAINOPS_CACHE", str(tmp_path / "cache"))
    compile_anew = jit._compile

    def count(expression="x * 3 + 1", expected=(4, 7)):
        calls = []
        monkeypatch.setattr(jit, "_compiled", {})
        monkeypatch.setattr(jit, "_compile", lambda functions: calls.append(1) or compile_anew(functions))
        assert compute({"y": expression}, threads=1, x=np.float32([1, 2]))["y"].tolist() == list(expected)
        return len(calls)

    assert count() > 0
    return count


def entries(tmp_path):
    return list((tmp_path / "cache" / "kernels").iterdir())


def test_a_second_process_compiles_nothing_but_what_is_new(compilations):
    assert compilations() == 0
    assert compilations("x * 3 - 1", (2, 5)) > 0


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-1], lambda data: b"", lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:]],
)
def test_a_damaged_kernel_is_compiled_again(compilations, tmp_path, damage):
    for path in entries(tmp_path):
        path.write_bytes(damage(path.read_bytes()))
    assert compilations() > 0
    assert compilations() == 0


def test_a_kernel_under_the_name_of_another_is_not_loaded(compilations, tmp_path):
    first = entries(tmp_path)
    compilations("x * 3 - 1", (2, 5))
    other = next(path for path in entries(tmp_path) if path not in first)
    for path in first:
        path.write_bytes(other.read_bytes())
    assert compilations() > 0


def test_a_kernel_that_another_user_could_have_written_is_not_loaded(compilations, tmp_path, monkeypatch):
    for path in entries(tmp_path):
        path.chmod(0o666)
    assert compilations() > 0
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert compilations() > 0


def test_the_kernels_of_another_cpu_or_release_are_not_loaded(compilations, monkeypatch):
    triple, _, features = jit._machine_settings()
    monkeypatch.setattr(jit, "_machine_settings", lambda: (triple, "generic", features))
    assert compilations() > 0
    monkeypatch.setattr(jit, "_compiler", lambda: ("another release",))
    assert compilations() > 0


def test_a_cache_that_cannot_be_written_only_costs_time(compilations, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TRAINOPS_CACHE", str(tmp_path / "file"))
    assert compilations() > 0
