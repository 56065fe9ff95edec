"""Weights that are split over several files, with an `*.index.json` that says which file has each."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from trainops.base.dtypes import Array
from trainops.base.files import require_file
from trainops.base.memory import require_memory
from trainops.checkpoint.archives import reporting_damage
from trainops.checkpoint.base import Checkpoint, DamagedCheckpoint
from trainops.errors import InputError


class ShardedCheckpoint(Checkpoint):
    def __init__(self, path: Path, open_shard: Callable[[Path], Checkpoint]) -> None:
        self._open_shard = open_shard
        super().__init__(path)

    def _open(self, resources: ExitStack) -> None:
        places = self._weight_map()
        shards = {
            name: resources.enter_context(self._open_shard(self.path.with_name(name)))
            for name in sorted(set(places.values()))
        }
        self.format = (
            f"{' and '.join(sorted({shard.format for shard in shards.values()}))} in {len(shards)} shards"
        )
        # A shard may hold more than the index lists, such as the other names of a tied tensor.
        self._holders = {key: shard for shard in shards.values() for key in (*shard.entries, *shard.others)}
        for key, name in places.items():
            shard = self._holders[key] = shards[name]
            if key not in shard.entries and key not in shard.others:
                raise DamagedCheckpoint(f"{self.path} says that '{key}' is in {name}, which lacks it")
        for key, shard in sorted(self._holders.items()):
            if key in shard.entries:
                self.entries[key] = shard.entries[key]
            else:
                self.others[key] = shard.others[key]
        self.ties = {key: shard.ties[key] for key, shard in self._holders.items() if key in shard.ties}
        self.widened = {key: x.widened[key] for key, x in self._holders.items() if key in x.widened}
        self.checksummed = {key for key, shard in self._holders.items() if key in shard.checksummed}

    def _weight_map(self) -> dict[str, str]:
        require_file(self.path)
        require_memory(self.path.stat().st_size, str(self.path))
        with reporting_damage(self.path, "an index of shards"):
            index = json.loads(self.path.read_bytes())
            places = index.get("weight_map") if isinstance(index, dict) else None
            if not (
                places and isinstance(places, dict) and all(isinstance(name, str) for name in places.values())
            ):
                raise ValueError("it has no weight_map from keys to files")
        for name in places.values():
            if name in ("", "..") or name != Path(name).name or name.endswith(".json") or "\0" in name:
                raise InputError(
                    f"{self.path}: the shard {name[:200]!r} is not a file of weights in its own folder"
                )
        return places

    def _read_into(self, key: str, out: Array) -> None:
        self._holders[key].read(key, out)

    def stored_bytes(self, key: str) -> bytes | None:
        return self._holders[key].stored_bytes(key)
