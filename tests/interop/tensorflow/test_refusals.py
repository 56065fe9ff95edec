"""What cannot be imported is refused at once and clearly, and nothing is harmed."""

import random

import pytest
from tensorboard.compat.proto import meta_graph_pb2

import trainops
from trainops import InputError


def refusal(graph, **changes):
    before = {path: path.read_bytes() for path in graph.folder.iterdir() if path.is_file()}
    with pytest.raises(InputError) as caught:
        graph.imported(**changes)
    assert {path: path.read_bytes() for path in graph.folder.iterdir() if path.is_file()} == before
    return str(caught.value)


def edit(graph, name, change):
    path = graph.prefix.with_suffix(".meta")
    meta = meta_graph_pb2.MetaGraphDef.FromString(path.read_bytes())
    change(next(node for node in meta.graph_def.node if node.name == name))
    path.write_bytes(meta.SerializeToString())


def test_all_unsupported_ops_are_listed_with_a_node(recording):
    message = refusal(recording("unsupported_ref"), targets=["everything"], fetch=[])
    for line in (
        "Enter (a loop), in 'loop/Enter'",
        "PyFunc (a Python callback), in 'callback'",
        "ReadFile (a file op), in 'reader'",
        "StringToNumber (works on strings), in 'parsed'",
        "Placeholder (works on strings), in 'word'",
        "LookupTableFindV2 (a lookup table)",
        "MatrixDeterminant (not supported), in 'determinant'",
    ):
        assert line in message


def test_a_side_effect_behind_a_control_edge_is_refused_too(recording):
    message = refusal(recording("unsupported_ref"), targets=["after_writing"], fetch=[])
    assert "WriteFile (a file op), in 'writer'" in message


def test_an_input_pipeline_can_be_cut_off_as_the_refusal_says(recording):
    graph = recording("unsupported_ref")
    assert refusal(graph, targets=["piped"], fetch=[]).endswith("add --cut IteratorGetNext")
    graph.imported(targets=["piped"], fetch=[], cut=["IteratorGetNext"])
    spec = trainops.load_spec(graph.spec, feeds={"IteratorGetNext": [2, 4]})
    with trainops.Run(spec, restore=graph.save, engine="numpy") as run:
        run.step()
        assert run.read("w") == pytest.approx(graph.arrays("variable")["w"] - [1, 2])


def test_assertions_still_stop_a_run(recording):
    graph = recording("unsupported_ref")
    graph.imported(targets=["checked"], fetch=[])
    with trainops.Run(trainops.load_spec(graph.spec), restore=graph.save, engine="numpy") as run:
        run.step(2)
        with pytest.raises(trainops.RunError, match="assert_less"):
            run.step()


def test_an_assertion_that_cannot_be_imported_is_left_out_aloud(recording, caplog):
    recording("losses_ref").imported()
    assert "the assertion 'absolute_difference/assert_broadcastable/" in caplog.text


def test_a_setting_that_an_op_lacks_is_refused(recording):
    graph = recording("exact_types_ref")
    edit(graph, "Cast", lambda node: setattr(node.attr["Truncate"], "b", True))
    assert "Cast (Truncate = True is not supported), in 'Cast'" in refusal(graph)


@pytest.mark.parametrize(("attribute", "field"), [("dtype", "type"), ("value", "i")])
def test_a_node_that_contradicts_itself(recording, attribute, field):
    graph = recording("races_resource")
    edit(graph, "add/y", lambda node: setattr(node.attr[attribute], field, 3))
    assert "damaged" in refusal(graph)


def test_without_a_target_the_likely_ones_are_listed(recording):
    message = refusal(recording("batch_norm_ref"), targets=[], spec=None, save=None)
    assert (
        "Likely targets:\n  Momentum (AssignAdd)\nLikely fetches:\n  sparse_softmax_cross_entropy_loss"
        in message
    )
    assert "save/" not in message


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"targets": ["gradientdescent"]}, "has no node 'gradientdescent'; did you mean 'GradientDescent'?"),
        ({"fetch": ["loss:1"]}, "the last output of 'loss' is loss:0"),
        ({"fetch": ["init"]}, "'init' (NoOp) has no value"),
        ({"cut": ["w"]}, "ApplyGradientDescent ('w:0' is not a variable)"),
        ({"targets": ["save/restore_all"]}, "RestoreV2 (a file op)"),
        ({"save": None}, "--spec and --save"),
    ],
)
def test_bad_arguments(recording, changes, cause):
    assert cause in refusal(recording("conditions_ref"), **changes)


def test_a_cut_that_changes_nothing_earns_a_warning(recording, caplog):
    recording("dense_optimizers_ref").imported(targets=["Adam"], fetch=[], cut=["Tanh"])
    assert "--cut Tanh changes nothing" in caplog.text


@pytest.mark.parametrize("flag", ["spec", "save"])
@pytest.mark.parametrize("name", ["model.meta", "model.index", "model.data-00000-of-00001", "link", "both"])
def test_outputs_overwrite_neither_the_inputs_nor_each_other(recording, flag, name):
    graph = recording("races_resource")
    (graph.folder / "link").symlink_to("model.meta")
    changes = dict.fromkeys(["spec", "save"] if name == "both" else [flag], graph.folder / name)
    assert "would overwrite" in refusal(graph, **changes)


@pytest.mark.parametrize("flag", ["spec", "save"])
def test_one_output_that_cannot_be_written_leaves_the_other_as_it_was(recording, flag):
    graph = recording("races_resource")
    graph.spec.write_text("mine")
    graph.save.write_text("mine")
    assert "does not exist" in refusal(graph, **{flag: graph.folder / "absent" / "file"})


@pytest.mark.parametrize(
    ("name", "keep", "cause"),
    [
        ("model.meta", 0, "holds no nodes"),
        ("model.meta", 3000, "cut short"),
        ("model.index", 50, "not a TensorFlow checkpoint"),
        ("model.data-00000-of-00001", 4, "cut short"),
        ("model.meta", None, "no such file"),
        ("model.index", None, "no such file"),
    ],
)
def test_truncated_and_missing_files(recording, name, keep, cause):
    graph = recording("races_resource")
    path = graph.folder / name
    path.unlink() if keep is None else path.write_bytes(path.read_bytes()[:keep])
    message = refusal(graph)
    assert name in message and cause in message


def test_foreign_files(recording):
    graph = recording("races_resource")
    path = graph.prefix.with_suffix(".meta")
    frozen = meta_graph_pb2.MetaGraphDef.FromString(path.read_bytes()).graph_def.SerializeToString()
    for data in (frozen, b"guid: 12\nfileFormatVersion: 2\n", (graph.folder / "arrays.npz").read_bytes()):
        path.write_bytes(data)
        assert "not a graph that tf.train.Saver wrote" in refusal(graph)


def test_the_checkpoint_of_another_graph(recording):
    graph = recording("conditions_ref")
    meta = graph.prefix.with_suffix(".meta").read_bytes()
    recording("tensors_ref")
    graph.prefix.with_suffix(".meta").write_bytes(meta)
    message = refusal(graph, cut=[])
    assert "'w' is float64[4, 6], not float32[3, 3]" in message
    assert "'v' is missing" in message and "'visits' is missing" in message


@pytest.mark.parametrize("name", ["races_resource", "conditions_v2"])
def test_a_damaged_graph_is_imported_or_refused_but_never_crashes(recording, name):
    graph, chance = recording(name), random.Random(0)
    path = graph.prefix.with_suffix(".meta")
    sound, refused = path.read_bytes(), 0
    for _ in range(25):
        data = bytearray(sound)
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(7)
        path.write_bytes(data)
        try:
            graph.imported()
        except InputError:
            refused += 1
    assert refused
