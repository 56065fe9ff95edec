import fcntl
import os
import pty
import re
import struct
import subprocess
import termios
from contextlib import suppress

import pytest

from tests.job.conftest import folder  # noqa: F401
from tests.job.support import COMMAND, ENVIRONMENT, records, run_n, trainops


def test_one_step_by_default_with_nothing_on_stderr():
    result = trainops("run-n counter.yaml")
    assert (result.stdout, result.stderr) == ('{"step": 1, "total": 1}\n', "")


def test_every_keeps_the_multiples_and_the_last():
    assert [record["step"] for record in records(run_n("counter.yaml -n 7 --every 3").stdout)] == [3, 6, 7]


def test_quiet_keeps_warnings_and_drops_notices():
    assert run_n("model.yaml --checkpoint-dir run --quiet").stderr.count("saved") == 0
    stderr = run_n("model.yaml -n 3 --checkpoint-dir run --quiet --set feeds.rate=1").stderr
    assert stderr == "warning: the spec differs from the one that wrote run/step-000000001.h5:\n" + (
        "  feeds.rate: 0.05 -> 1\n"
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-n 1 --until 5", "give only one of -n and --until"),
        ("-n -1", "-n must be between 0 and 2**62"),
        (f"--until {10**30}", "--until must be between 0 and 2**62"),
        ("--every 0", "--every must be between 1"),
        ("--epochs 1", "--epochs needs a 'batch' in counter.yaml"),
        ("--keep 2", "--keep needs --checkpoint-dir"),
        ("--keep 0 --checkpoint-dir run", "at least 1 must stay"),
        ("--save-every 5", "--save-every needs --checkpoint-dir or --save"),
        *((f"--save a.h5 --save-every {text}", "such as 90s") for text in ("0", "0s", "1.5", "soon")),
        ("--restore absent.h5", "absent.h5: no such file"),
        ("--restore model.yaml", "model.yaml"),
        ("--feed x", "is not of the form NAME=VALUE"),
        ("--fetch totl", "did you mean 'total'"),
        ("--threads 0", "--threads"),
    ],
)
def test_a_bad_command_has_status_2(flags, message):
    result = run_n(f"counter.yaml {flags}", status=2)
    assert message in result.stderr
    assert result.stdout == ""


def test_profile_lists_the_entries():
    stderr = run_n("model.yaml -n 6 --profile --every 6").stderr
    assert {"logits", "logits (gradient)", "dense"} <= {line.split("  ")[0] for line in stderr.splitlines()}


def test_check_shows_types_and_sizes():
    stdout = trainops("check model.yaml").stdout
    assert re.search(r"op +logits +\w+ +float32\[5, 3\]", stdout)
    assert "39 trainable parameters\n23 rows, 5 steps an epoch\n" in stdout


def on_a_terminal(flags):
    """All that was written, and the lines that are left on the screen."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    command = [*COMMAND, "run-n", "counter.yaml", "--engine", "numpy", *flags.split()]
    environment = {**ENVIRONMENT, "TQDM_MININTERVAL": "0"}
    written = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while piece := terminal.read(1 << 16):
                written += piece
    assert process.returncode == 0
    screen = []
    for line in written.decode().split("\n"):
        shown = ""
        for stroke in line.split("\r"):
            shown = stroke + shown[len(stroke) :]
        screen.append(shown.rstrip())
    return written.decode(), screen


def test_the_bar_shows_speed_time_left_and_outputs_and_leaves_no_trace():
    written, screen = on_a_terminal("-n 4 --save-every 2 --save a.h5")
    assert re.search(r"50%\|.*\| 2/4 \[\d\d:\d\d left, .* steps/s, total=3\]", written)
    assert [record["total"] for record in records("\n".join(screen[:4]))] == [1, 3, 6, 10]
    assert screen[4:] == ["saved step 4 to a.h5", ""]
