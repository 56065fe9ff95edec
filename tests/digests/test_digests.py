"""This machine gives the bits that others gave. docs/reproducibility.md says what to do if it does not."""

import platform
import subprocess
import sys

import pytest

from tests.digests import runs
from tests.digests.every_op import BY_HAND, BY_LAPACK, CASES
from tests.docs.pages import ROOT
from tests.ops.support import module_of
from tests.reference.special_points import ORDINARY
from trainops.base.dtypes import is_inexact
from trainops.spec.catalogue import OPS


@pytest.mark.parametrize("name", runs.QUICK)
def test_a_run_has_the_recorded_bits(name):
    differences = runs.differences(name, runs.QUICK[name]())
    assert not differences, "if the change is meant, run: python -m tests.digests --record"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it compiles for an older x86-64")
def test_a_cpu_without_fma_or_float16_instructions_has_the_same_bits():
    command = [sys.executable, "-m", "tests.digests", "--like", "nehalem", "long float16", "example digits"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("the same")) == (0, 2)


def test_no_op_of_floats_is_left_out():
    with_floats = {case.op for case in ORDINARY if any(is_inexact(x.dtype) for x in case.arrays)}
    without_floats = {case.op for case in ORDINARY} - with_floats
    without_floats |= {"KeyMatches", "RandomUniformInt", "Require"}
    # The examples and the training runs use these.
    elsewhere = {name for name in OPS if module_of(name) in ("accumulators", "gradients", "optimizers")}
    assert OPS.keys() - without_floats - elsewhere - BY_LAPACK - BY_HAND.keys() - CASES.keys() == set()
