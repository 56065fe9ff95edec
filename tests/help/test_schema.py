import jsonschema
import pytest
import yaml

import trainops
from tests.docs.pages import DOCS, ROOT, blocks

VALIDATOR = jsonschema.Draft7Validator(trainops.spec_schema())
SOUND = {path.name: path.read_text() for path in sorted((ROOT / "configs").glob("*.yaml"))} | {
    text.split()[1]: text
    for page in ("spec.md", "functions.md")
    for text in blocks(DOCS / page, "yaml")
    if "ops:" in text
}
SOUND["tables"] = """
feeds:
  x: {columns: [a, "s_*"], missing: median, missing_marks: ["-"], scale: standard, encoding: cp1252}
  words: {column: b, vocabulary: learn, unknown: true, min_count: 2, split: words, quote: none}
batch: {file: [a.csv, b.csv], feeds: [x, words], size: 8}
ops:
  loss: {op: nn.Dense, x: x, units: 1, repeat: 2, key: "h.{i}"}
  train: {op: Minimize, loss: loss, optimizer: Lion, ema: 0.9, groups: [{match: "*/bias", lr: 0.1}]}
outputs: [{mean: loss}]
validate: {every: epoch, fold: [1, 5], minimize: loss, patience: 2, ema: true}
"""


def test_it_is_a_schema():
    jsonschema.Draft7Validator.check_schema(trainops.spec_schema())


@pytest.mark.parametrize("name", SOUND)
def test_sound_specs_pass(name):
    VALIDATOR.validate(yaml.safe_load(SOUND[name]))


@pytest.mark.parametrize(
    "text",
    [
        "variable: {}",
        "variables: {w: {shap: [2]}}",
        "variables: {w: {dtype: float}}",
        "variables: {w: {init: {gaussian: 1}}}",
        "feeds: {x: {colum: a}}",
        "feeds: {x: {format: excel}}",
        "{feeds: {x: [1]}, batch: {feeds: [x]}}",
        "{feeds: {x: [1]}, batch: {feeds: [x], size: 0}}",
        "{feeds: {x: [1]}, batch: {feeds: [x], size: many}}",
        "{feeds: {x: [1]}, batch: {feeds: [x], size: 1, shuffle: maybe}}",
        "ops: {a: {op: Reul, features: 1}}",
        "ops: {a: {op: Relu}}",
        "ops: {a: {op: Relu, features: 1, x: 1}}",
        "ops: {a: {op: Minimize, loss: 1.0, optimizer: SGD}}",
        "ops: {a: {op: Cast, x: 1, DstT: text}}",
        "ops: {a: {when: true}}",
        "validate: {}",
        "validate: {every: 1, ema: 0.9}",
        "define: {F(x): {return: x}}",
        "dtype: int32",
        "version: 2",
    ],
)
def test_what_trainops_refuses_fails(text):
    spec = yaml.safe_load(text)
    assert not VALIDATOR.is_valid(spec)
    with pytest.raises(trainops.InputError):
        trainops.check(trainops.load_spec(spec))
