"""One job's claim on a directory or a file, without file locks, which shared file systems often lack or fake.

A job creates a file named for itself, and then looks for the files of others: of two jobs, at least one sees
the other. A rival on this machine is looked up among its processes. One elsewhere shows that it lives by
touching its file.
"""

import os
import re
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trainops.base.files import HOST
from trainops.errors import InputError, RunError

_CLAIM = re.compile(r"\.claim\.(?P<since>\d{20})\.(?P<host>[A-Za-z0-9-]*)\.(?P<table>\w+)\.(?P<pid>\d{1,9})")

HEARTBEAT_SECONDS = 1.0
# A claim that has not been touched for this long belongs to a job that was killed.
LEASE_SECONDS = 15.0
_POLL_SECONDS = 0.02


class Claim:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._table = _process_table()
        self._path = folder / f".claim.{time.time_ns():020}.{HOST}.{self._table}.{os.getpid()}"
        self._released = threading.Event()
        self._path.touch(exist_ok=False)
        try:
            threading.Thread(target=self._beat, name="trainops-claim", daemon=True).start()
            for name in sorted(os.listdir(folder)):
                if name != self._path.name and (rival := _CLAIM.fullmatch(name)):
                    self._settle_with(rival)
        except BaseException:
            self.release()
            raise

    def confirm(self) -> None:
        if not self._path.exists():
            raise RunError(f"{self._folder} is no longer this run's: it was removed, or another run took it")

    def release(self) -> None:
        self._released.set()
        with suppress(OSError):
            self._path.unlink()

    def _beat(self) -> None:
        while not self._released.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                os.utime(self._path)

    def _settle_with(self, rival: re.Match[str]) -> None:
        path = self._folder / rival[0]
        with suppress(FileNotFoundError):  # The rival has left.
            if not self._is_alive(rival, path):
                with suppress(PermissionError):
                    path.unlink()
                return
            # Of two jobs that start together, the later gives way; allow it the time to.
            deadline = time.monotonic() + (2 * HEARTBEAT_SECONDS if rival[0] > self._path.name else 0)
            while _touched(path) and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
            raise InputError(
                f"{self._folder} is in use by another run (process {rival['pid']} on {rival['host']}). "
                "Give each run a checkpoint directory of its own."
            )

    def _is_alive(self, rival: re.Match[str], path: Path) -> bool:
        if (rival["host"], rival["table"]) == (HOST, self._table):
            import psutil

            try:
                process = psutil.Process(int(rival["pid"]))
                if process.status() == psutil.STATUS_ZOMBIE:
                    return False
                if process.create_time() <= int(rival["since"]) / 1e9:  # Else the number may be reused.
                    return True
            except psutil.Error:
                return False
        # Both times come from the file system's clock, so the hosts' clocks need not agree.
        last_beat = _touched(path)
        silence = max(0.0, _touched(self._path) - last_beat)
        deadline = time.monotonic() + LEASE_SECONDS - silence
        while time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            if _touched(path) != last_beat:
                return True
        return False


@contextmanager
def claim_file(path: Path) -> Iterator[None]:
    """Claim a file that this job will write, through a hidden folder beside it."""
    target = path.resolve()
    folder = target.with_name(f".{target.name[:48]}.{zlib.crc32(os.fsencode(target.name)):08x}.claim")
    held = None
    try:
        while held is None:
            folder.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):  # A run that was leaving removed the folder.
                held = Claim(folder)
    except InputError:
        raise InputError(f"{path}: another run is writing this file") from None
    except OSError as error:
        raise InputError(f"cannot write {folder}: {str(error.strerror).lower()}") from None
    try:
        yield
    finally:
        held.release()
        with suppress(OSError):
            folder.rmdir()


def _touched(path: Path) -> float:
    with open(path, "rb") as file:  # Opening makes NFS ask the server instead of its cache.
        return os.fstat(file.fileno()).st_mtime


def _process_table() -> str:
    """A name for the processes visible from here: containers can share a host name, yet not those."""
    try:
        identity = Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink("/proc/self/ns/pid")
    except OSError:
        identity = ""
    return f"{zlib.crc32(identity.encode()):08x}"
