"""LIBSVM (SVMlight) and libffm text: on each line its labels, then INDEX:VALUE or FIELD:INDEX:VALUE."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from trainops.base.dtypes import Array
from trainops.data.messages import quoted
from trainops.data.numerals import overflows
from trainops.data.sparse import Entries
from trainops.data.table import stash
from trainops.data.table.file import Lines, TableFile
from trainops.data.table.parse.blocks import BLOCK_BYTES, Block, Table, Wants, as_numpy
from trainops.data.table.selection import Heading
from trainops.errors import InputError

KEYS = {"libsvm": ("labels", "features"), "libffm": ("labels", "features", "fields")}
_LABELS, _FEATURES, _FIELDS, LABEL_LISTS = range(4)

# These are for Arrow's regular expressions too. Indices of up to 15 digits pass through float64 unchanged.
_NUMBER = r"[+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:nan|inf(?:inity)?))"
_INDEX = r"[0-9]{1,15}:"
_LABEL_LIST = rf"{_NUMBER}(?:,{_NUMBER})*"
_QUERY = r"qid:[0-9]+"


class PairTable(Table):
    """Its columns are the labels as texts, and as `Entries` the features, the fields and lists of labels."""

    def __init__(self, file: TableFile, format: str, encoding: str | None) -> None:
        self.file, self.identity, self._encoding = file, file.identity(format, encoding), encoding
        self.heading = Heading(file.path, KEYS[format], len(KEYS[format]))
        self._form = "FIELD:INDEX:VALUE" if format == "libffm" else "INDEX:VALUE"
        self._pair = _INDEX * self._form.count(":") + _NUMBER

    def blocks(self, wants: Wants) -> Iterator[Callable[[], Block]]:
        return (
            partial(self._parse, lines, wants) for lines in self.file.lines(self._encoding, BLOCK_BYTES // 2)
        )

    def share_read(self) -> float:
        return self.file.share_read()

    def has_label_lists(self) -> bool:
        if not (answer := stash.fetch(key := stash.key_for(self.identity, "label lists"))):
            chunks = (lines.data for lines in self.file.lines(self._encoding, BLOCK_BYTES))
            found = any(b"," in data and re.search(rb"(?m)^[^#\n,]*+,", data) for data in chunks)
            answer = stash.StashWriter(key).finish(found=found)
        return bool(answer.facts["found"])

    def _parse(self, lines: Lines, wants: Wants) -> Block:
        import pyarrow as pa
        import pyarrow.compute as pc

        data = re.sub(rb"#.*", b"", lines.data) if b"#" in lines.data else lines.data
        data = data.replace(b", ", b",") if b"," in data else data
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        offsets = pa.py_buffer(np.append(0, ends + 1).astype(np.int32))
        rows = pc.utf8_trim_whitespace(pa.StringArray.from_buffers(len(ends), offsets, pa.py_buffer(data)))
        filled = as_numpy(pc.binary_length(rows)) > 0
        numbers, rows = lines.first + np.flatnonzero(filled), _kept(rows, filled)
        start = rf"(?:{_LABEL_LIST}(?:[ \t]+{_QUERY})?|{_QUERY}|{self._pair})"
        sound = as_numpy(pc.match_substring_regex(rows, rf"^{start}(?:[ \t]+{self._pair})*$"))
        if not sound.all():
            row = int(sound.argmin())
            raise InputError(f"{self.file.path}:{numbers[row]}: {self._fault(rows[row].as_py())}")

        lists = pc.ascii_split_whitespace(rows)
        words, owners = lists.values, as_numpy(pc.list_parent_indices(lists))
        is_pair = as_numpy(pc.match_substring(words, ":"))
        firsts = as_numpy(lists.offsets)[:-1]
        first_words = words.take(pa.Array.from_buffers(pa.int32(), len(firsts), [None, pa.py_buffer(firsts)]))
        labels = (
            pc.replace_substring_regex(first_words, ".*:.*", "") if is_pair[firsts].any() else first_words
        )
        if b"qid" in data:
            is_pair = is_pair & ~as_numpy(pc.starts_with(words, "qid"))
        pairs, owners = _kept(words, is_pair), owners[is_pair]
        parts = as_numpy(pc.split_pattern(pairs, ":").values.cast("float64"))
        *fields, indices, values = parts.reshape(-1, self._form.count(":") + 1).T
        for index in np.flatnonzero(np.isinf(values)).tolist():
            if overflows((pair := pairs[index].as_py()).rpartition(":")[2]):
                where = f"{self.file.path}:{numbers[owners[index]]}"
                raise InputError(f"{where}: the value of {quoted(pair)} is too large for float64")
        features = Entries(owners, indices.astype(np.int64), values)
        columns = {_LABELS: labels, _FEATURES: features.summed(as_written=True)}
        if fields:
            columns[_FIELDS] = features._replace(values=fields[0]).summed(as_written=True, first_only=True)
        if LABEL_LISTS in wants.numbers:
            columns[LABEL_LISTS] = self._label_lists(labels.to_pylist(), numbers)
        return Block(self, numbers, columns)

    def _label_lists(self, labels: list[str], lines: Array) -> Entries:
        pairs = [(row, float(x)) for row, text in enumerate(labels) for x in text.split(",") if x]
        for row, label in pairs:
            if not (label.is_integer() and 0 <= label < 1e15):
                raise InputError(
                    f"{self.file.path}:{lines[row]}: where rows have several labels, each is the number of a "
                    f"class, from 0, and {label:g} is not"
                )
        rows, classes = np.array(pairs, np.int64).reshape(-1, 2).T
        return Entries(rows, classes, np.ones(len(rows))).summed(first_only=True)

    def _fault(self, row: str) -> str:
        words = re.findall(r"[^ \t]+", row)
        if ":" not in words[0] and not re.fullmatch(_LABEL_LIST, label := words.pop(0), re.ASCII):
            return f"a row's labels must be numbers with commas between them, not {quoted(label)}"
        if words and re.fullmatch(_QUERY, words[0]):
            del words[0]
        bad = next((word for word in words if not re.fullmatch(self._pair, word, re.ASCII)), row)
        hint = {2: "; for FIELD:INDEX:VALUE set `format: libffm`"}.get(bad.count(":"), "")
        hint = hint if self._form == "INDEX:VALUE" else ""
        return f"{quoted(bad)} is not {self._form}, with an index of 1 to 15 digits and a number{hint}"


def _booleans(flags: Any) -> Any:
    import pyarrow as pa

    return pa.Array.from_buffers(
        pa.bool_(), len(flags), [None, pa.py_buffer(np.packbits(flags, bitorder="little"))]
    )


def _kept(column: Any, flags: Any) -> Any:
    return column if flags.all() else column.filter(_booleans(flags))
