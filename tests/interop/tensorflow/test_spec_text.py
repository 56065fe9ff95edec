"""The imported spec is an ordinary one, and reads well."""

import shlex

import numpy as np
import pytest
import yaml

import trainops
from trainops.checkpoint import open_checkpoint


def sections(graph):
    return yaml.safe_load(graph.spec.read_text())


def test_variables_keep_their_keys_and_placeholders_become_feeds(recording):
    graph = recording("batch_norm_switched_on_ref")
    graph.imported()
    spec = sections(graph)
    assert spec["variables"]["dense_1_kernel"] == {"key": "dense_1/kernel"}
    assert spec["variables"]["dense_kernel_Momentum"] == {"key": "dense/kernel/Momentum", "trainable": False}
    assert spec["feeds"]["x"] == {"dtype": "float32", "shape": [None, 6, 6, 2]}
    assert spec["feeds"]["training_2"] == {"dtype": "bool", "shape": [], "value": False}
    mask = spec["feeds"]["dropout_cond_dropout_random_uniform_RandomUniform"]
    assert mask == {"dtype": "float32", "shape": [None, 5]}


@pytest.mark.parametrize("style", ["ref", "resource", "v2"])
def test_cond_becomes_when_and_merge_without_noise(recording, style):
    graph = recording(f"conditions_{style}")
    graph.imported()
    ops, text = sections(graph)["ops"], graph.spec.read_text()
    assert ops["matmul"] == "x @ w"
    assert {"value": "Tanh(matmul + v)", "when": "not Equal"} in ops.values()
    assert "Merge([" in text
    assert not [op for op in ("Switch", "Identity", "NoOp", "ReadVariableOp", "Optional") if f"{op}(" in text]


def test_reads_come_before_the_updates_that_race_with_them(recording):
    graph = recording("conditions_ref")
    graph.imported()
    assert list(sections(graph)["ops"].values())[-1] == "AssignAdd(global_step, 1)"
    graph = recording("dense_optimizers_ref")
    graph.imported(targets=["GradientDescent"], fetch=["loss"])
    ops = sections(graph)["ops"]
    assert [name for name in ops if "Apply" in name] == [list(ops)[-1]]


def test_only_what_is_reached_is_imported_but_no_tensor_is_lost(recording):
    graph = recording("dense_optimizers_resource")
    imported = graph.imported(targets=["Adam"], fetch=[])
    assert set(imported.variables.values()) == {"w12", "w12/Adam", "w12/Adam_1", "beta1_power", "beta2_power"}
    with open_checkpoint(graph.save) as ours, open_checkpoint(graph.prefix) as theirs:
        assert ours.entries == theirs.entries
        assert all(np.array_equal(ours.read(key), theirs.read(key)) for key in theirs.entries)


def test_small_constants_are_written_out_and_large_ones_stored(recording):
    graph = recording("tensors_ref")
    graph.imported()
    text = graph.spec.read_text()
    assert "[0.1, 0.2, 0.3, 0.4, 0.5, 3.141592653589793]" in text
    assert "Fill([200, 3], Const(1.0, float64))" in text
    assert "[:, ::-2]" in text
    assert text.count("# constant") == text.count("# constant float64[6, 20]") == 1


def test_names_become_identifiers_that_mean_nothing_else(recording):
    imported = recording("exact_types_ref").imported()
    assert imported.variables == {"step_2": "step"}
    assert imported.outputs[-2:] == ["inf_2", "_0_half"]


def test_a_target_that_changes_nothing_is_an_output(recording):
    graph = recording("dense_optimizers_ref")
    imported = graph.imported(targets=["loss:0"], fetch=[])
    assert imported.outputs == ["loss"]
    loss = trainops.Run(graph.loaded(imported), restore=graph.save, engine="numpy").step()[0]["loss"]
    assert loss == pytest.approx(graph.arrays("fetch")["0"][0], rel=1e-6)


def test_the_batch_hint_works_when_it_is_uncommented(recording):
    graph = recording("schedules_ref")
    graph.imported()
    graph.spec.write_text(graph.spec.read_text().replace("# batch:", "batch:"))
    spec = trainops.load_spec(graph.spec, feeds=graph.arrays("batched"))
    assert (spec.batch.feeds, spec.batch.size) == (("x", "y"), 32)
    assert trainops.check(spec, restore=graph.save).rows == 24


def test_a_spec_without_its_checkpoint_does_not_start_from_zeros(recording):
    graph = recording("schedules_ref")
    with pytest.raises(trainops.InputError, match="--restore"):
        trainops.check(graph.loaded(graph.imported()))


def test_odd_file_names_stay_inside_the_header(recording, tmp_path):
    graph = recording("races_resource")
    spec = tmp_path / "it's\nseed: 5\n.yaml"
    imported = graph.imported(spec=spec)
    assert shlex.split(imported.command)[2] == str(spec)
    assert "seed" not in yaml.safe_load(spec.read_text())


def test_random_ops_draw_when_they_are_not_cut(recording):
    graph = recording("embeddings_ref")
    imported = graph.imported(cut=[], targets=["sampler"], fetch=[])
    settings = {"batch": {"feeds": ["y"], "size": 6}}
    spec = trainops.load_spec(graph.spec, feeds={"y": graph.arrays("batched")["y"]}, settings=settings)
    records = trainops.Run(spec, restore=graph.save, engine="numpy").step(4)
    assert list(imported.feeds) == ["y"]
    assert len({tuple(record["sampler"]) for record in records}) > 1
