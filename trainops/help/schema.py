"""A JSON Schema of specs, for completion and checking in editors."""

from typing import Any

from trainops.base import dtypes
from trainops.base.dtypes import DType
from trainops.ops.registry import REQUIRED, Op, Parameter
from trainops.optim.family import FAMILIES
from trainops.spec.batching import BATCH_KEYS, VALIDATE_KEYS
from trainops.spec.catalogue import OPS
from trainops.spec.feeds import FEED_KEYS
from trainops.spec.loader import VERSION
from trainops.spec.model import TOP_KEYS
from trainops.spec.source import FORMATS
from trainops.spec.variables import KEYS, NAMED_INITS

Schema = dict[str, Any]

_EXPRESSION: Schema = {"type": ["string", "number", "boolean", "array"]}
# An editor reads 1e3 as text, and a name such as 010 as a number.
_TEXT: Schema = {"type": ["string", "number", "boolean"]}
_TEXTS: Schema = {"anyOf": [_TEXT, {"type": "array", "items": _TEXT}]}
_WHOLE: Schema = {"type": ["integer", "string"], "pattern": "^[-+]?[0-9]"}
_COUNT: Schema = {**_WHOLE, "minimum": 1}
_FLAG: Schema = {"enum": [True, False, "yes", "no", "on", "off"]}
_DTYPE: Schema = {"enum": list(dtypes.NAMES)}
_ENTRY: Schema = {"$ref": "#/definitions/entry"}

_SECTIONS = {
    "variables": "State that steps update and checkpoints keep.",
    "feeds": "Inputs: numbers, lists and files.",
    "batch": "Cuts some feeds together along their first axis, a batch to a step.",
    "ops": "The step, run from top to bottom.",
    "outputs": "What each record holds: a list of names, or a mapping to expressions.",
    "validate": "Infers on other data every so many steps, and records the results as val_NAME.",
    "seed": "Decides every random draw and shuffle. The default is 0.",
    "dtype": "The float type of variables and file feeds that state none. The default is float32.",
    "version": "The version of the spec language.",
}


def _record(keys: tuple[str, ...], known: dict[str, Schema], required: tuple[str, ...] = ()) -> Schema:
    return {
        "type": "object",
        "properties": {key: known[key] for key in keys},
        "required": list(required),
        "additionalProperties": False,
    }


def _named(value: Schema) -> Schema:
    return {"type": ["object", "null"], "additionalProperties": value}


def _or_short(record: Schema) -> Schema:
    return {"if": {"type": "object"}, "then": record}


def _argument(parameter: Parameter) -> Schema:
    if parameter.name == "optimizer":
        return {"enum": list(FAMILIES)}
    return _DTYPE if parameter.kind is DType else {"description": str(parameter)}


def _call(op: Op) -> Schema:
    known = {"op": {}, "when": _EXPRESSION, **{name: _argument(each) for name, each in op.parameters.items()}}
    required = tuple(name for name, each in op.parameters.items() if each.default is REQUIRED)
    chosen = {"properties": {"op": {"const": op.name}}}
    return {"if": chosen, "then": {**_record(tuple(known), known, required), "description": op.doc}}


def spec_schema() -> dict[str, Any]:
    """The JSON Schema (draft 7) of a spec, with every op and its arguments."""
    draws = _record(("normal", "uniform"), {"normal": _TEXT, "uniform": {"type": "array"}})
    init = {"anyOf": [{"enum": list(NAMED_INITS)}, _EXPRESSION, draws]}
    variable = {"shape": _EXPRESSION, "dtype": _DTYPE, "init": init, "key": _TEXT, "trainable": _FLAG}
    settings: dict[str, Schema] = {
        **dict.fromkeys(("file", "key", "column", "separator", "decimal"), _TEXT),
        **dict.fromkeys(("columns", "exclude", "vocabulary", "feeds"), _TEXTS),
        **dict.fromkeys(("buckets", "size", "every"), _COUNT),
        **dict.fromkeys(("header", "shuffle", "drop_remainder"), _FLAG),
        "skip": {**_WHOLE, "minimum": 0},
        "value": _EXPRESSION,
        "dtype": _DTYPE,
        "shape": {"type": "array"},
        "format": {"enum": list(FORMATS)},
    }
    feeds = _named(_or_short(_record(FEED_KEYS, settings)))
    outputs = {"anyOf": [_TEXTS, _named(_ENTRY)]}
    sections = {
        "variables": _named(_or_short(_record(KEYS, variable))),
        "feeds": feeds,
        "batch": _record(BATCH_KEYS, settings, ("feeds", "size")),
        "ops": _named(_ENTRY),
        "outputs": outputs,
        "validate": _record(VALIDATE_KEYS, {**settings, "feeds": feeds, "outputs": outputs}, ("every",)),
        "seed": _WHOLE,
        "dtype": {"enum": [name for name in dtypes.NAMES if "float" in name or "complex" in name]},
        "version": {"const": VERSION},
    }
    call = {"properties": {"op": {"enum": list(OPS)}}, "allOf": [_call(op) for op in OPS.values()]}
    value = _record(("value", "when"), {"value": _EXPRESSION, "when": _EXPRESSION}, ("value",))
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "trainops spec",
        **_record(TOP_KEYS, {key: {**sections[key], "description": text} for key, text in _SECTIONS.items()}),
        "definitions": {"entry": _or_short({"if": {"required": ["op"]}, "then": call, "else": value})},
    }
