"""How the watched output has fared: its best value, and how long the run has waited for a better one."""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from trainops.errors import log
from trainops.spec.model import Spec, Watch

NOTE = "watch"

# Changing these leaves the training as it was. Whether the data is other is told by its contents.
_BESIDE_TRAINING = ("validate", "outputs", "--data")


class Score(NamedTuple):
    step: int
    value: float


class Scoreboard:
    """Scores compare only if they have one `subject`: the same output, in one direction, on the same rows.

    `best` and `waited` follow the regular validations alone. Counting that of a run's last step would make
    the step at which patience ends depend on how the job was split into runs.
    """

    def __init__(self, watch: Watch, rows_digest: str) -> None:
        self.watch, self.name = watch, f"val_{watch.output}"
        self._subject = [watch.output, watch.maximize, rows_digest]
        self.best: Score | None = None
        self.latest: Score | None = None
        self.waited = 0
        self.is_awaited = False
        self.is_continued = False

    def beats(self, score: Score, other: Score | None) -> bool:
        if other is None:
            return not math.isnan(score.value)
        return score.value > other.value if self.watch.maximize else score.value < other.value

    def enter(self, score: Score, *, regular: bool) -> None:
        self.latest, self.is_awaited = score, False
        if regular and self.beats(score, self.best):
            self.best, self.waited = score, 0
        elif regular:
            self.waited += 1

    @property
    def is_out_of_patience(self) -> bool:
        return self.watch.patience is not None and self.waited >= self.watch.patience

    def describe(self, score: Score) -> str:
        return f"{self.name} {score.value:.6g} at step {score.step}"

    def why_stopped(self) -> str:
        since = f" since {self.describe(self.best)}" if self.best else ""
        return f"no improvement in {self.waited} validation{'s' * (self.waited > 1)}{since}"

    def note(self, step: int) -> str:
        own = self.latest if self.latest and self.latest.step == step else None
        facts = {"best": self.best, "waited": self.waited, "own": own, "awaited": self.is_awaited}
        return json.dumps({"subject": self._subject, **facts})

    def score_in(self, notes: Mapping[str, str]) -> Score | None:
        """The score of a checkpoint's own state, if it has one that compares with these."""
        own = self._read(notes).get("own")
        return Score(*own) if own else None

    def resume(self, notes: Mapping[str, str], spec: Spec, *, same_data: bool) -> None:
        if not (saved := self._read(notes)):
            if NOTE in notes:
                log.info("the checkpoint was validated on other rows or another output, so no best is known")
            return
        self.best, self.latest = Score(*saved["best"]) if saved["best"] else None, self.score_in(notes)
        self.is_continued, self.is_awaited = True, saved["awaited"]
        # Training in another way, such as at a lower rate, earns its patience anew.
        is_same = _training(json.loads(notes.get("spec", "{}"))) == _training(spec.settings)
        self.waited = saved["waited"] if is_same and same_data else 0

    def _read(self, notes: Mapping[str, str]) -> dict[str, Any]:
        saved: dict[str, Any] = json.loads(notes.get(NOTE, "{}"))
        return saved if saved.get("subject") == self._subject else {}


def _training(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in _BESIDE_TRAINING}
