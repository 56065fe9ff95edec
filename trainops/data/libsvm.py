"""LIBSVM (SVMlight) text: on each line a label, then INDEX:VALUE pairs."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from trainops.base.dtypes import Array
from trainops.base.memory import require_memory
from trainops.data.files import read_lines
from trainops.data.keys import choose_key
from trainops.data.messages import blaming, quoted
from trainops.data.numerals import EXACT_INTEGERS, NUMBER, as_int64, loses_digits, overflows
from trainops.data.sparse import SparseMatrix
from trainops.errors import InputError

# Indices of up to 15 digits pass through float64 unchanged.
_PAIR = rf"[0-9]{{1,15}}+:{NUMBER}"
_ROW = re.compile(rf"[ \t]*+({NUMBER})(?:[ \t]++qid:[0-9]++)?+((?:[ \t]++{_PAIR})*+)[ \t]*+")
_BYTES_PER_PAIR = 48


def read_libsvm(path: Path, keys: Mapping[str, str | None]) -> dict[str, Array | SparseMatrix]:
    """The features or the labels for each feed, given each feed's key."""
    chosen = {}
    for feed, key in keys.items():
        with blaming(feed):
            chosen[feed] = choose_key(path, "features" if key is None else key, ("features", "labels"))
    lines, labels, pairs = _split_rows(path)
    parts: dict[str, Array | SparseMatrix] = {}
    if "features" in chosen.values():
        parts["features"] = _features(path, lines, pairs)
    if "labels" in chosen.values():
        parts["labels"] = _labels(path, lines, labels)
    return {feed: parts[key] for feed, key in chosen.items()}


def _split_rows(path: Path) -> tuple[list[int], list[str], list[str]]:
    """Each row's line number, label and pairs."""
    lines, labels, pairs = [], [], []
    for line, text in enumerate(read_lines(path), 1):
        content = text.partition("#")[0]
        if row := _ROW.fullmatch(content):
            lines.append(line)
            labels.append(row[1])
            pairs.append(row[2])
        elif content.strip():
            raise InputError(f"{path}:{line}: {_fault(content)}")
    if not lines:
        raise InputError(f"{path}: it has no rows")
    return lines, labels, pairs


def _fault(content: str) -> str:
    label, *words = re.findall(r"[^ \t]+", content)
    if not re.fullmatch(NUMBER, label):
        return f"a row must start with one numeric label, not {quoted(label)}"
    if words and re.fullmatch("qid:[0-9]+", words[0]):
        del words[0]
    bad = next(word for word in words if not re.fullmatch(_PAIR, word))
    return f"{quoted(bad)} is not INDEX:VALUE, with an index of 1 to 15 digits and a number"


def _features(path: Path, lines: list[int], pairs: list[str]) -> SparseMatrix:
    counts = np.array([row.count(":") for row in pairs], np.int64)
    indptr = np.concatenate([[0], counts.cumsum()])
    require_memory(int(indptr[-1]) * _BYTES_PER_PAIR, f"{path}: reading it")
    flat = np.fromstring("".join(pairs).replace(":", " "), sep=" ")
    columns, values = flat[0::2].astype(np.int64), flat[1::2].copy()
    rows = np.repeat(np.arange(len(counts)), counts)

    out_of_order = (columns[1:] <= columns[:-1]) & (rows[1:] == rows[:-1])
    for row in np.unique(rows[1:][out_of_order]):
        ordered = np.sort(columns[indptr[row] : indptr[row + 1]])
        if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
            raise InputError(f"{path}:{lines[row]}: index {repeated[0]} appears twice")
    for row in np.unique(rows[np.isinf(values)]):
        for pair in pairs[row].split():
            if overflows(pair.partition(":")[2]):
                raise InputError(f"{path}:{lines[row]}: the value of {quoted(pair)} is too large for float64")
    width, widest = 0, 0
    if len(columns):
        highest = columns.argmax()
        width, widest = int(columns[highest]) + 1, rows[highest]
    return SparseMatrix(indptr, columns, values, width, f"{path}:{lines[widest]}")


def _labels(path: Path, lines: list[int], labels: list[str]) -> Array:
    values = np.array(labels, np.float64)
    for row in np.flatnonzero(np.abs(values) >= EXACT_INTEGERS):
        if overflows(labels[row]) or loses_digits(labels[row]):
            if (whole := as_int64(labels)) is None:
                raise InputError(
                    f"{path}:{lines[row]}: float64 cannot hold the label {quoted(labels[row])}, "
                    "and int64 cannot hold all the labels"
                )
            return np.array(whole, np.int64)
    return values
