"""`run-n`: a number of steps with records and checkpoints, safe to stop at any moment."""

import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import astuple
from pathlib import Path

from trainops.base.arguments import PathLike, Paths, as_path, as_paths, check_count
from trainops.base.signals import Signals, Stopped
from trainops.checkpoint import Checkpoint, open_restored
from trainops.checkpoint.base import checksum_of
from trainops.errors import InputError, log
from trainops.job.differences import report_differences
from trainops.job.loop import JobLoop, Outcome, Progress
from trainops.job.schedule import Cadence, Goal
from trainops.job.targets import Places, Targets
from trainops.records.formats import STDOUT
from trainops.session.distributed import launch
from trainops.session.overwrites import refuse_overwrites
from trainops.session.session import NanPolicy, Session
from trainops.session.team import Team
from trainops.spec.model import Spec

_DEFAULT_SAVE_SECONDS = 600


def train(
    spec: Spec | Callable[[], Spec],
    *,
    n: int | None = None,
    epochs: int | None = None,
    until: int | None = None,
    until_epoch: int | None = None,
    restore: Paths = None,
    init_missing: bool = False,
    fresh_optimizer: bool = False,
    refit: bool = False,
    save: PathLike | None = None,
    save_best: PathLike | None = None,
    save_only: str | Sequence[str] = (),
    checkpoint_dir: PathLike | None = None,
    save_every: int | str | None = None,
    keep: int | None = None,
    out: PathLike | None = None,
    format: str | None = None,
    every: int = 1,
    tensorboard: PathLike | None = None,
    nan: NanPolicy = "stop",
    engine: str = "native",
    threads: int | None = None,
    distributed: bool = False,
    profile: bool = False,
    progress: Callable[[Progress], None] | None = None,
) -> Outcome:
    """Do what `trainops run-n` does; the arguments are its flags. Without `out`, records go to stdout.

    If `spec` is a function that loads one, signals and the failures of other ranks cover the loading too.
    """
    team = _join() if distributed else Team()
    try:
        with Signals() as signals, team, ExitStack() as resources:
            goal, start = Goal(n, epochs, until, until_epoch), as_paths(restore, "--restore")
            check_count("--every", every, 1)
            places = Places(
                as_path(save, "--save"),
                as_path(checkpoint_dir, "--checkpoint-dir"),
                keep,
                as_path(out, "--out"),
                as_path(tensorboard, "--tensorboard"),
                save_only,
                as_path(save_best, "--save-best"),
                format,
            )
            cadence = _cadence(places, save_every)
            if distributed and engine == "cuda":
                raise InputError("--distributed runs on the native and numpy engines, not on cuda")
            threads = team.threads(threads)
            with signals.abandonable():
                spec = spec() if callable(spec) else spec
                goal.check(spec)
                if save_best and not (spec.validation and spec.validation.watch):
                    raise InputError(f"--save-best needs 'minimize' or 'maximize' in {spec.label}")
                targets = _claim(spec, places if team.leads else Places(), start, resources, distributed)
                checkpoint = _starting_point(spec, targets, start, resources) if team.leads else None
            # The lead's choice holds for all, since a directory's newest checkpoint can change.
            files = [str(layer.path) for layer in checkpoint.layers] if checkpoint else []
            chosen, fresh = team.exchange([files, fresh_optimizer and not targets.resumed])[0]
            with signals.abandonable():
                if chosen and not checkpoint:
                    checkpoint = resources.enter_context(open_restored(chosen))
                session = Session(
                    spec,
                    checkpoint,
                    init_missing=init_missing,
                    fresh_optimizer=fresh,
                    refit=refit,
                    nan=nan,
                    needs_rows=bool(epochs or until_epoch),
                    team=team,
                )
                session.start(engine, threads)
                if targets.resumed:
                    session.resume_validation(targets.resumed)
                if team.leads:
                    targets.open(session, start, every)
            _fall_in(session, [astuple(goal), session.store.step, every, cadence.steps, nan, engine])
            last = goal.last_step(session.store.step, session.stepper.order)
            if why := _why_done(session, last if goal.is_total else None):
                log.info("nothing to do: %s", why)
                if targets.file_is_current(session):
                    targets.file = None
            if profile:
                session.stepper.program.start_timing()
            loop = JobLoop(session, targets, signals, cadence, progress if team.leads else None)
            outcome = loop.run(last, every)
            outcome.profile = session.profile() if profile and team.leads else {}
            return outcome
    except Stopped as stopped:
        if team.leads:
            log.warning("stopped before the first step; nothing has changed")
        return Outcome(signal=stopped.number)


def _why_done(session: Session, total: int | None) -> str | None:
    step, board = session.store.step, session.scoreboard
    if session.is_validating:
        return None
    if total is not None and step >= total:
        return f"step {total} is already reached"
    if board and board.is_out_of_patience:
        return f"it stopped early at step {step}, with {board.why_stopped()}"
    return None


def _join() -> Team:
    from trainops.session.distributed.ranks import Ranks

    return Ranks()


def _cadence(places: Places, save_every: int | str | None) -> Cadence:
    if places.keep is not None and not places.checkpoint_dir:
        raise InputError("--keep needs --checkpoint-dir")
    if places.save_only and not (places.save or places.save_best):
        raise InputError("--save-only needs --save: a checkpoint directory always holds all the state")
    if save_every is None:
        return Cadence(seconds=_DEFAULT_SAVE_SECONDS if places.checkpoint_dir else None)
    if not (places.checkpoint_dir or places.save):
        raise InputError("--save-every needs --checkpoint-dir or --save")
    return Cadence.parse(save_every)


def _claim(spec: Spec, places: Places, restore: list[Path], resources: ExitStack, shared: bool) -> Targets:
    refuse_overwrites(
        spec, {"--save": places.save, "--save-best": places.save_best, "--out": places.out}, restore
    )
    if not shared:
        launch.warn_of_siblings()
    targets = Targets(places, resources)
    out = None if places.out == STDOUT else places.out
    launch.take_places([places.save, places.save_best, places.checkpoint_dir, out], shared=shared)
    return targets


def _starting_point(
    spec: Spec, targets: Targets, restore: list[Path], resources: ExitStack
) -> Checkpoint | None:
    if resumed := targets.resumed:
        log.info("resuming from %s at step %d", resumed.path, resumed.step)
        report_differences(spec, resumed)
        return resumed
    if checkpoint := resources.enter_context(open_restored(restore)):
        log.info("restoring %s at step %d", checkpoint, checkpoint.step)
    return checkpoint


def _fall_in(session: Session, settings: list[object]) -> None:
    """Take the lead's position in the data, and refuse members that were given another job."""
    team, order = session.team, session.stepper.order
    if team.size == 1:
        return
    job = json.dumps([settings, session.spec.settings, order and order.rows])
    (lead_job, began), *others = team.exchange([checksum_of(job.encode()), order and order.began])
    if strays := [str(rank) for rank, (job, _) in enumerate(others, 1) if job != lead_job]:
        raise InputError(
            f"rank {strays[0]} has another spec, command, checkpoint or number of rows than rank 0"
        )
    if order:
        order.began = began
