"""A job's loop: steps, records and saves, until the last step, a signal or a failure."""

import signal
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from trainops.base.signals import Signals
from trainops.errors import RunError, TrainopsError, log
from trainops.job.schedule import Cadence
from trainops.job.targets import Targets
from trainops.records import Block, ReaderGone
from trainops.session.session import Session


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
    """The job ran `steps` steps in `seconds`, and reached `step`. `signal` is the one that stopped it.

    It `stopped_early` if the `patience` of `validate` ran out.
    """

    step: int = 0
    steps: int = 0
    seconds: float = 0
    signal: int | None = None
    profile: dict[str, float] = field(default_factory=dict)
    stopped_early: bool = False

    @property
    def exit_status(self) -> int:
        return 128 + self.signal if self.signal else 0


class JobLoop:
    def __init__(
        self,
        session: Session,
        targets: Targets,
        signals: Signals,
        cadence: Cadence,
        progress: Callable[[Progress], None] | None,
    ) -> None:
        self._session, self._targets, self._signals = session, targets, signals
        self._cadence, self._progress = cadence, progress
        self._first = session.store.step
        self._scalars: dict[str, float] = {}
        # Why the records can go no further, where that is no reason to lose the state.
        self._unrecorded: RunError | None = None
        self._streams = {writer.stream for writer in targets.writers if writer.stream is not None}
        signals.streams |= self._streams

    def run(self, last: int, every: int) -> Outcome:
        session, started = self._session, time.perf_counter()
        if self._targets.best:
            self._targets.best.start()
        stop = self._step_until(last, every)
        seconds, step = time.perf_counter() - started, session.store.step
        if session.validator and session.is_validating and not self._targets.directory:
            # Only a run that resumes from a directory would finish this record.
            self._record(session.validator.release(), last)
        # Saving comes before saying anything, as stderr may be slow too.
        try:
            self._save(announced=True)
        finally:
            session.report_tallies()
        if self._signals.stalled & self._streams:
            log.warning("the reader of the records has stalled, so it misses the last of them")
        if loss := self._targets.lost_records():
            raise loss
        if self._unrecorded and not self._signals.stop:
            raise self._unrecorded
        if stop:
            log.warning("stopped by %s after step %d", signal.Signals(stop).name, step)
        stopped_early = not stop and step < last
        if step > self._first:
            self._report_scores(stopped_early)
        return Outcome(step, step - self._first, seconds, stop or None, stopped_early=stopped_early)

    def _report_scores(self, stopped_early: bool) -> None:
        board, best = self._session.scoreboard, self._targets.best
        if board and stopped_early:
            log.info("stopped early at step %d: %s", self._session.store.step, board.why_stopped())
        if best and best.score:
            log.info("%s holds the best state: %s", best.path, best.describe())

    def _step_until(self, last: int, every: int) -> int:
        """Returns the signal that stopped it, or 0."""
        session, signals, store = self._session, self._signals, self._session.store
        self._cadence.restart()
        has_worked = False
        while True:
            if asked := signals.save:
                signals.save = False
            own_stop = signals.stop or (signal.SIGPIPE if self._unrecorded else 0)
            stop, anyone_asked, validating, has_waited = session.team.highest(
                own_stop, asked, session.is_validating, session.is_out_of_patience
            )
            if (store.step >= last or has_waited) and not validating:
                return 0
            if stop:
                return stop
            if anyone_asked:
                self._save_on_request()
            elif has_worked and not validating and self._cadence.is_due(store.step):
                self._save(announced=False)
            if validating and not session.is_validating:
                continue  # The lead validates alone.
            pause_at, has_worked = self._cadence.next_step(store.step), True
            block = session.advance(last, every=every, pause_at=pause_at, ends=True)
            try:
                # Before any other save, which would let a rerun skip the best step.
                if self._targets.best and not session.error:
                    self._targets.best.offer()
            finally:
                self._record(block, last)
            if session.error:
                self._rescue()
                session.report_tallies()
                raise session.error

    def _record(self, block: Block, last: int) -> None:
        if len(block.steps):
            self._report(block, last, writing=True)
            save_now = None if self._session.error else self._save_on_request
            for writer in self._targets.writers:
                with self._signals.while_writing(None if writer.stream is None else save_now):
                    try:
                        writer.write(block)
                    except ReaderGone as gone:
                        self._unrecorded = gone
            self._unrecorded = self._unrecorded or self._targets.lost_records()
        self._report(block, last, writing=False)

    def _report(self, block: Block, last: int, *, writing: bool) -> None:
        if not self._progress or (writing and not self._streams):
            return
        for name, column in block.columns.items():
            if not (value := np.asarray(column.values[-1])).shape and value.dtype.kind not in "cOU":
                self._scalars[name] = float(value)
        done = self._session.store.step - self._first
        self._progress(Progress(done, last - self._first, self._scalars, writing))

    def _save_on_request(self) -> None:
        if not (self._targets.file or self._targets.directory):
            log.warning("nothing is saved without --save or --checkpoint-dir")
        self._save(announced=True)

    def _save(self, *, announced: bool) -> None:
        """A routine save goes to the file only if there is no directory."""
        saved = self._targets.save(self._session, to_file=announced or not self._targets.directory)
        if saved and announced:
            log.info("saved step %d to %s", self._session.store.step, " and ".join(map(str, saved)))
        self._cadence.restart()

    def _rescue(self) -> None:
        """Keep the steps before a failure, in the directory only: `--save` promises finished work."""
        session, targets = self._session, self._targets
        if not session.is_whole or session.store.step == self._first:
            return
        if targets.file and not targets.directory:
            log.warning(
                "a failed run is not saved to %s; --checkpoint-dir would keep its steps", targets.file
            )
        try:
            for path in targets.save(session, to_file=False):
                log.info("saved step %d to %s", session.store.step, path)
        except TrainopsError as error:
            log.warning("%s", error)
