"""How each feed is made from its table. This is plain data, fitted once and stored in checkpoints."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import orjson

from trainops.base.keys import RUN_STATE
from trainops.errors import InputError

SCHEMA_NOTE = "tables"
UNKNOWN_TEXT = "(unknown)"

# Of a LIBSVM file, `indices` are the features, and `labels` the labels where a row may have several.
Kind: TypeAlias = Literal["numbers", "vocabulary", "buckets", "indices", "labels", "copy"]
Figures: TypeAlias = tuple[float, ...]


class Column(NamedTuple):
    """A column of the first file. Its `identity` goes into the hash of its texts."""

    name: str | None
    position: int
    identity: str

    @property
    def label(self) -> str:
        return self.name or str(self.position)


@dataclass(frozen=True)
class Encoding:
    """One feed: where its columns were found, its settings, and what was learnt from the training rows."""

    kind: Kind
    columns: tuple[Column, ...] = ()
    vector: bool = False
    # The first file's names and number of columns, and the setting that chose among them with its values.
    header: tuple[str, ...] | None = None
    width: int = 0
    selection: tuple[str, ...] = ()

    missing: float | str | None = None
    missing_marks: tuple[str, ...] | None = None
    scale: str | None = None
    vocabulary: tuple[str, ...] | Literal["learn"] | None = None
    unknown: bool = False
    min_count: int = 1
    split: str | None = None
    buckets: int | None = None

    # A missing number is filled, and then every number becomes (number - offset) / scale, in float64.
    learnt_fills: Figures | None = None
    offsets: Figures | None = None
    scales: Figures | None = None
    learnt_texts: tuple[tuple[str, ...], ...] | None = None
    indices: int | None = None

    @property
    def is_sparse(self) -> bool:
        return self.split is not None or self.kind in ("indices", "labels")

    @property
    def is_unfitted(self) -> bool:
        """Whether it has something yet to learn."""
        return (
            (self.missing in ("mean", "median") and self.learnt_fills is None)
            or (self.scale is not None and self.scales is None)
            or (self.vocabulary == "learn" and self.learnt_texts is None)
        )

    @property
    def fills(self) -> Figures | None:
        return (self.missing,) * len(self.columns) if isinstance(self.missing, float) else self.learnt_fills

    @property
    def vocabularies(self) -> tuple[tuple[str, ...], ...]:
        """Each column's texts. Columns share a vocabulary that is listed, and its codes."""
        listed = self.vocabulary
        return (listed,) * len(self.columns) if isinstance(listed, tuple) else self.learnt_texts or ()

    @cached_property
    def starts(self) -> tuple[int, ...]:
        """Each column's first code."""
        if self.learnt_texts is None:
            return (0,) * len(self.columns)
        return tuple(accumulate((len(texts) + self.unknown for texts in self.learnt_texts[:-1]), initial=0))

    @cached_property
    def texts(self) -> tuple[str, ...] | None:
        """The text of each code of a vocabulary."""
        if self.kind != "vocabulary":
            return None
        lists = self.vocabularies if self.learnt_texts else self.vocabularies[:1]
        return tuple(text for texts in lists for text in (*texts, *[UNKNOWN_TEXT] * self.unknown))

    @property
    def size(self) -> int:
        """The number of codes or, where there are none, of columns."""
        if self.texts is not None:
            return len(self.texts)
        return self.buckets or (len(self.columns) if self.indices is None else self.indices)

    @property
    def code_dtype(self) -> type[np.signedinteger[Any]]:
        """How codes are held. Steps see them as int64."""
        return np.int32 if (self.buckets or 0) <= 2**31 else np.int64

    def as_dict(self) -> dict[str, Any]:
        """What differs from the defaults, in types that JSON has."""
        stated = {x.name: value for x in fields(self) if (value := getattr(self, x.name)) != x.default}
        return stated | {"columns": [list(column) for column in self.columns]}

    @classmethod
    def from_dict(cls, stated: Mapping[str, Any]) -> "Encoding":
        values = {name: _frozen(value) for name, value in stated.items()}
        values["columns"] = tuple(Column(*column) for column in stated["columns"])
        return cls(**values)


Schema: TypeAlias = dict[str, Encoding]


class NoRows(InputError):
    """A table has only its header, in which the feeds of `schema` have found their columns."""

    def __init__(self, message: str, schema: Schema) -> None:
        super().__init__(message)
        self.schema = schema


def dump_schema(schema: Schema) -> str:
    plain = {name: encoding.as_dict() for name, encoding in schema.items()}
    return orjson.dumps(plain, option=orjson.OPT_SORT_KEYS).decode()


def load_schema(notes: Mapping[str, str], path: Path) -> Schema:
    """The schema in the notes of the checkpoint at `path`. It is empty if there is none."""
    try:
        return {name: Encoding.from_dict(x) for name, x in orjson.loads(notes.get(SCHEMA_NOTE, "{}")).items()}
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(
            f"{path}: '{RUN_STATE}{SCHEMA_NOTE}' is damaged, or is from a later trainops; --refit ignores it"
        ) from None


def _frozen(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return tuple(map(_frozen, value) if value and isinstance(value[0], list) else value)
