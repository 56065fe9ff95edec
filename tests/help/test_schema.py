import jsonschema
import pytest
import yaml

import trainops
from tests.docs.pages import DOCS, ROOT, blocks

VALIDATOR = jsonschema.Draft7Validator(trainops.spec_schema())
SOUND = {path.name: path.read_text() for path in sorted((ROOT / "configs").glob("*.yaml"))} | {
    text.split()[1]: text for text in blocks(DOCS / "spec.md", "yaml") if "ops:" in text
}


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
        "dtype: int32",
        "version: 2",
    ],
)
def test_what_trainops_refuses_fails(text):
    spec = yaml.safe_load(text)
    assert not VALIDATOR.is_valid(spec)
    with pytest.raises(trainops.InputError):
        trainops.check(trainops.load_spec(spec))
