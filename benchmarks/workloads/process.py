"""A whole process: start, restore, take 100 steps of the small MLP, save, and exit. Kernels are cached."""

import compileall
import functools
import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import Trial, Workload, timed
from benchmarks.workloads import networks, peer_networks

_STEPS = "100"


def _prepare(folder: Path) -> None:
    import trainops
    import trainops_cli

    # Installing compiles a package's bytecode, as it did the peers'; an editable install may have none.
    for package in (trainops, trainops_cli):
        compileall.compile_dir(package.__path__[0], quiet=1)
    networks.prepare(networks.SMALL_MLP, folder)
    (folder / "spec.yaml").write_text(json.dumps(networks.spec_of(networks.SMALL_MLP, folder, shuffle=False)))


def _last_line(folder: Path, *command: str) -> str:
    return subprocess.check_output([sys.executable, *command], cwd=folder, text=True).splitlines()[-1]


def _trainops(folder: Path) -> Trial:
    arguments = ("run-n", "spec.yaml", "-n", _STEPS, "--restore", "start.h5", "--save", "end.h5")
    run = functools.partial(_last_line, folder, "-m", "trainops_cli", *arguments)
    return Trial([json.loads(run())["loss"]], timed(run))


def _peer(name: str, folder: Path) -> Trial:
    run = functools.partial(_last_line, folder, "-P", peer_networks.__file__, name, ".", _STEPS)
    return Trial([float(run())], timed(run))


_CONTENDERS: dict[str, Callable[[Path], Trial]] = {
    name: functools.partial(_peer, name) for name in ("JAX", "PyTorch", "TensorFlow")
}
WORKLOAD = Workload(
    "process: restore, 100 steps, save", _prepare, {"trainops": _trainops, **_CONTENDERS}, 2e-3
)
