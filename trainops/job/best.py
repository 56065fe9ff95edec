"""The file of `--save-best`."""

from contextlib import suppress

from trainops.checkpoint import open_checkpoint
from trainops.errors import InputError, log
from trainops.session.destination import Destination
from trainops.session.scoreboard import Score
from trainops.session.session import Session


class BestFile:
    """The file itself says what there is to beat, as after a kill it may be ahead of the resumed run."""

    def __init__(self, destination: Destination, session: Session) -> None:
        assert session.scoreboard
        self.path, self._destination = destination.path, destination
        self._session, self._board = session, session.scoreboard
        self.score = self._inherited()
        best = self._board.best
        self._lacks_best = best is not None and self._board.beats(best, self.score)
        if best and self._lacks_best and best.step != session.store.step:
            log.warning(
                "%s does not hold the best state so far (%s); it will hold the best from here on",
                self.path,
                self._board.describe(best),
            )
        elif self.score and not self._board.is_continued:
            log.info("%s is from the same job, and stays until this beats %s", self.path, self.describe())

    def _inherited(self) -> Score | None:
        """What an earlier run of this job left. Another job's file is replaced, as `--save` would."""
        with suppress(InputError), open_checkpoint(self.path) as saved:
            saved.verify()
            if self._board.is_continued or self._session.is_job_of(saved):
                return self._board.score_in(saved.notes)
        return None

    def describe(self) -> str:
        assert self.score
        return self._board.describe(self.score)

    def start(self) -> None:
        """A run may start from the very state that the file lacks."""
        if self._lacks_best and self._board.latest == self._board.best:
            self.offer()

    def offer(self) -> None:
        """Save the state, if its validation has just found it the best."""
        latest = self._board.latest
        if latest and latest.step == self._session.store.step and self._board.beats(latest, self.score):
            self._destination.write(self._session.snapshot())
            self.score = latest
