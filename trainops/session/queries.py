"""`infer` and `check`: the commands that run no training step."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from trainops.base.arguments import PathLike, Paths, as_path, as_paths
from trainops.base.dtypes import Array
from trainops.base.files import probe_writable
from trainops.base.memory import require_memory
from trainops.checkpoint import open_restored
from trainops.compiler.graph.nodes import Tensor, show
from trainops.compiler.graph.rows import SparseRows
from trainops.compiler.graph.state import State
from trainops.errors import InputError, log
from trainops.ops.values import Outputs, Value
from trainops.optim.accumulation import Accumulator
from trainops.records import write_inference
from trainops.records.formats import format_of, is_stream
from trainops.session.inference import Inference
from trainops.session.overwrites import refuse_overwrites
from trainops.session.session import Session
from trainops.session.store import Store, listing, state_bytes
from trainops.spec.model import Spec
from trainops.tracing.frames import Layer


@dataclass
class Evaluation:
    """The outputs at the checkpoint's `step`. Those that are `row_wise` have a row for each of the data."""

    step: int
    values: dict[str, Array]
    row_wise: set[str]

    def write(self, path: PathLike | None = None) -> None:
        """Write it as JSON Lines, CSV or HDF5; by default, to stdout."""
        write_inference(
            None if path is None else Path(path), self.values, step=self.step, row_wise=self.row_wise
        )


def evaluate(
    spec: Spec,
    *,
    restore: Paths = None,
    out: PathLike | None = None,
    engine: str = "native",
    threads: int | None = None,
) -> Evaluation:
    """Do what `trainops infer` does: the outputs for all the data, written to `out` if that is given."""
    if not spec.outputs:
        raise InputError(f"{spec.label} has no 'outputs'; name what to compute with --fetch")
    restore, out = as_paths(restore, "--restore"), as_path(out, "--out")
    if out is not None:
        format_of(out)
        refuse_overwrites(spec, {"--out": out}, restore)
        if not is_stream(out):
            probe_writable(out)
    with open_restored(restore) as checkpoint:
        store = Store(checkpoint, spec.seed)
        inference = Inference(spec, spec.outputs, store)
        inference.bind(engine, threads)
    if not checkpoint and any(state.trainable for state in inference.states):
        log.info("with no checkpoint to restore, the variables have their initial values")
    values = inference.run()
    if absent := [name for name in spec.outputs if name not in values]:
        log.warning("these have no value under infer, and are left out: %s", listing(absent))
    result = Evaluation(store.step, values, inference.row_wise & values.keys())
    if out is not None:
        result.write(out)
    return result


class Planned(NamedTuple):
    """One name of a spec. `type` is like `float32[32, 10]`, with `?` for a length that varies."""

    section: str
    name: str
    op: str
    type: str
    note: str


class PlannedLayer(NamedTuple):
    """A call that owns variables, `depth` calls down. `parameters` includes those of the calls inside it."""

    depth: int
    key: str
    function: str
    type: str
    parameters: int
    variables: dict[str, str]


@dataclass
class Check:
    """A spec as it would run. `parameters` counts the values of its trainable variables."""

    entries: list[Planned]
    parameters: int
    state_bytes: int
    scratch_bytes: int
    rows: int | None
    steps_per_epoch: int | None
    layers: list[PlannedLayer] = field(default_factory=list)


def check(
    spec: Spec, *, restore: Paths = None, init_missing: bool = False, fresh_optimizer: bool = False
) -> Check:
    """Find every mistake that `train` would before step 1, without allocating or changing anything."""
    with open_restored(restore) as checkpoint:
        session = Session(spec, checkpoint, init_missing=init_missing, fresh_optimizer=fresh_optimizer)
        stepper = session.stepper
        session.store.check(stepper.states)
        if checkpoint:
            checkpoint.verify()
    step, order = stepper.steps[0], stepper.order
    scratch = stepper.scratch_bytes + (session.validator.inference.scratch_bytes if session.validator else 0)
    require_memory(state_bytes(stepper.states) + scratch, spec.label)
    entries = []
    for section, names in (("variable", spec.variables), ("feed", spec.feeds), ("op", spec.ops)):
        for name in names:
            value = step.values.get(name)
            notes = {
                "unused": name not in stepper.request.needed,
                "batched": name in stepper.request.data.batched,
                "changes state": name in spec.ops and spec.ops[name].stateful,
                "conditional": name in spec.ops and spec.ops[name].when is not None,
                "not trainable": isinstance(value, State) and not value.trainable,
            }
            op = value.op if isinstance(value, Outputs) else ""
            entries.append(
                Planned(section, name, op, _type_of(value), ", ".join(k for k, v in notes.items() if v))
            )
    entries += [Planned("output", f.name, "", f"{f.dtype.name}{show(f.shape)}", "") for f in session.fields]
    parameters = sum(step.graph.read(state).size for state in stepper.states if state.trainable)
    rows, per_epoch = (order.rows, order.per_epoch) if order else (None, None)
    layers = [_planned_layer(layer) for layer in step.layers]
    return Check(entries, parameters, state_bytes(stepper.states), scratch, rows, per_epoch, layers)


def _planned_layer(layer: Layer) -> PlannedLayer:
    parameters = sum(math.prod(state.shape) for state in layer.all_variables if state.trainable)
    variables = {state.key: _type_of(state) for state in layer.variables}
    return PlannedLayer(layer.depth, layer.key, layer.function, _type_of(layer.result), parameters, variables)


def _type_of(value: Value) -> str:
    while isinstance(value, Outputs):
        value = next(iter(value.values.values()), None)
    if isinstance(value, Tensor | State):
        return f"{value.dtype.name}{show(value.shape)}"
    if isinstance(value, SparseRows):
        return f"sparse {value.values.dtype.name}{show([value.height, None])}"
    if isinstance(value, list):
        return f"list of {len(value)}"
    return "accumulator" if isinstance(value, Accumulator) else ""
