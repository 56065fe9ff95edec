"""Write recorded/ with commit 0e62331, whose files every later version must resume.

git worktree add ../released 0e62331
PYTHONPATH=../released python tests/job/released/record.py
"""

import os
import shutil
from pathlib import Path

import trainops

HERE = Path(__file__).absolute().parent
SUFFIXES = ["jsonl", "csv", "h5"]
SAVED_AT, LAST = 7, 19


def job(folder, suffix, until, **options):
    places = {"checkpoint_dir": f"recorded/{folder}/run", "out": f"recorded/{folder}/out.{suffix}"}
    shutil.rmtree(places["checkpoint_dir"], ignore_errors=True)
    trainops.train(trainops.load_spec("model.yaml"), until=until, engine="numpy", **places, **options)


def die_between_saves(progress):
    if progress.done > SAVED_AT + 3:
        os._exit(0)


if __name__ == "__main__":
    os.chdir(HERE)
    shutil.rmtree("recorded", ignore_errors=True)
    for suffix in SUFFIXES:
        job("stopped", suffix, SAVED_AT)
        job("undisturbed", suffix, LAST)
        if not os.fork():
            job("killed", suffix, SAVED_AT + 5, save_every=SAVED_AT, progress=die_between_saves)
        os.wait()
    # A claim names the machine that made it.
    for claim in list(Path("recorded").rglob(".*claim*")):
        shutil.rmtree(claim) if claim.is_dir() else claim.unlink(missing_ok=True)
