"""Reading the manual's pages, and following one as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    return [text for kind, text in FENCE.findall(page.read_text()) if kind == language]


def follow(page, folder, *, programs=Path(sys.executable).parent):
    """Save each YAML block that starts with its file's name, and run each command of each console block.

    What a command prints must be what the page shows, where `...` stands for any lines.
    A command must fail if, and only if, the page shows an error.
    """
    assert Path(programs, "trainops").exists()
    environment = {**os.environ, "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    for text in blocks(page, "yaml"):
        if named := re.match(r"# (\w+\.yaml)\n", text):
            (folder / named[1]).write_text(text)
    sessions = "".join(blocks(page, "console"))
    commands = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", sessions, re.MULTILINE)
    for command, shown in commands:
        merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command, shell=True, cwd=folder, env=environment, text=True, **merged)
        assert re.fullmatch(_pattern(shown), done.stdout), f"$ {command}\n{done.stdout}"
        assert bool(done.returncode) == ("error: " in shown), command
    return len(commands)


def _pattern(shown):
    def line_pattern(line):
        return " +".join(map(re.escape, re.split(" +", line)))

    return "".join(
        r"(?:.*\n)*" if line == "..." else line_pattern(line) + r"\n" for line in shown.splitlines()
    )
