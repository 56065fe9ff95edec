"""The ops through export, against the results recorded from TensorFlow, PyTorch and Keras."""

import numpy as np
import pytest

import trainops
from tests.interop.export.support import Exported
from tests.interop.tensorflow.op_cases import CASES as FOR_GRAPHS
from tests.interop.tensorflow.recordings import RECORDED
from tests.ops.support import CASES, Writer
from tests.reference import mathematics, networks
from tests.reference.case import recorded
from trainops.spec.catalogue import OPS

REFUSED = {
    *("Cholesky", "Qr", "Svd", "MatrixSolve", "MatrixInverse", "MatrixTriangularSolve", "CTCLoss"),
    *("RFFT", "Switch", "ComputeAccidentalHits", "SparseFillEmptyRows"),
}
GROUPS = {
    "ops": [case for cases in CASES.values() for case in cases],
    "networks": networks.CASES,
    "mathematics": mathematics.CASES,
    "graphs": FOR_GRAPHS,
}


def sample(group):
    """The first case of each op that changes no state and takes real numbers."""
    usable = [
        x for x in GROUPS[group] if not OPS[x.op].stateful and all(y.dtype.kind in "biuf" for y in x.arrays)
    ]
    return list({case.op: case for case in reversed(usable)}.values())


def answers(group, case):
    if group != "graphs":
        return recorded(group)[case.key]
    with np.load(RECORDED / "ops.npz") as file:
        return [file[key] for i in range(9) if (key := f"{case.key}/{i}") in file]


def spec_of(cases):
    writer = Writer()
    names = [list(map(writer.fetch, writer.call(case))) for case in cases]
    return trainops.load_spec(
        {"variables": writer.variables, "ops": writer.ops, "outputs": writer.outputs}
    ), names


@pytest.mark.parametrize("group", GROUPS)
def test_results_are_the_peers(group):
    cases = [case for case in sample(group) if case.op not in REFUSED]
    spec, names = spec_of(cases)
    found = Exported(spec)({})
    for case, own in zip(cases, names, strict=True):
        # What a reserve space holds is private to each implementation.
        kept = slice(3 if case.op.startswith("FusedBatchNorm") else None)
        for name, theirs in zip(own[kept], answers(group, case)[kept], strict=True):
            assert found[name].shape == theirs.shape, case
            tolerance = 1e-12 if found[name].dtype == theirs.dtype == float else 1e-5
            np.testing.assert_allclose(found[name], theirs, tolerance, tolerance, err_msg=str(case))


def test_all_that_cannot_be_exported_is_listed_at_once(tmp_path):
    cases = [case for group in GROUPS for case in sample(group) if case.op in REFUSED - {"Switch"}]
    with pytest.raises(trainops.InputError, match="these cannot be exported") as caught:
        trainops.export_model(spec_of(cases)[0], save=tmp_path / "model.onnx")
    assert [op for op in REFUSED - {"Switch"} if f"({op}): ONNX" not in str(caught.value)] == []
    assert not list(tmp_path.iterdir())


def test_spectra_and_back():
    x = np.sin(np.arange(20.0) ** 2).reshape(2, 10)
    outputs = {"size": "ComplexAbs(RFFT(x, [10]))", "again": "IRFFT(RFFT(x, [10]), [10])"}
    spec = {"feeds": {"x": {"shape": [None, 10], "dtype": "float64"}}, "outputs": outputs}
    found = Exported(trainops.load_spec(spec))({"x": x})
    np.testing.assert_allclose(found["size"], abs(np.fft.rfft(x)), atol=1e-12)
    np.testing.assert_allclose(found["again"], x, atol=1e-12)
