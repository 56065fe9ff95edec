"""Ops run from top to bottom, and `when` skips them."""

import h5py
import numpy as np
import pytest

import trainops
from tests.engines import ENGINES
from tests.spec.support import load, values

pytestmark = pytest.mark.parametrize("engine", ENGINES)


def test_values_are_those_of_their_lines(engine):
    spec = """
        variables: {w: 3.0}
        ops:
          before: w
          square: w * w
          unasked: AssignAddVariableOp(w, 1.0)
          between: w
          double: Assign(w, 2 * w)
          slope: Gradient(square, w)
        outputs: [before, between, double, slope, w]
    """
    assert values(spec, 2, engine=engine) == [
        {"before": 3, "between": 4, "double": 8, "slope": 6, "w": 8},
        {"before": 8, "between": 9, "double": 18, "slope": 16, "w": 18},
    ]


def test_a_line_is_read_from_left_to_right(engine):
    spec = """
        variables: {w: 1.0}
        ops:
          a: w + 10 * AssignAdd(w, 1.0)
          b: AddV2(w, 10 * AssignAdd(w, 1.0))
          c: Pack([w, AssignAdd(w, 1.0), w])
        outputs: [a, b, c]
    """
    assert values(spec, engine=engine) == [{"a": 21, "b": 32, "c": [3, 4, 4]}]


def test_what_nothing_needs_is_neither_read_nor_run(engine):
    spec = """
        feeds: {absent: {file: absent.npy}, sourceless: , table: [1, 2]}
        ops:
          a: absent + sourceless
          failing: table[step + 5]
        outputs: {b: step}
    """
    assert values(spec, engine=engine) == [{"b": 1}]


def test_a_skipped_op_skips_its_users(engine):
    spec = """
        variables: {total: 0.0}
        ops:
          even: {value: step, when: step % 2 == 0}
          third: {value: 100, when: step % 3 == 0}
          add: AssignAddVariableOp(total, even)
          large: {value: 1, when: even > 2}
          either: Merge([even, third])
        outputs: [even, large, either, either.value_index, total]
    """
    assert values(spec, 4, engine=engine) == [
        {"total": 0},
        {"even": 2, "either": 2, "either.value_index": 0, "total": 2},
        {"either": 100, "either.value_index": 1, "total": 2},
        {"even": 4, "large": 1, "either": 4, "either.value_index": 0, "total": 6},
    ]


def test_a_skipped_constant_skips_its_users_too(engine):
    spec = """
        variables: {w: [5.0, 6.0]}
        ops:
          i: {value: 1, when: step == 2}
        outputs:
          item: w[i]
          rest: w[i:]
          listed: "[7, 8][i]"
          filled: Fill([i], 9)
          summed: Sum(w, i - 1)
    """
    assert values(spec, 2, engine=engine) == [
        {},
        {"item": 6, "rest": [6], "listed": 8, "filled": [9], "summed": 11},
    ]


def test_an_update_that_never_ran_earns_a_warning(engine, caplog):
    spec = load("variables: {w: 0.0}\nops:\n  late: {value: 'Assign(w, 1)', when: step > 2}")
    trainops.train(spec, n=3, engine=engine, out="out.jsonl")
    assert "never ran" not in caplog.text
    trainops.train(spec, n=2, engine=engine, out="out.jsonl")
    assert "s.yaml:3: 'late' (Assign) never ran" in caplog.text


def test_step_counts_across_restores_and_inference_changes_nothing(engine):
    spec = "variables: {w: 0.0}\nops:\n  up: AssignAdd(w, 1.0)\noutputs: {at: step, w: w, mode: training}"
    trainops.train(load(spec), n=2, save="a.h5", out="out.jsonl", engine=engine)
    assert values(spec, restore="a.h5", engine=engine) == [{"at": 3, "w": 3, "mode": True}]
    inferred = trainops.evaluate(load(spec), restore="a.h5", engine=engine).values
    assert (inferred["w"], inferred["mode"]) == (2, False)


def test_recorded_gradients_in_fours_drive_adam_on_a_foreign_checkpoint(engine):
    gradients = np.arange(-8, 8, dtype=np.float32).reshape(8, 2)
    w, m, v, t = np.array([1.0, -2.0]), np.array([0.5, 0.25]), np.array([0.04, 0.09]), 7
    np.save("gradients.npy", gradients)
    np.savez("start.npz", **{"d/kernel": np.float32(w), "s/m": np.float32(m), "s/v": np.float32(v), "n": t})
    spec = """
        variables: {w: {key: d/kernel}, m: {key: s/m}, v: {key: s/v}, t: {key: n}}
        feeds:
          g: {file: gradients.npy}
        batch: {feeds: [g], size: 1}
        ops:
          acc: {op: ConditionalAccumulator, dtype: float32}
          sync: AccumulatorSetGlobalStep(acc, t)
          push: AccumulatorApplyGradient(acc, t, g[0])
          mean:
            op: AccumulatorTakeGradient
            handle: acc
            num_required: 4
            when: AccumulatorNumAccumulated(acc) >= 4
          update: ResourceApplyAdam(w, m, v, 0.9 ** (t + 1), 0.999 ** (t + 1), 0.1, 0.9, 0.999, 1e-8, mean)
          tick: {value: "AssignAddVariableOp(t, 1)", when: AccumulatorNumAccumulated(acc) == 0}
        outputs: [w, t]
    """
    for step, record in enumerate(values(spec, 8, restore="start.npz", engine=engine), 1):
        if step % 4 == 0:
            g, t = gradients[step - 4 : step].mean(0), t + 1
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
            w = w - 0.1 * np.sqrt(1 - 0.999**t) / (1 - 0.9**t) * m / (np.sqrt(v) + 1e-8)
        assert record == {"w": pytest.approx(w, rel=1e-5), "t": t}


def test_softmax_regression_on_an_hdf5_file_of_bytes(engine):
    with h5py.File("digits.h5", "w") as file:
        file["images"], file["labels"] = np.uint8([[16, 0], [0, 16]] * 3), np.uint8([0, 1] * 3)
    spec = """
        variables:
          w: {shape: [2, 2]}
          b: {shape: [2]}
        feeds:
          lr: 1e-2
          x: {key: images}
          y: {key: labels}
        batch: {file: digits.h5, feeds: [x, y], size: 32, shuffle: true}
        ops:
          logits: (x / 16) @ w + b
          loss: Mean(SparseSoftmaxCrossEntropyWithLogits(logits, y))
          train: {op: Minimize, loss: loss, optimizer: Adam, lr: lr, var_list: [w]}
        outputs: [loss]
    """
    # Adam's first step moves each weight by lr, which parts the two logits by twice that.
    losses = [record["loss"] for record in values(spec, 2, engine=engine)]
    assert losses == pytest.approx([np.log(2), np.log1p(np.exp(-0.02))], rel=1e-6)
