"""Learning vocabularies, and giving texts their codes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from trainops.base.dtypes import INT64, Array
from trainops.data.messages import listed, quoted
from trainops.data.schema import Encoding
from trainops.data.sparse import Entries
from trainops.data.table.cells import Typed, as_typed, canonical, loosely
from trainops.data.table.parse.entries import EntryWriter
from trainops.data.table.stash import Stash, StashWriter, slices
from trainops.data.table.texts import UNSEEN, TextRules
from trainops.errors import did_you_mean, printable

_TEXTS_COMPARED = 2000


def learn_texts(encoding: Encoding, parsed: Stash, training: Array | None) -> Encoding:
    counts = np.zeros(len(parsed.facts["texts"]), INT64)
    for rows, entries in _entries(parsed):
        kept = slice(None) if training is None else training[rows][entries.rows]
        np.add.at(counts, entries.columns[kept], entries.values[kept].astype(INT64))
    rules, totals = TextRules(encoding), [Counter[str]() for _ in encoding.columns]
    for index, cell, count in zip(
        parsed.facts["owners"], parsed.facts["texts"], counts.tolist(), strict=True
    ):
        totals[index][rules.text(cell)] += count
    learnt = (sorted(text for text, count in each.items() if count >= encoding.min_count) for each in totals)
    return replace(encoding, learnt_texts=tuple(map(tuple, learnt)))


def codes_of(encoding: Encoding, parsed: Stash) -> Array:
    """The code of each text that was parsed."""
    texts = list(parsed.facts["texts"])
    for place in parsed.facts["typed"]:
        texts[place] = Typed(texts[place])
    codes = map(TextRules(encoding).code, parsed.facts["owners"], texts)
    return np.fromiter(codes, encoding.code_dtype, len(texts))


def first_respelling(encoding: Encoding, parsed: Stash, codes: Array) -> tuple[int, str, str] | None:
    """A column, a text that is unknown in it, and a known one that differs only in its spelling."""
    owners = np.array(parsed.facts["owners"])
    for index, texts in enumerate(encoding.vocabularies):
        unknown = np.flatnonzero((owners == index) & (codes == encoding.starts[index] + len(texts)))
        if len(unknown) and len(texts) <= _TEXTS_COMPARED:
            known = {as_typed(loosely(text)): text for text in texts if text}
            for place in unknown[:_TEXTS_COMPARED].tolist():
                text = canonical(parsed.facts["texts"][place])
                if (value := as_typed(loosely(text))) and value in known:
                    return index, text, known[value]
    return None


def first_unseen(parsed: Stash, codes: Array, used: Array | None) -> tuple[int, int, str] | None:
    """The row, the column and the text of the first cell that has no code."""
    for rows, entries in _entries(parsed) if UNSEEN in codes else ():
        unseen = (codes[entries.columns] == UNSEEN) & (used is None or used[rows][entries.rows])
        if unseen.any():
            row, text = entries.rows[first := unseen.argmax()], entries.columns[first]
            return rows.start + int(row), parsed.facts["owners"][text], parsed.facts["texts"][text]
    return None


def describe_unseen(encoding: Encoding, index: int, cell: str) -> str:
    known, text = encoding.vocabularies[index], cell.strip()
    hint = printable(did_you_mean(text, known[:10_000])) or f" [{listed(known)}]"
    whose = "the vocabulary of the training rows" if encoding.vocabulary == "learn" else "the vocabulary"
    return (
        f"{quoted(text) if text else 'an empty cell'} is not in {whose}{hint}\n"
        "Training with `unknown: true` gives such texts a code."
    )


def write_codes(parsed: Stash, codes: Array, writer: StashWriter) -> None:
    """Rows that are left out may have texts with no code. They get 0, which nothing reads."""
    codes = codes.clip(0)
    if "indptr" in parsed.arrays:
        sparse = EntryWriter(writer)
        for rows, entries in _entries(parsed):
            coded = entries._replace(columns=codes[entries.columns].astype(INT64))
            sparse.append(coded.summed(), rows.stop - rows.start)
    else:
        for rows in slices(*(values := parsed.arrays["values"]).shape):
            writer.append(values=codes[values[rows]])


def _entries(parsed: Stash) -> Iterator[tuple[slice, Entries]]:
    """Each block of rows, with its texts as the columns of a sparse matrix of counts."""
    values = parsed.arrays["values"]
    if (indptr := parsed.arrays.get("indptr")) is None:
        for rows in slices(*values.shape):
            texts = values[rows].reshape(-1)
            yield rows, Entries(np.arange(len(texts)) // values.shape[1], texts, np.ones(len(texts)))
        return
    for rows in slices(len(indptr) - 1, len(values) // (len(indptr) - 1)):
        counts, held = (
            np.diff(indptr[rows.start : rows.stop + 1]),
            slice(indptr[rows.start], indptr[rows.stop]),
        )
        yield (
            rows,
            Entries(np.arange(len(counts)).repeat(counts), parsed.arrays["columns"][held], values[held]),
        )
