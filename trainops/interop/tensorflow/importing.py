"""Importing a TensorFlow graph, from the arguments to the two files."""

import glob
import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from trainops.base.arguments import as_path
from trainops.checkpoint import open_checkpoint
from trainops.checkpoint.contents import Contents
from trainops.checkpoint.tf_bundle import open_prefix, prefix_of
from trainops.errors import InputError, log
from trainops.interop.tensorflow import replicas, saved_model
from trainops.interop.tensorflow.cuts import cut_at
from trainops.interop.tensorflow.flow import Flow
from trainops.interop.tensorflow.loops import restate_loops
from trainops.interop.tensorflow.metagraph import read_frozen, read_graph
from trainops.interop.tensorflow.model import VARIABLES, Graph, Ref, Signature
from trainops.interop.tensorflow.names import final_values, find_node, find_tensors, likely_targets
from trainops.interop.tensorflow.optionals import unwrap_optionals
from trainops.interop.tensorflow.ordering import in_order
from trainops.interop.tensorflow.rewrites import rewrite
from trainops.interop.tensorflow.selection import changes_state, select
from trainops.interop.tensorflow.translation import Sections, translate
from trainops.interop.tensorflow.variables import contents_for
from trainops.interop.writer.draft import Draft, Feed, Variable
from trainops.interop.writer.files import Imported, Request, write_import


def import_tf(
    prefix: str | os.PathLike[str],
    *,
    targets: Sequence[str] = (),
    fetch: Sequence[str] = (),
    cut: Sequence[str] = (),
    spec: str | os.PathLike[str] | None = None,
    save: str | os.PathLike[str] | None = None,
) -> Imported:
    """Do what `trainops import-tf` does: write a spec and a checkpoint for `PREFIX.meta` and its bundle.

    A step of the spec is `session.run(targets + fetch)`. Each tensor in `cut` becomes a feed.
    """
    files = as_path(spec, "--spec"), as_path(save, "--save")
    return import_graph(Request(Path(prefix), *files, targets, fetch, cut))


def import_graph(request: Request) -> Imported:
    graph, stem = _read(request)
    fetch = request.fetch or (() if request.targets else _default_fetches(graph, is_frozen=stem is None))
    if not request.targets and not (fetch and request.spec):
        wanted = (
            "the two files to write with --spec and --save"
            if fetch
            else "the nodes that a step runs with --target"
        )
        raise InputError(f"name {wanted}.\n{likely_targets(graph)}".strip())
    request.destinations([("the model", graph.path), *(_files_of(stem) if stem else ())])
    sections = _sections(graph, request.targets, fetch, request.cut)

    is_saved_model = graph.path.name in saved_model.FILES
    has_variables = any(node.op != "Const" for node in sections.variables.values())
    reads_bundle = stem is not None and (has_variables or not is_saved_model)
    with open_prefix(stem) if stem and reads_bundle else nullcontext() as checkpoint:
        contents = contents_for(graph, sections.variables.values(), checkpoint)
        if is_saved_model:  # The rest is the state of objects that no longer exist.
            contents = replace(contents, carry=None, moved={})
        return write_import(replace(request, source=graph.path), _draft(graph, sections, contents), contents)


def _read(request: Request) -> tuple[Graph, str | None]:
    """The graph, and the prefix of the bundle that holds its variables."""
    source = request.source
    for path in (source, *(source / name for name in saved_model.FILES)):
        if path.name in saved_model.FILES and os.path.isfile(path):
            return saved_model.read_saved_model(path, request.targets), str(
                path.parent / "variables/variables"
            )
    if source.suffix in (".pb", ".pbtxt") and not os.path.exists(f"{source}.meta"):
        return read_frozen(source), None
    stem = prefix_of(source)
    if os.path.isdir(stem) and not os.path.exists(f"{stem}.meta"):
        with open_checkpoint(stem) as newest:
            stem = prefix_of(newest.path)
    return read_graph(Path(f"{stem}.meta")), stem


def _default_fetches(graph: Graph, *, is_frozen: bool) -> list[str]:
    if is_frozen:
        return final_values(graph)
    return [name for name, each in graph.signatures.items() if each is saved_model.default_signature(graph)]


def _files_of(stem: str) -> list[tuple[str, Path]]:
    shards = map(Path, glob.glob(f"{glob.escape(stem)}.data-*"))
    files = [Path(f"{stem}.meta"), Path(f"{stem}.index"), *shards, Path(stem).parent / "checkpoint"]
    return [(f"TensorFlow's {file}", file) for file in files]


def _sections(graph: Graph, targets: Sequence[str], fetch: Sequence[str], cut: Sequence[str]) -> Sections:
    runs = {text: find_node(graph, text, "--target") for text in targets}
    served, signatures, fetch = saved_model.chosen_outputs(graph, fetch)
    fetches = [*served.values(), *(find_tensors(graph, text, "--fetch")[0] for text in fetch)]
    cuts = {text: find_tensors(graph, text, "--cut") for text in cut}
    rewrite(graph)
    replicas.hand_out_tokens(graph)
    unwrap_optionals(graph, ends := [*(node.name for node in runs.values()), *(ref.node for ref in fetches)])
    restate_loops(graph, ends)
    for text, node in runs.items():
        # A target that changes nothing can only be meant for its value.
        if node.dtypes and not changes_state(graph, node):
            fetches.append(find_tensors(graph, text, "--target")[0])
    # In TensorFlow 1, any tensor may be an input of a signature.
    inner = [ref for each in signatures for ref in each.inputs.values() if graph[ref].op != "Placeholder"]
    stand_ins = cut_at(graph, [*(ref for refs in cuts.values() for ref in refs), *inner])
    outputs = {str(ref): stand_ins.get(ref, ref) for ref in fetches[len(served) :]}
    served = {name: stand_ins.get(ref, ref) for name, ref in served.items()}
    roots = [stand_ins.get(Ref(node.name), Ref(node.name)).node for node in runs.values()]
    roots += [ref.node for ref in (*served.values(), *outputs.values())]
    replicas.wait_for_gradients(graph, roots)

    flow = Flow(graph, roots)
    _label_inputs(graph, signatures, stand_ins)
    outputs = _labelled_outputs(flow, served) | outputs
    needed = select(flow, list(outputs.values()))
    if not needed:
        raise InputError(f"{graph.path}: the targets change nothing and have no value")
    for text, refs in cuts.items():
        if needed.isdisjoint(graph[flow.source(stand_ins[ref])] for ref in refs):
            log.warning("--cut %s changes nothing: the targets and fetches do not use it", text)
    return translate(flow, in_order(flow, needed), outputs)


def _label_inputs(graph: Graph, signatures: Sequence[Signature], stand_ins: Mapping[Ref, Ref]) -> None:
    for signature in signatures:
        for name, ref in signature.inputs.items():
            feed = graph[stand_ins.get(ref, ref)]
            graph.labels[feed.name] = name
            if feed.attrs.get("shape") is None:
                feed.attrs["shape"] = signature.shapes.get(ref)


def _labelled_outputs(flow: Flow, served: Mapping[str, Ref]) -> dict[str, Ref]:
    """The op that computes an output takes its name, for a spec that includes this one to use."""
    outputs: dict[str, Ref] = {}
    for name, ref in served.items():
        node = flow.graph[source := flow.source(ref)]
        is_own = not source.port and node.op not in (*VARIABLES, "Placeholder") and node.name not in outputs
        outputs[key := node.name if is_own else f"output {name}"] = ref
        flow.graph.labels[key] = name
    return outputs


def _draft(graph: Graph, sections: Sections, contents: Contents) -> Draft:
    trainable = set(graph.collections.get("trainable_variables", ()))
    draft = Draft(
        settings={"semantics": "tensorflow"},
        define=sections.define,
        ops=sections.ops,
        outputs=sections.outputs,
    )
    for name, node in sections.variables.items():
        comment = f"{'constant ' * (node.op == 'Const')}{contents.entries[node.name]}"
        draft.variables[name] = Variable(node.name, node.name in trainable, comment)
    for name, node in sections.feeds.items():
        draft.feeds[name] = Feed(node.name, node.dtypes[0], node.attrs["shape"], node.attrs.get("value"))
    return draft
