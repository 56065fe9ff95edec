"""Where a job writes: claimed and probed before step 1, and written in the order that loses nothing."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from trainops.base.arguments import same_file
from trainops.base.claim import claim_file
from trainops.base.files import probe_writable
from trainops.checkpoint import Checkpoint, CheckpointDirectory, open_checkpoint
from trainops.errors import InputError, RunError
from trainops.job.best import BestFile
from trainops.records import Writer, open_records, open_tensorboard
from trainops.session.destination import Destination
from trainops.session.session import Session

# A step has two states to save: during its validation, and after it.
_Moment: TypeAlias = tuple[int, bool]


@dataclass
class Places:
    """The flags that say where to write. Without `out`, records go to stdout."""

    save: Path | None = None
    checkpoint_dir: Path | None = None
    keep: int | None = None
    out: Path | None = None
    tensorboard: Path | None = None
    save_only: str | Sequence[str] = ()
    save_best: Path | None = None
    format: str | None = None


class Targets:
    """One job's hold on its places, until `resources` closes. `resumed` is what its directory had."""

    def __init__(self, places: Places, resources: ExitStack) -> None:
        self._places, self._resources = places, resources
        self.file = places.save
        self.directory: CheckpointDirectory | None = None
        self.resumed: Checkpoint | None = None
        self.writers: list[Writer] = []
        self.best: BestFile | None = None
        self._start: _Moment | None = None
        self._in_directory: _Moment | None = None
        if places.checkpoint_dir:  # First, as the other files may be inside it.
            self.directory = resources.enter_context(CheckpointDirectory(places.checkpoint_dir, places.keep))
        for file in filter(None, (places.save, places.save_best)):
            probe_writable(file)
            resources.enter_context(claim_file(file))
        if self.directory and (newest := self.directory.newest()):
            self.resumed = resources.enter_context(newest)

    def open(self, session: Session, restore: Sequence[Path], every: int) -> None:
        """Refuse now a save that would fail later, and start the records."""
        store, places, enter = session.store, self._places, self._resources.enter_context
        if self.file:
            self._destination = Destination(self.file, session, places.save_only, restore)
        if places.save_best:
            self.best = BestFile(Destination(places.save_best, session, places.save_only, restore), session)
        if self.directory:  # It holds all the state, whatever `save_only` says, as a rerun needs all of it.
            Destination(self.directory.file_of(store.step + 1), session, (), restore)
        self._start = _moment(session)
        self._in_directory = self._start if self.resumed else None
        after = store.step - session.is_validating if self.resumed else None
        if places.tensorboard:
            self.writers.append(
                enter(open_tensorboard(places.tensorboard, session.fields, resume_after=after))
            )
        is_regular = any(not output.guard for output in session.stepper.steps[0].outputs.values())
        self.writers.append(
            enter(
                open_records(
                    places.out,
                    session.fields,
                    format=places.format,
                    resume_after=after,
                    every=every if is_regular else None,
                    began=None if restore else 0,
                )
            )
        )
        if self.directory and self.resumed:  # A kill may have come between the last save and its pruning.
            self.directory.prune(self.resumed.path)

    def lost_records(self) -> RunError | None:
        return next(filter(None, (writer.loss() for writer in self.writers)), None)

    def file_is_current(self, session: Session) -> bool:
        """Whether the file of `--save` holds the very state that the job started from."""
        start = session.store.checkpoint
        if not (
            self.file and start and (self.resumed or all(same_file(self.file, x.path) for x in start.layers))
        ):
            return False
        with suppress(InputError), open_checkpoint(self.file) as saved:
            same_moment = (saved.step, saved.notes) == (start.step, start.notes)
            return same_moment and saved.entries == self._destination.entries
        return False

    def save(self, session: Session, *, to_file: bool) -> list[Path]:
        """Records first, so no checkpoint is ahead of them; the directory last, as it marks the job done."""
        now = _moment(session)
        file = self.file if to_file else None
        directory = self.directory if now != self._in_directory else None
        if not (file or directory):
            return []
        snapshot, saved = session.snapshot(), []
        if directory or now != self._start:
            for writer in self.writers:
                writer.sync()
        try:
            if file:
                self._destination.write(snapshot)
                saved.append(file)
        finally:
            if directory:
                saved.append(directory.save(**snapshot))
                self._in_directory = now
        return saved


def _moment(session: Session) -> _Moment:
    return session.store.step, session.is_validating
