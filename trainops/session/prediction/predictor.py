"""`Predictor`: a trained model as a Python function."""

import threading
from collections.abc import Hashable, Mapping, Sequence, Set
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from trainops.base.arguments import PathLike, Paths
from trainops.checkpoint import open_restored
from trainops.data.loaded import Data
from trainops.data.tables import Tables
from trainops.errors import InputError, log
from trainops.session.inference import needed_by, scoring_store
from trainops.session.prediction.buffers import form_of
from trainops.session.prediction.inputs import Given, Inputs
from trainops.session.prediction.programs import AllAtOnce, Model, RowByRow
from trainops.session.row_types import RowType, of_data, row_types
from trainops.session.run import unwrapped
from trainops.session.stored import load_model
from trainops.spec.model import Spec

_MOST_PROGRAMS = 32


class Predictor:
    """Gives what `infer` would, for rows in memory. `model` is a checkpoint, or a spec with `restore`.

    The keywords are the flags of `infer`. Threads may share one: their calls take turns.
    """

    def __init__(
        self,
        model: Spec | PathLike,
        fetch: Sequence[str] = (),
        *,
        restore: Paths = None,
        feeds: Mapping[str, object] | None = None,
        settings: Mapping[str, object] | None = None,
        ema: bool = False,
        engine: str = "native",
        threads: int | None = None,
    ) -> None:
        spec, restore = load_model(model, restore, fetch=fetch, feeds=feeds, settings=settings)
        if not spec.outputs:
            raise InputError(f"{spec.label} has no 'outputs'; name what to compute with fetch")
        self._lock, self._programs = threading.Lock(), dict[Hashable, RowByRow | AllAtOnce | None]()
        with ExitStack() as resources:
            checkpoint = resources.enter_context(open_restored(restore))
            needed = needed_by(spec, spec.outputs)
            self._tables = tables = (
                Tables.stored(checkpoint.notes, checkpoint.path) if checkpoint else Tables()
            )
            types = _described(spec, needed, tables, row_types(spec, checkpoint))
            store = scoring_store(spec, checkpoint, ema=ema)
            if not checkpoint and spec.variables:
                log.info("with no checkpoint to restore, the variables have their initial values")
            self._inputs = Inputs(spec, needed, tables.schema, types, fixed=feeds or ())
            self._model = Model(replace(spec, validation=None), needed, store, engine, threads)
            self._fixed: dict[tuple[str, ...], Data] = {}
            # The weights are read once the first program tells which they are.
            self._until_loaded = resources.pop_all()
        if example := self._inputs.example():
            self._program(example)

    def __call__(self, rows: Any) -> dict[str, Any]:
        """Each output, for a row, a DataFrame, an Arrow table, a list of rows, or a dict of columns or feeds.

        One row gives results without a row axis.
        """
        given = self._inputs.read(rows)
        with self._lock:
            program = self._program(given)
            values = program.run(given)
        if given.is_one_row:
            values |= {name: values[name][0, ...] for name in program.row_wise if name in values}
        return {name: unwrapped(value) for name, value in values.items()}

    def _program(self, given: Given) -> RowByRow | AllAtOnce:
        """One for any number of rows, unless the outputs mix them."""
        programs, form = self._programs, form_of(given)
        if form not in programs:
            self._keep(form, RowByRow.compiled(self._model, self._data(given), given))
        if not (program := programs[form] or programs.get(form := form_of(given, all_at_once=True))):
            self._keep(form, program := AllAtOnce(self._model, self._data(given), given))
        return program

    def _keep(self, key: Hashable, program: RowByRow | AllAtOnce | None) -> None:
        if len(self._programs) >= _MOST_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        self._programs[key] = program
        if program:
            self._until_loaded.close()

    def _data(self, given: Given) -> Data:
        """The feeds that the call does not give."""
        if (names := (*given.rows, *given.others)) not in self._fixed:
            self._fixed[names] = self._model.data_without(names, self._tables)
        return self._fixed[names]


def _described(spec: Spec, needed: Set[str], tables: Tables, types: dict[str, RowType]) -> dict[str, RowType]:
    """What the checkpoint does not say of a feed is taken from its training data, if that is still there."""
    used = {name.partition(".")[0] for name in needed} - tables.schema.keys()
    feeds = [x for name, x in spec.feeds.items() if name in used and x.source]
    unknown = [x for x in feeds if x.name not in types or (x.source and x.source.is_table)]
    if not (names := [x.name for x in unknown if all(file.is_file() for file in x.files)]):
        return types
    return of_data(Data(spec, names, tables=tables, part="training")) | types
