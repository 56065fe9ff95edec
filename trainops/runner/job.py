"""`run-n`: a number of steps with records and checkpoints, safe to stop at any moment."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

from trainops.checkpoint import (
    Checkpoint,
    CheckpointDirectory,
    Entry,
    open_checkpoint,
    probe_checkpoint,
    save_checkpoint,
)
from trainops.errors import InputError, TrainopsError, log
from trainops.records import Block, ReaderGone, Writer, open_records, open_tensorboard
from trainops.runner.session import NanPolicy, Session
from trainops.runner.signals import Signals, Stopped
from trainops.runner.targets import Cadence, refuse_overwrites, report_differences
from trainops.spec.model import Spec

PathLike: TypeAlias = str | os.PathLike[str]

_DEFAULT_SAVE_SECONDS = 600
_LAST_STEP = 1 << 62


class Progress(NamedTuple):
    """`done` of the `total` steps asked for, and the latest value of each scalar output.

    Records that go to a stream are announced by a report with `writing`, so that a bar can make way.
    """

    done: int
    total: int
    scalars: dict[str, float]
    writing: bool = False


@dataclass
class Outcome:
    """The job ran `steps` steps in `seconds`, and reached `step`. `signal` is the one that stopped it."""

    step: int = 0
    steps: int = 0
    seconds: float = 0
    signal: int | None = None
    profile: dict[str, float] = field(default_factory=dict)

    @property
    def exit_status(self) -> int:
        return 128 + self.signal if self.signal else 0


def train(
    spec: Spec,
    *,
    n: int | None = None,
    epochs: int | None = None,
    until: int | None = None,
    restore: PathLike | None = None,
    init_missing: bool = False,
    save: PathLike | None = None,
    checkpoint_dir: PathLike | None = None,
    save_every: int | str | None = None,
    keep: int | None = None,
    out: PathLike | None = None,
    every: int = 1,
    tensorboard: PathLike | None = None,
    nan: NanPolicy = "stop",
    engine: str = "native",
    threads: int | None = None,
    profile: bool = False,
    progress: Callable[[Progress], None] | None = None,
) -> Outcome:
    """Do what `trainops run-n` does; the arguments are its flags. Without `out`, records go to stdout."""
    _check_amounts(spec, n, epochs, until, every)
    if keep is not None and checkpoint_dir is None:
        raise InputError("--keep needs --checkpoint-dir")
    if save_every is not None and checkpoint_dir is None and save is None:
        raise InputError("--save-every needs --checkpoint-dir or --save")
    cadence = Cadence(seconds=_DEFAULT_SAVE_SECONDS if checkpoint_dir else None)
    cadence = cadence if save_every is None else Cadence.parse(save_every)
    restore, save, out = (None if path is None else Path(path) for path in (restore, save, out))
    refuse_overwrites(spec, {"--save": save, "--out": out}, restore)

    with Signals() as signals, ExitStack() as resources:
        try:
            with signals.abandonable():
                directory = (
                    resources.enter_context(CheckpointDirectory(Path(checkpoint_dir), keep))
                    if checkpoint_dir
                    else None
                )
                resumed = directory.newest() if directory else None
                checkpoint = resumed or (open_checkpoint(restore) if restore else None)
                if checkpoint:
                    resources.enter_context(checkpoint)
                    log.info(
                        "%s %s at step %d",
                        "resuming from" if resumed else "restoring",
                        checkpoint.path,
                        checkpoint.step,
                    )
                if resumed:
                    report_differences(spec, resumed)
                session = Session(
                    spec, checkpoint, init_missing=init_missing, nan=nan, needs_rows=epochs is not None
                )
                job = _Job(session, signals, directory, save, cadence, resumed)
                job.open_writers(resources, out, tensorboard)
                session.start(engine, threads)
                job.probe()
        except Stopped:
            log.warning("stopped before the first step; nothing has changed")
            return Outcome(signal=signals.stop)
        order, first = session.stepper.order, session.store.step
        count = epochs * order.per_epoch if epochs is not None and order else 1 if n is None else n
        if profile:
            session.stepper.program.start_timing()
        outcome = job.run(
            min(first + count, _LAST_STEP) if until is None else until, every, progress, until is not None
        )
        outcome.profile = session.profile() if profile else {}
        return outcome


def _check_amounts(spec: Spec, n: int | None, epochs: int | None, until: int | None, every: int) -> None:
    given = {
        flag: value
        for flag, value in (("-n", n), ("--epochs", epochs), ("--until", until))
        if value is not None
    }
    if len(given) > 1:
        raise InputError(f"give only one of {' and '.join(given)}")
    for flag, value in (*given.items(), ("--every", every)):
        if not (least := int(flag == "--every")) <= value <= _LAST_STEP:
            raise InputError(f"{flag} must be between {least} and 2**62, not {value}")
    if epochs is not None and spec.batch is None:
        raise InputError(f"--epochs needs a 'batch' in {spec.label}")


class _Job:
    def __init__(
        self,
        session: Session,
        signals: Signals,
        directory: CheckpointDirectory | None,
        save: Path | None,
        cadence: Cadence,
        resumed: Checkpoint | None,
    ) -> None:
        self._session, self._signals, self._cadence = session, signals, cadence
        self._directory, self._file = directory, save
        self._resumed_at = self._in_directory = resumed.step if resumed else None
        self._scalars: dict[str, float] = {}

    def open_writers(self, resources: ExitStack, out: Path | None, tensorboard: PathLike | None) -> None:
        fields, after = self._session.fields, self._resumed_at
        self._to_stream = out is None or out.is_fifo()
        self._writers: list[Writer] = [resources.enter_context(open_records(out, fields, resume_after=after))]
        if tensorboard is not None:
            self._writers.append(
                resources.enter_context(open_tensorboard(Path(tensorboard), fields, resume_after=after))
            )

    def probe(self) -> None:
        store = self._session.store
        entries = {key: Entry(array.shape, array.dtype) for key, array in store.saved().items()}
        for target in filter(
            None, [self._file, self._directory.path / "step.h5" if self._directory else None]
        ):
            probe_checkpoint(target, entries, store.checkpoint)

    def run(
        self, last: int, every: int, progress: Callable[[Progress], None] | None, is_total: bool
    ) -> Outcome:
        session, signals, store = self._session, self._signals, self._session.store
        first, started = store.step, time.perf_counter()
        if is_total and first >= last:
            log.info("nothing to do: step %d is already reached", last)
            if self._file and _step_of(self._file) != first:
                self._save(final=True)
            return Outcome(first)
        self._cadence.restart()
        failure: Exception | None = None
        while store.step < last and not (failure or signals.stop):
            block = session.advance(last, every=every, pause_at=self._cadence.next_step(store.step))
            report = Progress(store.step - first, last - first, self._latest(block) if progress else {})
            if progress and self._to_stream and len(block.steps):
                progress(report._replace(writing=True))
            failure = self._write(block)
            failure = session.error or failure
            if progress:
                progress(report)
            if (
                store.step < last
                and not (failure or signals.stop)
                and (signals.save or self._cadence.is_due(store.step))
            ):
                self._save(final=False)
        seconds = time.perf_counter() - started
        session.report_tallies()
        if failure is None or (isinstance(failure, ReaderGone) and session.is_whole):
            if signals.stop and store.step < last:
                log.warning("stopped by %s after step %d", signal.Signals(signals.stop).name, store.step)
            self._save(final=True)
        elif session.error and session.is_whole and store.step > first and self._directory:
            self._rescue()
        if failure and not (signals.stop and isinstance(failure, ReaderGone)):
            raise failure
        return Outcome(store.step, store.step - first, seconds, signals.stop if store.step < last else None)

    def _write(self, block: Block) -> ReaderGone | None:
        if not len(block.steps):
            return None
        records, *others = self._writers
        for writer in others:
            writer.write(block)
        try:
            if not self._to_stream:
                records.write(block)
                return None
            # A reader that has stalled must not keep a signal from saving the state.
            with suppress(Stopped), self._signals.abandonable(patient=True):
                records.write(block)
        except ReaderGone as gone:
            return gone
        return None

    def _latest(self, block: Block) -> dict[str, float]:
        for name, column in block.columns.items():
            if not (value := column.values[-1]).shape and value.dtype.kind != "c":
                self._scalars[name] = float(value)
        return self._scalars

    def _rescue(self) -> None:
        """Keep the steps before a failure, in the directory only: `--save` promises finished work."""
        self._file = None
        try:
            self._save(final=True)
        except TrainopsError as error:
            log.warning("%s", error)

    def _save(self, *, final: bool) -> None:
        """Records first, so no checkpoint is ahead of them; the directory last, as it marks the job done."""
        asked, self._signals.save = self._signals.save, False
        if not (self._file or self._directory):
            if asked:
                log.warning("nothing is saved without --save or --checkpoint-dir")
            return
        snapshot = self._session.snapshot()
        if snapshot["step"] != self._resumed_at:
            for writer in self._writers:
                writer.sync()
        saved = []
        try:
            if self._file and (final or asked or not self._directory):
                save_checkpoint(self._file, **snapshot)
                saved.append(self._file)
        finally:
            if self._directory and self._in_directory != snapshot["step"]:
                saved.append(self._directory.save(**snapshot))
                self._in_directory = snapshot["step"]
        if saved and (final or asked):
            log.info("saved step %d to %s", snapshot["step"], " and ".join(map(str, saved)))
        self._cadence.restart()


def _step_of(path: Path) -> int | None:
    with suppress(InputError), open_checkpoint(path) as checkpoint:
        return checkpoint.step
    return None
