"""A JSON Schema of specs, for completion and checking in editors."""

from typing import Any

from trainops.base import dtypes
from trainops.base.dtypes import DType
from trainops.ops.registry import REQUIRED, Parameter, Signature
from trainops.optim.family import FAMILIES
from trainops.spec.batching import BATCH_KEYS, VALIDATE_KEYS
from trainops.spec.catalogue import OPS
from trainops.spec.feeds import FEED_KEYS, FILLS, SCALES
from trainops.spec.functions import FUNCTION_KEYS, library
from trainops.spec.limits import MAX_SHARDS
from trainops.spec.loader import VERSION
from trainops.spec.model import SEMANTICS, TOP_KEYS
from trainops.spec.source import FORMATS
from trainops.spec.variables import DRAWS, KEYS, NAMED_INITS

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
    "include": "Other specs, which come first. What this one names too is replaced in its place.",
    "define": "Functions, each under its signature, such as Swish(x, beta=1).",
    "variables": "State that steps update and checkpoints keep.",
    "feeds": "Inputs: numbers, lists and files.",
    "batch": "Cuts some feeds together along their first axis, a batch to a step.",
    "ops": "The step, run from top to bottom.",
    "outputs": "What each record holds: a list of names, or a mapping to expressions.",
    "validate": "Infers on other data at intervals, and records the results as val_NAME.",
    "seed": "Decides every random draw and shuffle. The default is 0.",
    "dtype": "The float type of variables and file feeds that state none. The default is float32.",
    "semantics": "With tensorflow, integers wrap round as TensorFlow's do. The default is exact.",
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


def _one_of(names: list[str]) -> Schema:
    """Any text, since a spec may define more, but these are offered."""
    return {"anyOf": [{"enum": names}, {"type": "string"}]}


def _optimizers() -> list[str]:
    return [*FAMILIES, *library("optimizers").optimizer_names()]


def _argument(parameter: Parameter) -> Schema:
    if parameter.name == "optimizer":
        return _one_of(_optimizers())
    return _DTYPE if parameter.kind is DType else {"description": parameter.name}


def _call(callee: Signature) -> Schema:
    parameters = callee.parameters
    known = {"op": {}, "when": _EXPRESSION, **{name: _argument(each) for name, each in parameters.items()}}
    required = tuple(name for name, each in parameters.items() if each.default is REQUIRED)
    arguments = {**_record(tuple(known), known, required), "additionalProperties": "optimizer" in parameters}
    chosen = {"properties": {"op": {"const": callee.name}}}
    return {"if": chosen, "then": {**arguments, "description": f"{callee.signature}\n\n{callee.doc}"}}


def _without_functions(callees: list[Signature]) -> Schema:
    """A spec that defines and includes nothing can name only what is built in."""
    settings = [*OPS["Minimize"].parameters, "grads", *sorted(library("optimizers").optimizer_settings())]
    entry = {
        "properties": {"op": {"enum": [each.name for each in callees]}, "optimizer": {"enum": _optimizers()}},
        "dependencies": {"optimizer": {"propertyNames": {"enum": ["op", "when", *settings]}}},
    }
    return {
        "if": {"anyOf": [{"required": ["define"]}, {"required": ["include"]}]},
        "else": {"properties": {"ops": {"additionalProperties": entry}}},
    }


def spec_schema() -> dict[str, Any]:
    """The JSON Schema (draft 7) of a spec, with every op and its arguments."""
    draws = _record(tuple(DRAWS), {**dict.fromkeys(DRAWS, _TEXT), "uniform": {"type": "array"}})
    init = {"anyOf": [{"enum": list(NAMED_INITS)}, _EXPRESSION, draws]}
    variable = {"shape": _EXPRESSION, "dtype": _DTYPE, "init": init, "key": _TEXT}
    variables = _named(_or_short(_record(KEYS, {**variable, "trainable": _TEXT, "when": _TEXT})))
    body: dict[str, Schema] = {"doc": _TEXT, "variables": variables, "ops": _named(_ENTRY), "returns": {}}
    function = {"if": {"required": ["op"]}, "then": _ENTRY, "else": _record(FUNCTION_KEYS, body)}
    settings: dict[str, Schema] = {
        **dict.fromkeys(("key", "column", "separator", "decimal", "split", "encoding", "quote"), _TEXT),
        **dict.fromkeys(("file", "columns", "exclude", "missing_marks", "vocabulary", "feeds"), _TEXTS),
        **dict.fromkeys(("buckets", "min_count", "size", "patience"), _COUNT),
        **dict.fromkeys(("header", "unknown", "shuffle", "drop_remainder", "ema"), _FLAG),
        **dict.fromkeys(("minimize", "maximize"), _TEXT),
        "holdout": {"type": ["number", "string"], "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        "fold": {"type": "array", "items": _WHOLE, "minItems": 2, "maxItems": 2},
        "every": {"anyOf": [_COUNT, {"const": "epoch"}]},
        "missing": {"anyOf": [{"enum": list(FILLS)}, {**_WHOLE, "type": ["number", "string"]}]},
        "scale": {"enum": list(SCALES)},
        "shards": {**_COUNT, "maximum": MAX_SHARDS},
        "skip": {**_WHOLE, "minimum": 0},
        "value": _EXPRESSION,
        "dtype": _DTYPE,
        "shape": {"type": "array"},
        "format": {"enum": list(FORMATS)},
    }
    feeds = _named(_or_short(_record(FEED_KEYS, settings)))
    mean = _record(("mean", "when"), {"mean": _EXPRESSION, "when": _EXPRESSION}, ("mean",))
    listed = {"type": "array", "items": {"anyOf": [_TEXT, mean]}}
    outputs = {"anyOf": [_TEXT, listed, _named({"anyOf": [mean, _ENTRY]})]}
    sections = {
        "include": _TEXTS,
        "define": _named(_or_short(function)),
        "variables": variables,
        "feeds": feeds,
        "batch": _record(BATCH_KEYS, settings, ("feeds", "size")),
        "ops": _named(_ENTRY),
        "outputs": outputs,
        "validate": _record(VALIDATE_KEYS, {**settings, "feeds": feeds, "outputs": outputs}, ("every",)),
        "seed": _WHOLE,
        "dtype": {"enum": [name for name in dtypes.NAMES if "float" in name or "complex" in name]},
        "semantics": {"enum": list(SEMANTICS)},
        "version": {"const": VERSION},
    }
    callees = [*OPS.values(), *library("nn").read_all()]
    names = _one_of([each.name for each in callees])
    call = {"properties": {"op": names}, "allOf": [_call(each) for each in callees]}
    value = _record(("value", "when"), {"value": _EXPRESSION, "when": _EXPRESSION}, ("value",))
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "trainops spec",
        **_record(TOP_KEYS, {key: {**sections[key], "description": text} for key, text in _SECTIONS.items()}),
        **_without_functions(callees),
        "definitions": {"entry": _or_short({"if": {"required": ["op"]}, "then": call, "else": value})},
    }
