"""Instructions that change places, or run a part at a time, give what they give whole and in order."""

import numpy as np
import pytest

import trainops
from tests.compiler.engine.random_specs import RandomSpec
from tests.compiler.engine.support import assert_same_bits, plan_of
from tests.compiler.engine.test_random_specs import SEEDS, assert_runs_as_numpy_does
from trainops.compiler import plan
from trainops.compiler.engine.native import program
from trainops.compiler.engine.native.binding import is_compiled
from trainops.compiler.plan import cuts, ordering, pipelines
from trainops.compiler.plan.instructions import Pipeline

MODELS = {
    "attention": ([4, 96, 32], ["x + nn.Attention(x, 2, causal=true, dropout=0.1)", "nn.LayerNorm(h0)"]),
    "convolutions": (
        [8, 24, 24, 16],
        ["nn.Conv(x, 16, 3, padding='same')", "Relu(nn.BatchNorm(h0))", "nn.Conv(h1, 8, 3, 2)"],
    ),
    "a loop": ([256, 3, 8], ["Softmax(nn.GRU(x, 160))"]),
}


def spec_of(shape, layers):
    ops = {f"h{i}": layer for i, layer in enumerate(layers)}
    ops["loss"] = f"Mean(Sin(h{len(layers) - 1} + 1))"
    ops["train"] = {"op": "Minimize", "loss": "loss", "optimizer": "Adam"}
    variables = {"x": {"shape": shape, "init": {"normal": 1}}}
    return trainops.load_spec({"variables": variables, "ops": ops, "outputs": ["loss", "x"]})


def in_pipelines(whole):
    return pipelines.with_pipelines(whole, 2, is_compiled)


@pytest.mark.parametrize("name", MODELS)
def test_training_has_the_bits_of_the_plain_plan(name, monkeypatch):
    spec, made = spec_of(*MODELS[name]), []
    monkeypatch.setattr(pipelines, "Pipeline", lambda *parts: made.append(parts) or Pipeline(*parts))
    records = [trainops.Run(spec, threads=threads).step(3)[-1] for threads in (1, 2)]
    assert made
    monkeypatch.setattr(program, "with_pipelines", lambda whole, *_: whole)
    monkeypatch.setattr(plan, "order_by_memory", list)
    for key, expected in trainops.Run(spec).step(3)[-1].items():
        for record in records:
            assert_same_bits(record[key], expected, key)


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_a_random_spec_in_pipelines_however_small(seed, monkeypatch):
    for module in (ordering, pipelines):
        monkeypatch.setattr(module, "LARGE_BYTES", 0)
    monkeypatch.setattr(ordering, "_TRIFLE_BYTES", seed % 2 * 64)
    monkeypatch.setattr(pipelines, "_LEAST_BYTES", 0)
    monkeypatch.setattr(cuts, "_LEAST_ROWS", 1)
    assert_runs_as_numpy_does(RandomSpec(seed + 10_000, length=24), threads=1 + seed // 3 % 2)


@pytest.mark.parametrize("times", [512, 2048])
def test_attention_does_not_hold_its_scores_outside_training(times):
    variables = {name: {"shape": [2, 4, times, 32]} for name in "qkv"}
    whole = plan_of({"variables": variables, "outputs": {"y": "Attention(q, k, v)"}})
    scores = 2 * 4 * times * times * 4
    assert whole.arena_bytes > scores > 8 * in_pipelines(whole).arena_bytes


def pipelines_of_softmaxes(shape, count):
    ops = {f"h{i + 1}": f"Softmax(h{i}) * 3" for i in range(count)}
    whole = plan_of({"variables": {"h0": {"shape": shape}}, "ops": ops, "outputs": [f"h{count}"]})
    return [each.work for each in in_pipelines(whole).instructions if isinstance(each.work, Pipeline)]


def test_a_prime_number_of_short_rows_is_not_taken_a_row_at_a_time():
    assert pipelines_of_softmaxes([4096, 10], 1)
    assert not pipelines_of_softmaxes([4093, 10], 1)


def test_a_long_chain_becomes_several_pipelines_so_that_planning_stays_linear():
    assert len(pipelines_of_softmaxes([1024, 64], 30)) > 3


def test_the_gradients_of_all_layers_are_not_held_at_once():
    layers, size = 8, 2048 * 64 * 4
    ops = {f"h{i + 1}": f"Tanh(nn.Dense(h{i}, 64))" for i in range(layers)}
    ops["train"] = {"op": "Minimize", "loss": f"Sum(h{layers})", "optimizer": "Adam"}
    variables = {"h0": {"shape": [2048, 64], "trainable": False}}
    assert plan_of({"variables": variables, "ops": ops}).arena_bytes < (layers + 1.5) * size


def test_a_profile_charges_each_stage_to_its_entry(tmp_path):
    variables = {"x": {"init": np.ones((512, 256), np.float32)}}
    ops = {"top": "Max(x, 1, true)", "rest": "Sum(Exp(x - top), 1)"}
    spec = {"variables": variables, "ops": ops, "outputs": {"y": "Sum(Softmax(x) * x, 1) + rest"}}
    assert any(isinstance(each.work, Pipeline) for each in in_pipelines(plan_of(spec)).instructions)
    seconds = trainops.train(trainops.load_spec(spec), n=2, profile=True, out=tmp_path / "out.jsonl").profile
    assert seconds["top"] > 0 and seconds["rest"] > 0
