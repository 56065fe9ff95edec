"""Starting real ranks on this machine.

As `python -m tests.distributed.support`, each rank runs all the command lines of `commands.json` in turn,
because starting the ranks takes longer than these jobs do.
"""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.job.support import ENVIRONMENT

MPIEXEC = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.defpath]))
needs_mpi = pytest.mark.skipif(MPIEXEC is None, reason="needs mpiexec")

LOOPBACK_ONLY = {"HYDRA_IFACE": "lo", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo", "UCX_TLS": "self,sm"}


@contextmanager
def launched(count, *command, cwd=None):
    environment = {
        **ENVIRONMENT,
        **LOOPBACK_ONLY,
        "MPIR_CVAR_ENABLE_HEAVY_YIELD": "1",  # Ranks outnumber the cores, so none may spin.
        "OPENBLAS_NUM_THREADS": "1",
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [MPIEXEC, "-n", str(count), *command], env=environment, cwd=cwd, text=True, **streams
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def run_on_ranks(count, commands, folder):
    """For each named command, every rank's status, stdout and stderr. A list has a line for each rank."""
    (folder / "commands.json").write_text(json.dumps(commands))
    with launched(count, sys.executable, "-m", "tests.distributed.support", cwd=folder) as process:
        output = process.communicate(timeout=240)
    assert process.returncode == 0, output
    results = [json.loads((folder / f"rank-{rank}.json").read_text()) for rank in range(count)]
    return {name: [each[name] for each in results] for name in commands}


def _main():
    from click.testing import CliRunner
    from mpi4py import MPI

    from trainops_cli.main import main

    rank, results = MPI.COMM_WORLD.rank, {}
    for name, lines in json.loads(Path("commands.json").read_text()).items():
        line = lines if isinstance(lines, str) else lines[min(rank, len(lines) - 1)]
        engine = "" if "--engine" in line else "--engine numpy"
        arguments = f"run-n --distributed {engine} {line}".split()
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        results[name] = result.exit_code, result.stdout, result.stderr
    Path(f"rank-{rank}.json").write_text(json.dumps(results))


if __name__ == "__main__":
    _main()
