"""What a launcher such as `mpiexec` or `srun` tells a process, without MPI being loaded."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

from trainops.errors import InputError, log

# Those of Open MPI, of MPICH and its relatives, and of srun. SLURM_NTASKS is set in a batch script too.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")

_own_places: set[Path] = set()


def task_count() -> int:
    """How many processes were launched together, this one included."""
    sizes = (os.environ.get(name, "") for name in _SIZE_VARIABLES)
    return next((int(size) for size in sizes if size.isdecimal()), 1)


def warn_of_siblings() -> None:
    if (count := task_count()) > 1:
        log.warning("this is one of %d tasks, and it runs alone; to share one job, add --distributed", count)


def take_places(places: Iterable[Path | None], *, shared: bool) -> None:
    """Refuse the outputs of a sibling so quick that it has finished, and no longer holds a claim on them."""
    new = {path.absolute() for path in places if path} - _own_places
    if not shared and task_count() > 1:
        now = logging.makeLogRecord({})
        started = now.created - now.relativeCreated / 1000
        for place in new:
            for file in place.glob("step-*.h5") if os.path.isdir(place) else [place]:
                if os.path.isfile(file) and os.path.getmtime(file) > started:
                    raise InputError(
                        f"{file} was written by another task after this one started. "
                        "Add --distributed, or give each task outputs of its own."
                    )
    _own_places.update(new)
