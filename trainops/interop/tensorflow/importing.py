"""`import_tf`, from its arguments to its two files."""

import glob
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trainops.base.arguments import refuse_overwrite
from trainops.base.files import atomic_write, probe_writable, require_file
from trainops.checkpoint import open_checkpoint, probe_checkpoint
from trainops.checkpoint.formats import write_contents
from trainops.errors import InputError, log
from trainops.interop.tensorflow import document, replicas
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
from trainops.spec import load_spec


@dataclass(frozen=True)
class Imported:
    """What the spec holds. `variables` and `feeds` map its names to TensorFlow's; `command` runs it."""

    variables: dict[str, str]
    feeds: dict[str, str]
    ops: list[str]
    outputs: list[str]
    command: str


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
    stem = re.sub(r"\.(meta|index|data-\d+-of-\d+)$", "", os.fspath(prefix))
    if os.path.isdir(stem) and not os.path.exists(f"{stem}.meta"):
        with open_checkpoint(stem) as newest:
            stem = str(newest.path.with_suffix(""))
    graph = read_graph(Path(f"{stem}.meta"))
    if not targets:
        raise InputError(f"name the nodes that a step runs with --target.\n{likely_targets(graph)}".strip())
    if spec is None or save is None:
        raise InputError("name the two files to write with --spec and --save")
    spec, save = Path(spec), Path(save)
    _refuse_overwrites(stem, spec, save)
    probe_writable(spec)
    sections = _sections(graph, targets, fetch, cut)

    require_file(index := Path(f"{stem}.index"))
    with open_checkpoint(index) as checkpoint:
        contents = contents_for(graph, sections.variables.values(), checkpoint)
        probe_checkpoint(save, contents.entries, checkpoint)
        flags = [("--target", targets), ("--fetch", fetch), ("--cut", cut)]
        options = shlex.join(word for flag, values in flags for value in values for word in (flag, value))
        command = document.run_command(sections, spec, save)
        header = [f"Imported from {graph.path} with {options}", "To run a step:", f"  {command}"]
        trainable = set(graph.collections.get("trainable_variables", ()))
        text = document.spec_text(sections, header, contents.entries, trainable)
        # The spec replaces its file only once the checkpoint has.
        with atomic_write(spec) as file:
            file.write(text.encode())
            file.flush()
            _check_loads(graph, file.name)
            write_contents(save, contents)
    return Imported(
        {name: node.name for name, node in sections.variables.items()},
        {name: node.name for name, node in sections.feeds.items()},
        list(sections.ops),
        list(sections.outputs),
        command,
    )


def _refuse_overwrites(stem: str, spec: Path, save: Path) -> None:
    shards = map(Path, glob.glob(f"{glob.escape(stem)}.data-*"))
    files = [Path(f"{stem}.meta"), Path(f"{stem}.index"), *shards, Path(stem).parent / "checkpoint"]
    taken = [(f"TensorFlow's {file}", file) for file in files]
    refuse_overwrite("--spec", spec, taken)
    refuse_overwrite("--save", save, [*taken, ("the file of --spec", spec)])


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


def _check_loads(graph: Graph, written: str) -> None:
    try:
        load_spec(written)
    except InputError as error:
        cause = str(error).replace(f"{written}:", "line ")
        raise InputError(f"{graph.path} does not give a valid spec: {cause}") from None
