"""`check`: a spec as it would run."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from trainops.base.arguments import Paths
from trainops.base.memory import require_memory
from trainops.checkpoint import open_restored
from trainops.compiler.graph.nodes import Tensor, show
from trainops.compiler.graph.rows import SparseRows
from trainops.compiler.graph.state import State
from trainops.ops.values import Outputs, Value
from trainops.optim.accumulation import Accumulator
from trainops.session.portability import cpu_dependent
from trainops.session.session import Session
from trainops.session.store import state_bytes
from trainops.spec.model import Spec
from trainops.tracing.frames import Layer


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
    """A spec as it would run. `parameters` counts the values of its trainable variables.

    `cpu_dependent` names the ops whose last bits may differ on another CPU.
    """

    entries: list[Planned]
    parameters: int
    state_bytes: int
    scratch_bytes: int
    rows: int | None
    steps_per_epoch: int | None
    layers: list[PlannedLayer] = field(default_factory=list)
    cpu_dependent: list[str] = field(default_factory=list)


def check(
    spec: Spec,
    *,
    restore: Paths = None,
    init_missing: bool = False,
    fresh_optimizer: bool = False,
    refit: bool = False,
) -> Check:
    """Find every mistake that `train` would before step 1, without allocating or changing anything."""
    with open_restored(restore) as checkpoint:
        session = Session(
            spec, checkpoint, init_missing=init_missing, fresh_optimizer=fresh_optimizer, refit=refit
        )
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
    varying = cpu_dependent(
        [*step.graph.nodes, *(session.validator.inference.nodes if session.validator else [])]
    )
    return Check(entries, parameters, state_bytes(stepper.states), scratch, rows, per_epoch, layers, varying)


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
