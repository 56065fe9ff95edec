"""The cores and memory that this process may use, within the limits of a container or a scheduler."""

import functools
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_PROCESS = Path("/proc/self")

# The files of a cgroup's limit and usage, and how its statistics start, in versions 2 and 1.
_MEMORY_FILES = [
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
]


def allowed_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def usable_cores() -> int:
    """How many threads can run at once without the quota of CPU time stalling them."""
    return min([len(allowed_cores()), *_cpu_quotas()])


@functools.cache
def _cpu_quotas() -> list[int]:
    quotas = []
    for group in _cgroups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # No such file, or "max".
                quota, period = (int(word) for name in names for word in (group / name).read_text().split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return quotas


def available_bytes() -> int:
    """Free memory, or what is left below the tightest limit."""
    import psutil

    return min(int(psutil.virtual_memory().available), *_memory_left(), 1 << 62)


def _memory_left() -> Iterator[int]:
    for group in _cgroups("memory"):
        for limit, usage, prefix in _MEMORY_FILES:
            with suppress(OSError, ValueError):  # No such file, or "max".
                most = int((group / limit).read_text())
                yield max(0, most - _unreclaimable(group, usage, prefix))


def _unreclaimable(group: Path, usage: str, prefix: str) -> int:
    """The usage counts cached files, which give way when memory is needed."""
    used = 0
    with suppress(OSError, ValueError):
        used = int((group / usage).read_text())
        counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        used -= sum(int(counts.get(f"{prefix}{state}_file", 0)) for state in ("active", "inactive"))
    return max(0, used)


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroups and of those above them, in either version."""
    try:
        memberships = [line.split(":", 2) for line in (_PROCESS / "cgroup").read_text().splitlines()]
        mounts = [line.split() for line in (_PROCESS / "mountinfo").read_text(errors="replace").splitlines()]
    except OSError:
        return
    for _, _, _, root, place, *_, kind, _, options in (mount for mount in mounts if len(mount) >= 10):
        wanted = "" if kind == "cgroup2" else controller
        if kind == "cgroup2" or (kind == "cgroup" and controller in options.split(",")):
            for own in (Path(path) for _, names, path in memberships if wanted in names.split(",")):
                # A container may see only its own part of the tree, under the name that the host gives it.
                inside = own.relative_to(root) if own.is_relative_to(root) else Path()
                yield from (Path(place, group) for group in (inside, *inside.parents))
