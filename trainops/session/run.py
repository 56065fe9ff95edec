"""`Run`: stepping, reading and saving from Python."""

from pathlib import Path
from typing import Any, Self

import numpy as np

from trainops.base.arguments import PathLike, check_count
from trainops.base.dtypes import Array
from trainops.base.signals import interrupt_deferred
from trainops.checkpoint import open_checkpoint, save_checkpoint
from trainops.errors import InputError, did_you_mean
from trainops.session.overwrites import refuse_overwrites
from trainops.session.session import NanPolicy, Session
from trainops.spec.model import Spec


class Run:
    """A spec and its state. The keyword arguments are the flags of `trainops run-n`.

    It keeps the restored checkpoint open, to carry its other contents into saves: close it, or use
    it in a `with` block.
    """

    def __init__(
        self,
        spec: Spec,
        *,
        restore: PathLike | None = None,
        init_missing: bool = False,
        nan: NanPolicy = "stop",
        engine: str = "native",
        threads: int | None = None,
    ) -> None:
        self._checkpoint = open_checkpoint(Path(restore)) if restore else None
        try:
            self._session = Session(spec, self._checkpoint, init_missing=init_missing, nan=nan)
            self._session.start(engine, threads)
        except BaseException:
            self.close()
            raise

    @property
    def steps_done(self) -> int:
        """The number of the last step, counted across restores."""
        return self._session.store.step

    def step(self, n: int = 1, *, every: int = 1) -> list[dict[str, Any]]:
        """Run `n` more steps. Returns the last one's record, after those of each `every`-th step.

        A KeyboardInterrupt is raised between two steps, so the run can still be saved or go on.
        """
        check_count("n", n, 0)
        check_count("every", every, 1)
        session, records = self._session, list[dict[str, Any]]()
        last = self.steps_done + n
        while self.steps_done < last or session.is_validating:
            with interrupt_deferred():
                block = session.advance(last, every=every)
            if session.error:
                raise session.error
            records += ({name: unwrapped(x) for name, x in record.items()} for record in block.records())
        return records

    def read(self, name: str) -> Array:
        """A copy of a variable, or of the state under a checkpoint key such as `train/w/m`."""
        session = self._session
        variables, saved = session.spec.variables, session.store.saved
        key = variables[name].key if name in variables else name
        if key not in saved():
            raise InputError(
                f"this run has no variable or key '{name}'{did_you_mean(name, [*variables, *saved()])}"
            )
        session.stepper.program.download(session.store.arrays)
        return saved()[key].copy()

    def save(self, path: PathLike) -> None:
        refuse_overwrites(self._session.spec, {"--save": Path(path)}, None)
        save_checkpoint(Path(path), **self._session.snapshot())

    def close(self) -> None:
        if self._checkpoint:
            self._checkpoint.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def unwrapped(value: Any) -> Any:
    """A scalar as a NumPy number, as TensorFlow's sessions return it."""
    return value[()] if isinstance(value, np.ndarray) and not value.shape else value
