"""What takes the place of NumPy's CPU-dependent routines, and what `check` says of those that remain."""

import numpy as np
import pytest
from click.testing import CliRunner

import trainops
from tests.ops.support import evaluate, on_both_engines, start
from trainops.checkpoint import open_checkpoint
from trainops.tracing.orthogonal import orthonormalised
from trainops_cli.running import check


@pytest.mark.parametrize("shape", [(1, 1), (5, 9), (150, 150), (300, 70)])
def test_orthonormalising_gives_lapacks_q(shape):
    normal = np.random.default_rng(0).normal(size=shape)
    (ours,), is_wide = orthonormalised(normal), shape[0] < shape[1]
    q, r = np.linalg.qr(normal.T if is_wide else normal)
    np.testing.assert_allclose(ours.T if is_wide else ours, q * np.sign(np.diag(r)), atol=1e-11)


@pytest.mark.parametrize("length", [1, 67, 400, 521, 2 * 521, 8192])
def test_a_transform_of_any_length_is_numpys(length):
    x = np.random.default_rng(1).normal(size=(2, length))
    spectrum = evaluate(f"RFFT(x, {length})", x=x)
    np.testing.assert_allclose(spectrum, np.fft.rfft(x), atol=1e-14 * length)
    np.testing.assert_allclose(evaluate(f"IRFFT(z, {length})", z=spectrum), x, atol=1e-13)


@on_both_engines
@pytest.mark.parametrize(
    ("name", "bits"),
    [("float16", 0x7E00), ("bfloat16", 0x7FC0), ("float32", 0x7FC << 20), ("float64", 0x7FF8 << 48)],
)
def test_every_nan_is_recorded_and_saved_with_the_same_bits(name, bits, engine, tmp_path):
    ops = {"both": "ConcatV2([x[:1] / x[:1], -(x[1:] / x[1:])], 0)", "keep": "Assign(y, both)"}
    variables = {key: {"shape": [2], "dtype": name} for key in "xy"}
    run = start(engine, variables=variables, ops=ops, outputs=["both"])
    recorded = run.step()[0]["both"]
    run.save(tmp_path / "nan.h5")
    with open_checkpoint(tmp_path / "nan.h5") as saved:
        for values in (recorded, saved.read("y")):
            assert values.view(f"u{values.itemsize}").tolist() == [bits, bits]


SPEC = """
variables:
  a: {shape: [3, 3], init: orthogonal}
  z: {shape: [3], dtype: complex64}
ops:
  loss: Sum(Cholesky(a @ Transpose(a))) + Sum(ComplexAbs(RFFT(Exp(a), 3)))
  squared: z * z
  twice: z + z
  train: {op: Minimize, loss: loss, optimizer: Adam, lr: 0.1}
outputs: [loss, squared, twice]
"""


def test_check_names_what_depends_on_the_cpu(tmp_path):
    (path := tmp_path / "spec.yaml").write_text(SPEC)
    lines = CliRunner().invoke(check, [str(path)]).output.partition("other last bits:\n")[2].splitlines()
    assert [line.partition("spec.yaml:")[2] for line in lines] == [
        "6: 'loss' (Cholesky): LAPACK computes it",
        "7: 'squared' (Mul): NumPy does its complex arithmetic",
    ]


def test_check_names_nothing_in_an_ordinary_spec(tmp_path):
    assert (
        trainops.check(trainops.load_spec(trainops.copy_example("digits", tmp_path)[0])).cpu_dependent == []
    )
