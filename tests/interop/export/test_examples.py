"""Each example that predicts, exported from its checkpoint alone and fed as the model's metadata says."""

import csv
import json
import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import xxhash

import trainops
from tests.interop.export.support import Exported, assert_same

OF_TABLES = {
    "digits": ["logits"],
    "digits_mlp": ["logits", "predicted"],
    "digits_conv": ["logits"],
    "resnet20": ["logits"],
    "clicks_ftrl": ["probability"],
    "ratings_mf": ["predicted"],
    "houses_mixed": ["price"],
    "outfits_fm": ["logits"],
    "reviews_words": ["logits", "verdict"],
}
OF_TEXTS = {
    "char_lstm": {"units": 8},
    "char_transformer": {"width": 8},
    "gpt2": {"words": 256, "places": 64, "width": 8, "heads": 2, "layers": 1},
}
ROWS = 7


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(name, **options):
    spec = trainops.load_spec(trainops.copy_example(name, "example")[0], **options)
    trainops.train(spec, n=1, save="m.h5", out="m.jsonl", engine="numpy")
    return spec


def padded(name, rows):
    """The two inputs of a sparse feed, from each row's values by index."""
    entries = [[*row.items(), *[(0, 0)] * (max(map(len, rows)) - len(row))] for row in rows]
    indices, values = np.moveaxis(np.array(entries, np.float32), -1, 0)
    return {f"{name}/indices": indices.astype(np.int64), f"{name}/values": values}


def from_cells(name, facts, rows, declared):
    def code(i, text):
        if "buckets" in facts:
            return xxhash.xxh3_64_intdigest((facts["prefixes"][i] + text).encode()) % facts["buckets"]
        if "vocabularies" in facts:
            return facts["vocabularies"][i].get(text, facts["unknown"][i])
        return float({"NA": "nan", "": "nan", "?": "nan", "False": 0, "True": 1}.get(text, text))

    cells = [[row[column] for column in facts["columns"]] for row in rows]
    if "split" in facts:
        words = [re.findall(r"\w+", text.lower()) for (text,) in cells]
        return padded(name, [Counter(code(0, word) for word in each) for each in words])
    values = np.array([[code(*cell) for cell in enumerate(row)] for row in cells], declared.partition("[")[0])
    return {name: values if "," in declared else values[:, 0]}


def inputs_for(model, path):
    lines = path.read_text().splitlines()
    if path.suffix == ".svm":
        pairs = [[entry.split(":") for entry in line.split()[1:]] for line in lines]
        return padded("x", [{int(index): float(value) for index, value in row} for row in pairs])
    (entry,) = model.proto.metadata_props
    rows, inputs = list(csv.DictReader(lines)), {}
    for name, facts in json.loads(entry.value).items():
        inputs |= from_cells(name, facts, rows, model.made.inputs.get(name))
    return inputs


def test_only_the_examples_that_predict_nothing_are_left_out():
    assert set(trainops.list_examples()) - {*OF_TABLES, *OF_TEXTS} == {"sparse_proximal", "stale_gradient"}


@pytest.mark.parametrize(("name", "fetch"), OF_TABLES.items())
def test_a_model_of_a_table_gives_what_infer_does(name, fetch):
    # The gradients of 21 convolutions take seconds to trace.
    only_head = {"ops.train.var_list": ["logits/*"]} if name == "resnet20" else {}
    spec = train(name, settings={"batch.size": 2, "validate": None, **only_head})
    file = spec.feeds[spec.batch.feeds[0]].file
    rows = Path(f"rows{file.suffix}")
    rows.write_text("".join(file.read_text().splitlines(True)[: ROWS + (file.suffix == ".csv")]))
    shutil.rmtree("example")
    model = Exported("m.h5", fetch=fetch)
    assert all("[batch" in each for each in model.made.inputs.values())
    inferred = trainops.evaluate("m.h5", data=rows, fetch=fetch, engine="numpy").values
    assert len(inferred[fetch[0]]) == ROWS
    assert_same(model(inputs_for(model, rows)), inferred)


@pytest.mark.parametrize(("name", "feeds"), OF_TEXTS.items())
def test_a_language_model_takes_any_prompts(name, feeds):
    train(name, feeds=feeds)
    shutil.rmtree("example")
    options = {"fetch": ["logits"], "settings": {"ops.ids": "prompt"}}
    model = Exported("m.h5", **options)
    assert model.made.inputs == {"prompt": "int64[batch, prompt_1]"}
    for shape in (1, 1), (3, 17):
        given = {"prompt": np.random.default_rng(0).integers(256, size=shape)}
        assert_same(model(given), trainops.evaluate("m.h5", feeds=given, engine="numpy", **options).values)


def test_a_text_that_is_gone_may_have_to_be_long():
    text = np.fromfile(train("char_lstm", feeds={"units": 2}).feeds["text"].file, np.uint8)
    shutil.rmtree("example")
    inferred = trainops.evaluate("m.h5", feeds={"text": text}, fetch=["logits"], engine="numpy").values
    assert_same(Exported("m.h5", fetch=["logits"])({"text": text}), inferred)
