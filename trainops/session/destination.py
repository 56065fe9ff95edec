"""A file that a session is saved to, whole or in part."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trainops.base.arguments import same_file
from trainops.base.keys import RUN_STATE, matching
from trainops.checkpoint import open_checkpoint, probe_checkpoint, save_checkpoint
from trainops.checkpoint.directory import is_step_file
from trainops.errors import InputError, log
from trainops.session.session import Session
from trainops.session.store import listing


class Destination:
    """Refuses now a save that would fail later, or lose work.

    `only` holds the patterns of `--save-only`, and `restore` the files of `--restore`.
    """

    def __init__(
        self, path: Path, session: Session, only: str | Sequence[str], restore: Sequence[Path]
    ) -> None:
        store = session.store
        self.path, self.entries, self._is_part = path, store.entries(), bool(only)
        if not only:
            probe_checkpoint(
                path, {key: self.entries[key] for key in store.saved()}, store.checkpoint, sources=restore
            )
            return
        try:
            chosen = matching(self.entries, [only] if isinstance(only, str) else only)
        except InputError as error:
            raise InputError(f"--save-only: {error}") from None
        self.entries = {key: self.entries[key] for key in chosen}
        restored = [
            *restore,
            *(layer.path for layer in (store.checkpoint.layers if store.checkpoint else ())),
        ]
        self._refuse_losses(restored)
        probe_checkpoint(path, self.entries)
        if left_out := [key for key in _changing_variables(session) if key not in chosen]:
            log.warning("steps change these, and --save-only leaves them out: %s", listing(left_out))

    def _refuse_losses(self, restored: Sequence[Path]) -> None:
        if is_step_file(self.path):
            raise InputError(f"{self.path} has the name of a whole checkpoint in a checkpoint directory")
        if self.path.is_file() and any(same_file(self.path, file) for file in restored):
            with open_checkpoint(self.path) as old:
                lost = [*(key for key in old.entries if key not in self.entries), *old.extras()]
            if lost:
                raise InputError(
                    f"--save-only would replace {self.path}, which is restored, "
                    f"and lose its {listing(lost)}. Save to another file."
                )

    def write(self, snapshot: dict[str, Any]) -> None:
        save_checkpoint(self.path, **snapshot, only=self.entries if self._is_part else None)


def _changing_variables(session: Session) -> list[str]:
    versions = session.stepper.steps[0].graph.versions
    changing = [state for state in versions if len(versions[state]) > 1 and not state.transient]
    return [x.key for x in changing if not x.owner and not x.key.startswith(RUN_STATE)]
