"""`python -m tests.records.killed_job OUT EXPECTED`: kill a job at each of its file operations in turn.

Some reruns are killed too, at a seeded moment, before a last run finishes. Prints how many were tried.
"""

import gc
import itertools
import os
import random
import signal
import sys
import threading
from pathlib import Path

import psutil  # noqa: F401  Loaded once, not in each fork.

from tests.records.samples import FIELDS, block, write
from trainops.records import open_records

OPERATIONS = {"mkdir", "rmdir", "write", "writelines", "truncate", "replace", "unlink"}


def job(out, checkpoint, cut):
    done = int(checkpoint.readlink().name) if checkpoint.is_symlink() else None
    with open_records(out, FIELDS, resume_after=done) as writer:
        for start in range(done or 0, 8, 4):
            writer.write(block(range(start + 1, start + cut + 1)))
            writer.write(block(range(start + cut + 1, start + 5)))
            writer.sync()
            (pending := checkpoint.with_suffix(f".{os.getpid()}")).symlink_to(str(start + 4))
            pending.replace(checkpoint)


def was_killed(out, checkpoint, moment):
    for heartbeat in set(threading.enumerate()) - {threading.current_thread()}:
        heartbeat.join()
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return status != 0
    calls = itertools.count()

    def watch(_frame, event, function):
        if event == "c_call" and function.__name__ in OPERATIONS and next(calls) == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(watch)
    job(out, checkpoint, cut=1 + moment % 3)
    os._exit(0)


def main(out, expected):
    checkpoint, rng = expected.with_name("checkpoint"), random.Random(0)
    os.fsync = lambda _: None  # It makes no difference to a kill, and would take most of the time.
    older_run = write(out, [2, 5, 20])  # None of its records may survive.
    gc.disable()
    for moment in itertools.count():
        checkpoint.unlink(missing_ok=True)
        out.write_bytes(older_run)
        if not was_killed(out, checkpoint, moment):
            break
        if moment % 3 == 0:
            was_killed(out, checkpoint, rng.randrange(40))
        job(out, checkpoint, cut=2)
        assert out.read_bytes() == expected.read_bytes(), moment
        left = [path.name for path in out.parent.iterdir() if path.is_dir() or path.stat().st_size]
        assert left == [out.name], (moment, left)
    return moment


if __name__ == "__main__":
    print(main(*map(Path, sys.argv[1:])))
