"""Where a feed's data lies, and which settings each format takes."""

import glob
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from trainops.errors import InputError, did_you_mean

STDIN = Path("-")

CHOICE_SETTINGS = ("column", "columns", "exclude")
LAYOUT_SETTINGS = ("header", "separator", "decimal", "skip", "encoding", "quote")
MEANING_SETTINGS = (
    *("missing", "missing_marks", "scale"),
    *("vocabulary", "unknown", "min_count", "split", "buckets"),
)
_TABLE_SETTINGS = (*CHOICE_SETTINGS, *MEANING_SETTINGS, *LAYOUT_SETTINGS)
_ALL_SETTINGS = ("key", *_TABLE_SETTINGS)
_SETTINGS: dict[str, tuple[str, ...]] = {
    "hdf5": ("key",),
    "npz": ("key",),
    "npy": (),
    "idx": (),
    "bytes": (),
    "csv": _TABLE_SETTINGS,
    "parquet": (*CHOICE_SETTINGS, *MEANING_SETTINGS),
    "arrow": (*CHOICE_SETTINGS, *MEANING_SETTINGS),
    "libsvm": ("key", "missing", "encoding"),
    "libffm": ("key", "missing", "encoding"),
}
FORMATS: tuple[str, ...] = tuple(_SETTINGS)
COLUMN_FORMATS = ("csv", "parquet", "arrow")
PAIR_FORMATS = ("libsvm", "libffm")

_PACKED = r"(\.(gz|bz2|xz|zstd?|zip))?"
_ENDINGS = {
    "hdf5": r"\.(h5|hdf5?|he5|nc4?)",
    "npz": r"\.npz",
    "npy": r"\.npy",
    "idx": rf"(\.idx\d?|[-.]idx\d-[a-z]+){_PACKED}",
    "csv": rf"\.(csv|tsv|tab|psv){_PACKED}",
    "parquet": r"\.(parquet|pq)",
    "arrow": r"\.(arrows?|feather|ipc)",
    "libsvm": rf"\.(svm|libsvm|svmlight){_PACKED}",
    "libffm": rf"\.(ffm|libffm){_PACKED}",
}
# Usually a table, but LIBSVM files and plain prose carry these too.
_VAGUE_ENDING = rf"\.(txt|data|dat){_PACKED}"


@dataclass(frozen=True)
class Source:
    """Files and what to take from them. A column is a header name, a pattern or a position, as text.

    The files in `more` follow `path`. Settings that are `restated` were given for these files in particular,
    and so overrule those that a checkpoint holds.
    """

    path: Path
    format: str | None = None
    key: str | None = None
    column: str | None = None
    columns: tuple[str, ...] | None = None
    exclude: tuple[str, ...] | None = None
    missing: float | str | None = None
    missing_marks: tuple[str, ...] | None = None
    scale: str | None = None
    vocabulary: tuple[str, ...] | Literal["learn"] | None = None
    unknown: bool | None = None
    min_count: int | None = None
    split: str | None = None
    buckets: int | None = None
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    skip: int | None = None
    encoding: str | None = None
    quote: str | None = None
    more: tuple[Path, ...] = ()
    restated: tuple[str, ...] = field(default=(), compare=False)

    @property
    def paths(self) -> tuple[Path, ...]:
        return (self.path, *self.more)

    def with_file(self, path: Path, key: str | None = None, more: Iterable[Path] = ()) -> "Source":
        """The same selection from other files, less the settings that their format does not take.

        A table's `key` is a column.
        """
        before = self.likely_format
        vague = _ends(path, _VAGUE_ENDING)
        if (vague and self.format is None and before not in PAIR_FORMATS) or (
            (vague or path == STDIN) and before in COLUMN_FORMATS
        ):
            before = "csv"
        format = _named_format(path) or before
        kept = _SETTINGS.get(format or "", _ALL_SETTINGS)
        changes: dict[str, Any] = {name: None for name in _ALL_SETTINGS if name not in kept}
        if key is not None and format in COLUMN_FORMATS:
            changes |= {"column": key, "columns": None, "exclude": None, "restated": ("column",)}
        elif key is not None:
            changes["key"] = key
        return replace(self, path=path, more=tuple(more), format=format, **changes)

    def checked_format(self) -> str:
        """The format to read, once the settings are known to suit it."""
        format = self.likely_format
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
        if clash := self._clash():
            raise InputError(f"{self.path}: {clash}")
        return format

    def _clash(self) -> str | None:
        """What is wrong with the settings taken together."""
        for rivals in (CHOICE_SETTINGS, ("vocabulary", "buckets", "scale")):
            if len(stated := self._stated(rivals)) > 1:
                return f"give `{stated[0]}` or `{stated[1]}`, not both"
        is_text = bool(self._stated(("vocabulary", "buckets")))
        if is_text and self.missing not in (None, "drop"):
            return "a missing text has a code of its own, so `missing` can only be drop"
        if self.split is not None and not is_text:
            return "`split` needs `vocabulary` or `buckets`"
        if self.unknown and self.vocabulary is None:
            return "`unknown` needs `vocabulary`"
        if self.min_count is not None and self.vocabulary != "learn":
            return "`min_count` needs `vocabulary: learn`"
        if self.min_count is not None and self.min_count > 1 and self.unknown is False:
            return "`min_count` gives rare texts the unknown code, so `unknown` cannot be false"
        return None

    @property
    def format_is_a_guess(self) -> bool:
        return not (self.format or _named_format(self.path) or self._stated(_TABLE_SETTINGS))

    @property
    def is_table(self) -> bool:
        return self.likely_format in (*COLUMN_FORMATS, *PAIR_FORMATS)

    @property
    def learns(self) -> bool:
        return self.missing in ("mean", "median") or self.scale is not None or self.vocabulary == "learn"

    @property
    def likely_format(self) -> str | None:
        tabular = self._stated(_TABLE_SETTINGS) or _ends(self.path, _VAGUE_ENDING) or self.path == STDIN
        return self.format or _named_format(self.path) or ("csv" if tabular else None)

    def _stated(self, names: tuple[str, ...]) -> list[str]:
        return [name for name in names if getattr(self, name) is not None]


def matching_files(written: Iterable[str], folder: Path = Path()) -> list[Path]:
    """Each name as it is or, if no file has it, the files that match it as a pattern, in sorted order."""
    paths = []
    for name in map(os.path.expanduser, written):
        is_pattern = glob.escape(name) != name and "\0" not in name and not os.path.lexists(folder / name)
        matches = sorted(glob.glob(name, root_dir=folder, recursive=True)) if is_pattern else []
        folder_of = Path() if name == str(STDIN) else folder
        paths += [folder / match for match in matches if not (folder / match).is_dir()] or [folder_of / name]
    return paths


def _named_format(path: Path) -> str | None:
    return next((format for format, ending in _ENDINGS.items() if _ends(path, ending)), None)


def _ends(path: Path, ending: str) -> bool:
    return re.search(f"{ending}$", path.name, re.IGNORECASE) is not None
