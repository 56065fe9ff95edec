"""`import_tf`, from its arguments to its two files."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from trainops.base.arguments import as_path
from trainops.base.files import require_file
from trainops.checkpoint import open_checkpoint
from trainops.checkpoint.contents import Contents
from trainops.errors import InputError, log
from trainops.interop.tensorflow import replicas
from trainops.interop.tensorflow.cuts import cut_at
from trainops.interop.tensorflow.flow import Flow
from trainops.interop.tensorflow.metagraph import read_graph
from trainops.interop.tensorflow.model import Graph, Ref
from trainops.interop.tensorflow.names import find_node, find_tensors, likely_targets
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
    stem = re.sub(r"\.(meta|index|data-\d+-of-\d+)$", "", os.fspath(request.source))
    if os.path.isdir(stem) and not os.path.exists(f"{stem}.meta"):
        with open_checkpoint(stem) as newest:
            stem = str(newest.path.with_suffix(""))
    graph = read_graph(Path(f"{stem}.meta"))
    if not request.targets and not request.fetch:
        raise InputError(f"name the nodes that a step runs with --target.\n{likely_targets(graph)}".strip())
    request.destinations(_files_of(stem))
    sections = _sections(graph, request.targets, request.fetch, request.cut)

    require_file(index := Path(f"{stem}.index"))
    with open_checkpoint(index) as checkpoint:
        contents = contents_for(graph, sections.variables.values(), checkpoint)
        return write_import(replace(request, source=graph.path), _draft(graph, sections, contents), contents)


def _files_of(stem: str) -> list[tuple[str, Path]]:
    shards = map(Path, glob.glob(f"{glob.escape(stem)}.data-*"))
    files = [Path(f"{stem}.meta"), Path(f"{stem}.index"), *shards, Path(stem).parent / "checkpoint"]
    return [(f"TensorFlow's {file}", file) for file in files]


def _sections(graph: Graph, targets: Sequence[str], fetch: Sequence[str], cut: Sequence[str]) -> Sections:
    runs = {text: find_node(graph, text, "--target") for text in targets}
    fetches = [find_tensors(graph, text, "--fetch")[0] for text in fetch]
    cuts = {text: find_tensors(graph, text, "--cut") for text in cut}
    rewrite(graph)
    replicas.hand_out_tokens(graph)
    unwrap_optionals(graph, [*(node.name for node in runs.values()), *(ref.node for ref in fetches)])
    for text, node in runs.items():
        # A target that changes nothing can only be meant for its value.
        if node.dtypes and not changes_state(graph, node):
            fetches.append(find_tensors(graph, text, "--target")[0])
    stand_ins = cut_at(graph, [ref for refs in cuts.values() for ref in refs])
    outputs = {str(ref): stand_ins.get(ref, ref) for ref in fetches}
    roots = [stand_ins.get(Ref(node.name), Ref(node.name)).node for node in runs.values()]
    roots += [ref.node for ref in outputs.values()]
    replicas.wait_for_gradients(graph, roots)

    flow = Flow(graph, roots)
    needed = select(flow, list(outputs.values()))
    if not needed:
        raise InputError(f"{graph.path}: the targets change nothing and have no value")
    for text, refs in cuts.items():
        if needed.isdisjoint(graph[flow.source(stand_ins[ref])] for ref in refs):
            log.warning("--cut %s changes nothing: the targets and fetches do not use it", text)
    return translate(flow, in_order(flow, needed), outputs)


def _draft(graph: Graph, sections: Sections, contents: Contents) -> Draft:
    trainable = set(graph.collections.get("trainable_variables", ()))
    draft = Draft(ops=sections.ops, outputs=sections.outputs)
    for name, node in sections.variables.items():
        comment = f"{'constant ' * (node.op == 'Const')}{contents.entries[node.name]}"
        draft.variables[name] = Variable(node.name, node.name in trainable, comment)
    for name, node in sections.feeds.items():
        draft.feeds[name] = Feed(node.name, node.dtypes[0], node.attrs["shape"], node.attrs.get("value"))
    return draft
