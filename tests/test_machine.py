"""Limits on cores and memory, read from imitations of what Linux shows."""

from types import SimpleNamespace

import pytest

import trainops
from trainops.base import machine
from trainops.session.session import Session

MIB = 1 << 20

V1 = (
    "5:cpu,cpuacct:/slurm/job/step\n4:memory:/slurm/job/step\n0::/\n",
    [("/", "cpu", "cgroup cgroup rw,cpu,cpuacct"), ("/", "memory", "cgroup cgroup rw,memory")],
    {
        "cpu/slurm/job/cpu.cfs_quota_us": 250_000,
        "cpu/slurm/job/cpu.cfs_period_us": 100_000,
        "cpu/slurm/job/step/cpu.cfs_quota_us": -1,
        "cpu/slurm/job/step/cpu.cfs_period_us": 100_000,
        "memory/slurm/job/step/memory.limit_in_bytes": 9223372036854771712,
        "memory/slurm/job/memory.limit_in_bytes": 500 * MIB,
        "memory/slurm/job/memory.usage_in_bytes": 450 * MIB,
        "memory/slurm/job/memory.stat": f"inactive_file 0\ntotal_inactive_file {350 * MIB}",
    },
)
V1_IN_A_CONTAINER = (
    "5:cpu:/docker/abc\n4:memory:/docker/abc\n",
    [("/docker/abc", "cpu", "cgroup cgroup ro,cpu"), ("/docker/abc", "memory", "cgroup cgroup ro,memory")],
    {"cpu/cpu.cfs_quota_us": 3000, "cpu/cpu.cfs_period_us": 1000, "memory/memory.limit_in_bytes": 400 * MIB},
)
V2 = (
    "0::/pod/box\n",
    [("/", "all", "cgroup2 cgroup2 rw")],
    {
        "all/pod/cpu.max": "300000 100000",
        "all/pod/box/cpu.max": "max 100000",
        "all/pod/memory.max": "max",
        "all/pod/box/memory.max": 500 * MIB,
        "all/pod/box/memory.current": 450 * MIB,
        "all/pod/box/memory.stat": f"anon 7\nactive_file {50 * MIB}\ninactive_file {300 * MIB}",
    },
)


@pytest.fixture
def limit(tmp_path, monkeypatch):
    def imitate(memberships, mounts, files):
        lines = (f"1 0 0:1 {root} {tmp_path / place} rw shared:1 - {kind}\n" for root, place, kind in mounts)
        for name, text in {"cgroup": memberships, "mountinfo": "".join(lines), **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text))

    monkeypatch.setattr(machine, "_PROCESS", tmp_path)
    monkeypatch.setattr(machine, "_cpu_quotas", machine._cpu_quotas.__wrapped__)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1 << 40))
    return imitate


@pytest.mark.parametrize("cgroups", [V1, V1_IN_A_CONTAINER, V2])
def test_the_tightest_limit_holds_less_what_is_in_use(limit, cgroups):
    limit(*cgroups)
    assert (machine.usable_cores(), machine.available_bytes()) == (3, 400 * MIB)
    with pytest.raises(trainops.InputError, match=r"400\.0 MiB is available"):
        trainops.check(trainops.load_spec({"variables": {"w": {"shape": [110, 1024, 1024]}}}))


def test_without_cgroups_the_machine_is_the_limit(limit):
    assert (machine.usable_cores(), machine.available_bytes()) == (64, 1 << 40)


@pytest.mark.parametrize(("asked", "used"), [(1000, 3), (None, 3), (2, 2)])
def test_no_more_threads_run_than_there_are_cores(limit, asked, used):
    limit(*V2)
    session = Session(trainops.load_spec({"variables": {"w": 1.0}}), None)
    session.start("numpy", asked)
    assert session.stepper.program.threads == used
