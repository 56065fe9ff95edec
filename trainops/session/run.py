"""`Run`: stepping, reading and saving from Python."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np

from trainops.base.arguments import PathLike, Paths, check_count
from trainops.base.dtypes import Array
from trainops.base.signals import interrupt_deferred
from trainops.checkpoint import open_restored
from trainops.errors import InputError, did_you_mean
from trainops.session.destination import Destination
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
        restore: Paths = None,
        init_missing: bool = False,
        fresh_optimizer: bool = False,
        refit: bool = False,
        nan: NanPolicy = "stop",
        engine: str = "native",
        threads: int | None = None,
    ) -> None:
        with ExitStack() as resources:
            checkpoint = resources.enter_context(open_restored(restore or None))
            self._session = Session(
                spec,
                checkpoint,
                init_missing=init_missing,
                fresh_optimizer=fresh_optimizer,
                refit=refit,
                nan=nan,
            )
            self._session.start(engine, threads)
            self._resources = resources.pop_all()

    @property
    def steps_done(self) -> int:
        """The number of the last step, counted across restores."""
        return self._session.store.step

    @property
    def stopped_early(self) -> bool:
        """Whether the `patience` of `validate` has run out, after which `step` does nothing."""
        return self._session.is_out_of_patience

    def step(self, n: int = 1, *, every: int = 1) -> list[dict[str, Any]]:
        """Run `n` more steps. Returns the last one's record, after those of each `every`-th step.

        A KeyboardInterrupt is raised between two steps, so the run can still be saved or go on.
        """
        check_count("n", n, 0)
        check_count("every", every, 1)
        session, records = self._session, list[dict[str, Any]]()
        last = self.steps_done + n
        while (self.steps_done < last and not self.stopped_early) or session.is_validating:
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

    def save(self, path: PathLike, *, save_only: str | Sequence[str] = ()) -> None:
        refuse_overwrites(self._session.spec, {"--save": Path(path)}, ())
        Destination(Path(path), self._session, save_only, ()).write(self._session.snapshot())

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def unwrapped(value: Any) -> Any:
    """A scalar as a NumPy number, as TensorFlow's sessions return it."""
    return value[()] if isinstance(value, np.ndarray) and not value.shape else value
