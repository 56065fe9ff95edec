"""From the many names of a TensorFlow checkpoint to its files."""

import glob
import os
import re
from pathlib import Path

from trainops.checkpoint.base import Checkpoint
from trainops.checkpoint.tf_bundle import messages
from trainops.checkpoint.tf_bundle.reader import BundleCheckpoint
from trainops.checkpoint.tf_bundle.single_file import SingleFileCheckpoint
from trainops.checkpoint.tf_bundle.slices import reporting_damage
from trainops.checkpoint.tf_bundle.table import is_table
from trainops.errors import InputError

_STATE_FILE = "checkpoint"
_PART = re.compile(r"\.(index|meta|data-\d+-of-\d+)$")
_SHARD = re.compile(r"-[\d?]{5}-of-\d{5}$")
_STEP = re.compile(r"(.*?)(\d*)", re.S)
# A backslash, and the rest of an escape that TensorFlow writes. Any other was typed, in a Windows path.
_BACKSLASH = re.compile(r"""\\([\\"']|[0-3][0-7]{2})?""")


def open_tensorflow(path: Path) -> Checkpoint | None:
    """What `path` is the prefix of, one of the files of, or the state file of. None for anything else."""
    if path.name.endswith(".index"):
        return BundleCheckpoint(path)
    prefix = _PART.sub("", str(path))
    if os.path.isfile(prefix) and prefix == str(path) and not is_table(path):
        return open_latest(path.parent) if _is_state_file(path) else None
    return _find(prefix)


def open_latest(folder: Path) -> Checkpoint | None:
    """The one that the folder's `checkpoint` file names, or else the last of the folder's one series."""
    if _is_state_file(state_file := folder / _STATE_FILE):
        named = _named_in(state_file)
        # Often the path is absolute, and the folder has since been moved, or copied from Windows.
        beside, portable = re.split(r"[/\\]", named)[-1], named.replace("\\", "/")
        for name in (beside, named, portable):
            if found := _find(os.path.join(folder, name)):
                return found
        raise InputError(f"{state_file} names the checkpoint {named}, which is not there")
    files = (path for path in folder.glob("*") if path.name.endswith(".index") or is_table(path))
    prefixes = sorted({prefix_of(Path(path.name)) for path in files}, key=_series_and_step)
    if len({_series_and_step(prefix)[0] for prefix in prefixes}) > 1:
        raise InputError(f"{folder} holds several checkpoints; name one of {', '.join(prefixes[:10])}")
    return _find(os.path.join(folder, prefixes[-1])) if prefixes else None


def open_prefix(prefix: str) -> Checkpoint:
    return _find(prefix) or BundleCheckpoint(Path(f"{prefix}.index"))


def prefix_of(path: Path) -> str:
    name, is_part = _PART.subn("", str(path))
    return _SHARD.sub("", name) if not is_part and is_table(path) else name


def _find(prefix: str) -> Checkpoint | None:
    if os.path.exists(index := f"{prefix}.index"):
        return BundleCheckpoint(Path(index))
    stem = _SHARD.sub("", prefix)
    if stem == prefix and is_table(Path(prefix)):
        return SingleFileCheckpoint([Path(prefix)])
    shards = sorted(map(Path, glob.glob(f"{glob.escape(stem)}-?????-of-{'[0-9]' * 5}")))
    if not (shards and is_table(shards[0])):
        return None
    count = int(shards[0].name[-5:])
    return SingleFileCheckpoint([Path(f"{stem}-{shard:05}-of-{count:05}") for shard in range(count or 1)])


def _is_state_file(path: Path) -> bool:
    if path.name != _STATE_FILE or not os.path.isfile(path):
        return False
    with reporting_damage(path), path.open("rb") as file:
        return b"model_checkpoint_path" in file.read(4096)


def _named_in(state_file: Path) -> str:
    with reporting_damage(state_file):
        text = _BACKSLASH.sub(
            lambda found: found[0] if found[1] else r"\\", state_file.read_text("utf-8-sig")
        )
        return os.fsdecode(messages.parse_text("CheckpointState", text).model_checkpoint_path)


def _series_and_step(prefix: str) -> tuple[str, int]:
    match = _STEP.fullmatch(prefix)
    assert match
    return match[1], int(match[2] or 0)
