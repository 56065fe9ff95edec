"""Failures, warnings, checkpoints and refusals, and what the host does while steps run."""

import logging
import math
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import trainops
from tests.compiler.engine.cuda.cases import CONFIGS, uniform, variable
from trainops.compiler.engine.cuda import journal
from trainops.session.session import Session

_COUNTER = {"variables": {"w": [0.0, 0.0]}, "ops": {"add": "AssignAdd(w, [1, 2])"}, "outputs": ["w"]}


def _run(spec, engine="cuda", **options):
    return trainops.Run(trainops.load_spec(spec), engine=engine, **options)


def _failure(run, steps):
    with pytest.raises(trainops.RunError) as caught:
        run.step(steps)
    return caught.value


def test_a_failure_stops_the_steps_queued_behind_it_and_keeps_its_details(device):
    spec = {
        "variables": {"w": variable(uniform(8, 2))},
        "ops": {
            "picked": "w[Unique([0, 0, 1, 2] * step)]",
            "train": "AssignSub(w, 0.01 * w @ MatMul(picked, picked, transpose_a=true))",
        },
    }
    ours, theirs = _run(spec), _run(spec, "numpy")
    for _ in range(2):
        message = str(_failure(ours, 50))
        assert message == str(_failure(theirs, 50))
        assert message.startswith("step 4: ") and "index 8 is not in [0, 8)" in message
    assert ours.steps_done == 3
    np.testing.assert_allclose(ours.read("w"), theirs.read("w"), 1e-6)


def test_a_step_that_fails_after_an_update_is_not_saved(device, tmp_path):
    run = _run({**_COUNTER, "outputs": {"y": "w[step - 1]"}})
    assert "step 3: " in str(_failure(run, 9))
    with pytest.raises(trainops.RunError, match="not saved"):
        run.save(tmp_path / "a.h5")


def test_nan_trace_names_the_first_op(device):
    spec = {**_COUNTER, "ops": {**_COUNTER["ops"], "root": "Sqrt(5 - w)"}, "outputs": ["root"]}
    ours, theirs = (_failure(_run(spec, engine, nan="trace"), 9) for engine in ("cuda", "numpy"))
    assert isinstance(ours, trainops.NonFiniteError)
    assert str(ours) == str(theirs) and "step 3" in str(ours)


def test_warnings_come_in_order_and_stop_nothing_even_past_the_journals_room(device, monkeypatch, caplog):
    monkeypatch.setattr(journal, "_WARNING_BYTES", 100)
    ops = {
        "acc": {"op": "ConditionalAccumulator", "dtype": "float32", "shape": [2]},
        "lower": "AccumulatorSetGlobalStep(acc, 100 - step)",
    }
    with caplog.at_level(logging.WARNING, "trainops"):
        records = _run({**_COUNTER, "ops": _COUNTER["ops"] | ops}).step(20)
    assert records[-1]["w"].tolist() == [20, 40]
    assert len(caplog.messages) == 19
    for step, message in enumerate(caplog.messages, 2):
        assert message.startswith(f"step {step}: ") and message.endswith(f"from {101 - step} to {100 - step}")


def test_a_split_run_has_the_same_bits_and_validates_the_state_on_the_device(device, tmp_path):
    spec = trainops.load_spec(CONFIGS / "digits.yaml", settings={"validate.every": 50})
    whole = trainops.Run(spec, engine="cuda")
    whole.step(7)
    whole.save(tmp_path / "a.h5")
    last = whole.step(43)[-1]
    with trainops.Run(spec, engine="cuda", restore=tmp_path / "a.h5") as resumed:
        assert resumed.step(43)[-1] == last
        np.testing.assert_array_equal(resumed.read("w"), whole.read("w"))
    with trainops.Run(spec, engine="numpy", restore=tmp_path / "a.h5") as elsewhere:
        assert elsewhere.step(43)[-1] == pytest.approx(last, rel=1e-5)
    assert "val_loss" in last


def test_arrays_cross_only_when_asked_and_steps_can_be_timed(device):
    session = Session(trainops.load_spec(_COUNTER), None)
    session.start("cuda", None)
    program, w = session.stepper.program, session.store.arrays["w"]
    w[...] = 10
    program.upload(["w"])
    program.start_timing()
    assert program.run(np.zeros(3, program.ticks), math.inf) == 3
    assert w.tolist() == [10, 10]
    program.download(["w"])
    assert w.tolist() == [13, 16]
    assert session.profile()["add"] > 0
    assert program.run(np.zeros(3, program.ticks), 0) == 1


def test_steps_are_graphs_and_products_with_no_wait_between_them(standin):
    session = Session(trainops.load_spec(CONFIGS / "digits.yaml"), None)
    session.start("cuda", None)
    program = session.stepper.program
    program.run(np.zeros(1, program.ticks), math.inf)
    standin.log.clear()
    program.run(np.zeros(10, program.ticks), math.inf)
    transfer, step = ["copy", "wait"], ["graph", "gemm", "graph", "gemm", "graph"]
    assert standin.log == 2 * transfer + 10 * step + transfer


def test_what_has_no_device_code_is_refused_by_op_and_line_before_compiling(standin, tmp_path):
    path = tmp_path / "spec.yaml"
    path.write_text(
        "variables:\n  w: [1.0, 2.0]\n  z: {shape: [2], dtype: complex64}\n"
        "ops:\n  sums: Cumsum(w)\n  twice: AssignAdd(z, z)\noutputs: [sums]\n"
    )
    with pytest.raises(trainops.InputError) as caught:
        _run(path)
    first, _ = str(caught.value).splitlines()
    assert "spec.yaml:6" in first and "(AssignAdd): the cuda engine cannot run complex numbers" in first
    assert not standin.sources


def test_routines_without_device_code_run_on_the_host(device):
    spec = {
        "variables": {"w": [[4.0, 2.0], [2.0, 5.0]]},
        "ops": {
            "lower": {"value": "Cholesky(w * step ** 2)", "when": "step != 2"},
            "sorted": "Sort(Cumsum(-w[0, :step]))",
            "found": "Where(w > step + 1)",
            "solved": "MatrixSolve(w, w @ w)",
        },
        "outputs": ["lower", "sorted", "found", "solved"],
    }
    records = trainops.Run(trainops.load_spec(spec), engine="cuda").step(3)
    assert [x["lower"].tolist() for x in records if "lower" in x] == [[[2, 0], [1, 2]], [[6, 0], [3, 6]]]
    assert [x["sorted"].tolist() for x in records] == [[-4], [-6, -4], [-6, -4]]
    assert [x["found"].tolist() for x in records] == [[[0, 0], [1, 1]], [[0, 0], [1, 1]], [[1, 1]]]
    np.testing.assert_allclose(records[2]["solved"], [[4, 2], [2, 5]], 1e-6)


def _raising(text):
    def fail(*_):
        raise RuntimeError(text)

    return fail


def test_what_is_missing_is_named(standin, monkeypatch):
    standin.free = 1024
    with pytest.raises(trainops.InputError, match=r"of GPU memory, and 1\.0 KiB is free"):
        _run(_COUNTER)
    standin.cupy.cuda.nvrtc.getVersion = _raising("no libnvrtc\nsearched: ...")
    with pytest.raises(trainops.InputError, match=r"needs NVRTC and cuBLAS \(no libnvrtc\)"):
        _run(_COUNTER)
    standin.cupy.cuda.Device = lambda: SimpleNamespace(compute_capability="70")
    with pytest.raises(trainops.InputError, match=r"capability 7\.5 or later, and this one has 7\.0"):
        _run(_COUNTER)
    standin.cupy.cuda.runtime.getDeviceCount = _raising("cudaErrorNoDevice")
    with pytest.raises(trainops.InputError, match=r"no usable GPU \(cudaErrorNoDevice\)"):
        _run(_COUNTER)
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(trainops.InputError, match="needs the 'cuda' extra"):
        _run(_COUNTER)


def test_a_fault_of_the_device_is_a_run_error(standin):
    run = _run(_COUNTER)
    standin.cupy.cuda.runtime.memcpyAsync = _raising("cudaErrorECCUncorrectable")
    assert str(_failure(run, 1)) == "the GPU failed: cudaErrorECCUncorrectable"
