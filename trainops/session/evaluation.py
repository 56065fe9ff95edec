"""`infer`: the outputs for all the data, from a spec or from a checkpoint alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from trainops.base.arguments import PathLike, Paths, as_path
from trainops.base.dtypes import Array
from trainops.base.files import probe_writable
from trainops.checkpoint import open_restored
from trainops.data.loaded import Data
from trainops.data.schema import NoRows
from trainops.data.tables import Tables
from trainops.errors import InputError, log
from trainops.records import write_inference
from trainops.records.formats import STDOUT, format_of, is_stream
from trainops.session.inference import Inference, needed_by, scoring_store
from trainops.session.overwrites import refuse_overwrites, require_only_records
from trainops.session.store import Store, listing
from trainops.session.stored import load_model
from trainops.spec.model import Spec

_MANY_BATCHES = 16


@dataclass
class Evaluation:
    """The outputs at the checkpoint's `step`. Those that are `row_wise` have a row for each of the data.

    `copied` has the texts of the columns that were to be copied.
    """

    step: int
    values: dict[str, Array]
    row_wise: set[str]
    copied: dict[str, Array] = field(default_factory=dict)

    def write(self, path: PathLike | None = None, format: str | None = None) -> None:
        """Write it in the format that the name tells; by default, to stdout."""
        path = as_path(path, "--out")
        if path and path != STDOUT:
            require_only_records(path, self.values)
        write_inference(
            path, self.values, step=self.step, row_wise=self.row_wise, copied=self.copied, format=format
        )


def evaluate(
    spec: Spec | PathLike,
    *,
    restore: Paths = None,
    data: Paths = None,
    fetch: Sequence[str] = (),
    feeds: Mapping[str, object] | None = None,
    settings: Mapping[str, object] | None = None,
    copy: str | Sequence[str] = (),
    refit: bool = False,
    ema: bool = False,
    out: PathLike | None = None,
    format: str | None = None,
    engine: str = "native",
    threads: int | None = None,
) -> Evaluation:
    """Do what `trainops infer` does: the outputs for all the data, written to `out` if that is given.

    `spec` is a spec, its file, or a checkpoint that stores one. The other arguments are the flags.
    """
    out = as_path(out, "--out")
    format_of(out, format, results=True)
    spec, restore = load_model(spec, restore, settings=settings, feeds=feeds, data=data, fetch=fetch)
    if not spec.outputs:
        raise InputError(f"{spec.label} has no 'outputs'; name what to compute with --fetch")
    refuse_overwrites(spec, {"--out": out}, restore)
    if out and out != STDOUT and not is_stream(out):
        probe_writable(out)
    copy = [copy] if isinstance(copy, str) else copy
    for name in (name for name in copy if name in spec.outputs):
        raise InputError(f"--copy {name}: an output has that name too; fetch it as ({name})")
    with open_restored(restore) as checkpoint:
        store = scoring_store(spec, checkpoint, ema=ema)
        tables = Tables.stored(checkpoint.notes, checkpoint.path) if checkpoint and not refit else Tables()
        try:
            loaded = Data(spec, needed_by(spec, spec.outputs), tables=tables, copy=copy)
        except NoRows as empty:
            from trainops.session.prediction.no_rows import results_of_no_rows

            values = results_of_no_rows(spec, store, tables, empty)
            result = Evaluation(store.step, values, set(values), {x: np.empty(0, object) for x in copy})
        else:
            inference = Inference(spec, spec.outputs, store, loaded)
            inference.bind(engine, threads, fixed_weights=inference.batches >= _MANY_BATCHES)
            result = _evaluated(spec, store, inference, loaded)
    if out is not None:
        result.write(out, format)
    return result


def _evaluated(spec: Spec, store: Store, inference: Inference, data: Data) -> Evaluation:
    if not store.checkpoint and any(state.trainable for state in inference.states):
        log.info("with no checkpoint to restore, the variables have their initial values")
    values = inference.run()
    if absent := [name for name in spec.outputs if name not in values]:
        log.warning("these have no value under infer, and are left out: %s", listing(absent))
    return Evaluation(store.step, values, inference.row_wise & values.keys(), data.copied)
