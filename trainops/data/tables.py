"""What one job knows about its tables, across the times that it opens them."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from trainops.data.schema import SCHEMA_NOTE, Encoding, Schema, dump_schema, load_schema
from trainops.errors import InputError, log


@dataclass
class Tables:
    """`pipes` has what each pipe gave. `restored` names the checkpoint whose weights the feeds will meet."""

    schema: Schema = field(default_factory=dict)
    restored: str | None = None
    pipes: dict[Path, memoryview] = field(default_factory=dict)
    _said: set[str] = field(default_factory=set)

    @classmethod
    def stored(cls, notes: Mapping[str, str], path: Path) -> "Tables":
        return cls(load_schema(notes, path), str(path))

    def notes(self) -> dict[str, str | None]:
        return {SCHEMA_NOTE: dump_schema(self.schema) if self.schema else None}

    def apart(self) -> "Tables":
        """The same, for a reader that must add nothing to the schema."""
        return replace(self, schema=dict(self.schema))

    def record(self, feed: str, encoding: Encoding) -> None:
        lacks_width = encoding.kind in ("indices", "labels") and encoding.indices is None
        if not (encoding.kind == "copy" or encoding.is_unfitted or lacks_width):
            self.schema[feed] = encoding

    def allow_learning(self, feed: str, where: str, part: str) -> None:
        if part == "validation":
            raise InputError(
                f"feed '{feed}' has no training rows to learn from, and nothing is learnt from {where}"
            )
        if part == "all" and self.restored:
            log.warning(
                f"{self.restored} does not hold what feed '{feed}' learnt in training, so it learns from "
                f"{where}; the results are right only if those are the training rows"
            )

    @contextmanager
    def saying_things_once(self) -> Iterator[None]:
        """Training and validation may open the same file."""

        def is_new(record: logging.LogRecord) -> bool:
            count = len(self._said)
            self._said.add(record.getMessage())
            return len(self._said) > count

        log.addFilter(is_new)
        try:
            yield
        finally:
            log.removeFilter(is_new)
