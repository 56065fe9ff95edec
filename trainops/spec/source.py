"""Where a feed's data lies, and which settings each format takes."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trainops.errors import InputError, did_you_mean

LAYOUT_SETTINGS = ("header", "separator", "decimal", "skip")
_TABLE_SETTINGS = ("column", "columns", "exclude", "vocabulary", "buckets", *LAYOUT_SETTINGS)
_ALL_SETTINGS = ("key", *_TABLE_SETTINGS)
_SETTINGS: dict[str, tuple[str, ...]] = {
    "hdf5": ("key",),
    "npz": ("key",),
    "npy": (),
    "idx": (),
    "bytes": (),
    "csv": _TABLE_SETTINGS,
    "libsvm": ("key",),
}
FORMATS: tuple[str, ...] = tuple(_SETTINGS)

_ENDINGS = {
    "hdf5": r"\.(h5|hdf5?|he5|nc4?)",
    "npz": r"\.npz",
    "npy": r"\.npy",
    "idx": r"(\.idx\d?|[-.]idx\d-[a-z]+)(\.gz)?",
    "csv": r"\.(csv|tsv|tab|psv)(\.gz)?",
    "libsvm": r"\.(svm|libsvm|svmlight)(\.gz)?",
}
# Usually a table, but LIBSVM files and plain prose carry these too.
_VAGUE_ENDING = r"\.(txt|data|dat)(\.gz)?"


@dataclass(frozen=True)
class Source:
    """A file and what to take from it. A column is a header name or a 0-based position, as text."""

    path: Path
    format: str | None = None
    key: str | None = None
    column: str | None = None
    columns: tuple[str, ...] | None = None
    exclude: tuple[str, ...] | None = None
    header: bool | None = None
    vocabulary: tuple[str, ...] | None = None
    buckets: int | None = None
    separator: str | None = None
    decimal: str | None = None
    skip: int | None = None

    def with_file(self, path: Path, key: str | None = None) -> "Source":
        """The same selection from another file, less the settings that its format does not take.

        A table's `key` is a column.
        """
        before = self._likely_format()
        if self.format is None and before != "libsvm" and _ends(path, _VAGUE_ENDING):
            before = "csv"
        format = _named_format(path) or before
        kept = _SETTINGS.get(format or "", _ALL_SETTINGS)
        changes: dict[str, Any] = {name: None for name in _ALL_SETTINGS if name not in kept}
        if key is not None and format == "csv":
            changes |= {"column": key, "columns": None, "exclude": None}
        elif key is not None:
            changes["key"] = key
        return replace(self, path=path, format=format, **changes)

    def checked_format(self) -> str:
        """The format to read, once the settings are known to suit it."""
        format = self._likely_format()
        if format is None:
            raise InputError(
                f"{self.path}: its name does not tell its format; set `format` to one of {', '.join(FORMATS)}"
            )
        if format not in FORMATS:
            raise InputError(f"unknown format '{format}'{did_you_mean(format, FORMATS)}")
        for name in self._stated(_ALL_SETTINGS):
            if name not in _SETTINGS[format]:
                takes = ", ".join(_SETTINGS[format]) or "no settings"
                raise InputError(
                    f"{self.path}: `{name}` does not apply to {format} files, which take {takes}"
                )
        for rivals in (("column", "columns", "exclude"), ("vocabulary", "buckets")):
            if len(stated := self._stated(rivals)) > 1:
                raise InputError(f"{self.path}: give `{stated[0]}` or `{stated[1]}`, not both")
        return format

    @property
    def format_is_a_guess(self) -> bool:
        return not (self.format or _named_format(self.path) or self._stated(_TABLE_SETTINGS))

    def _likely_format(self) -> str | None:
        tabular = self._stated(_TABLE_SETTINGS) or _ends(self.path, _VAGUE_ENDING)
        return self.format or _named_format(self.path) or ("csv" if tabular else None)

    def _stated(self, names: tuple[str, ...]) -> list[str]:
        return [name for name in names if getattr(self, name) is not None]


def _named_format(path: Path) -> str | None:
    return next((format for format, ending in _ENDINGS.items() if _ends(path, ending)), None)


def _ends(path: Path, ending: str) -> bool:
    return re.search(f"{ending}$", path.name, re.IGNORECASE) is not None
