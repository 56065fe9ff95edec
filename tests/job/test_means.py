"""Outputs written `{mean: EXPRESSION}`."""

import signal
from pathlib import Path

import pytest

from tests.engines import ENGINES
from tests.job.support import Job, records, run_n, same_bytes, signal_at_call, trainops, write_spec

SPEC = """
variables: {t: 0}
ops:
  add: AssignAdd(t, 1)
  fifth: {value: t, when: step % 5 == 0}
outputs:
  mean: t
  t: {mean: t}
  pair: {mean: "Cast([t, t * t], float32)"}
  even: {mean: t % 2 == 0}
  rare: {mean: fifth}
  early: {mean: t, when: step < 3}
"""


@pytest.mark.parametrize("engine", ENGINES)
def test_the_mean_since_the_last_record(engine):
    assert records(run_n(f"{write_spec('s.yaml', SPEC)} -n 10 --every 4 --engine {engine}").stdout) == [
        {"step": 4, "mean": 4, "t": 2.5, "pair": [2.5, 7.5], "even": 0.5, "early": 1.5},
        {"step": 8, "mean": 8, "t": 6.5, "pair": [6.5, 43.5], "even": 0.5, "rare": 5},
        {"step": 10, "mean": 10, "t": 9.5, "pair": [9.5, 90.5], "even": 0.5, "rare": 10},
    ]


def test_a_validation_makes_a_record_and_infer_takes_the_expression():
    each = [record["loss"] for record in records(run_n("model.yaml -n 12").stdout)]
    write_spec("s.yaml", Path("model.yaml").read_text().replace("[loss, predicted]", "[{mean: loss}]"))
    means = records(run_n("s.yaml -n 12 --every 6 --save a.h5").stdout)
    expected = [sum(each[start:stop]) / (stop - start) for start, stop in ((0, 6), (6, 10), (10, 12))]
    assert [record["loss"] for record in means] == pytest.approx(expected, rel=2e-7)
    assert trainops("infer s.yaml --restore a.h5").stdout == trainops("infer a.h5").stdout
    assert trainops("infer a.h5").stdout == trainops("infer model.yaml --restore a.h5 --fetch loss").stdout


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_stop_between_two_records_changes_nothing(number):
    line = f"{write_spec('s.yaml', SPEC)} --until 20 --every 9 --save-every 2 --keep 1"
    run_n(f"{line} --checkpoint-dir calm --out calm.csv")
    line += " --checkpoint-dir run --out run.csv"
    assert Job(line, signal_at_call, number, 3, "os.replace").wait() in (-number, 128 + number)
    assert "resuming" in run_n(line).stderr
    assert same_bytes("run.csv", "calm.csv") and same_bytes("run/step-000000020.h5", "calm/step-000000020.h5")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("outputs={p: {mean: predicted}}", "can change its shape"),
        ("outputs={p: {mean: loss, value: loss}}", "has no key 'value'"),
        ("outputs={p: {mean: null}}", "must be an expression"),
        ("ops.predicted={mean: loss}", "needs an 'op' or a 'value'"),
    ],
)
def test_mistakes(setting, message):
    assert message in trainops(["check", "model.yaml", "--set", setting], 2).stderr
