"""Calling the functions of `nn` and of `functions/`, and copying the latter into a spec."""

import functools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from trainops.interop.keras.settings import Settings, spelled
from trainops.ops.registry import REQUIRED
from trainops.spec import document, reading
from trainops.spec.functions import Functions
from trainops.spec.model import Function
from trainops.spec.syntax import Literal, unplaced

_FOLDER = Path(__file__).with_name("functions")
_NAME = re.compile(r"\bkeras\.\w+")
# Keras repeats these for each axis, where one number will do.
_BY_AXIS = ("kernel_size", "strides", "dilation_rate", "output_padding")


@functools.cache
def _sources() -> dict[str, str]:
    texts = (path.read_text("utf-8") for path in sorted(_FOLDER.glob("*.yaml")))
    blocks = (block for text in texts for block in re.split(r"\n+(?=  (?:\? )?keras\.)", text)[1:])
    return {_NAME.findall(block)[0]: block.rstrip() for block in blocks}


@functools.cache
def _functions() -> Functions:
    root = document.parse("\n".join(["define:", *_sources().values()]), "keras", _FOLDER)
    return Functions(reading.mapping(root, "a library").pairs["define"])


def function(name: str) -> Function:
    found = _functions().find(name)
    assert isinstance(found, Function), name
    return found


def written(name: str, /, *first: str, settings: Settings, **given: Any) -> str:
    """A call. Arguments after the `first` are `given`, where text is an expression, or else in `settings`."""
    arguments = list(first)
    for parameter in list(function(name).arguments.values())[len(first) :]:
        if parameter.name in given:
            value = given[parameter.name]
        elif parameter.default is REQUIRED:
            value = settings[parameter.name]
        else:
            value = settings.get(parameter.name)
        if parameter.name in _BY_AXIS and isinstance(value, list) and len(set(value)) == 1:
            value = value[0]
        is_expression = isinstance(value, str) and parameter.name in given
        text = value if is_expression else spelled(value)
        if parameter.default is REQUIRED:
            arguments.append(text)
        elif value is not None and not _is_default(text, unplaced(parameter.default)):
            arguments.append(f"{parameter.name}={text}")
    return f"{name}({', '.join(arguments)})"


def _is_default(text: str, default: Any) -> bool:
    return isinstance(default, Literal) and text.removesuffix(".0") == spelled(default.value).removesuffix(
        ".0"
    )


def definitions(texts: Iterable[str]) -> list[str]:
    """The source of each function that the texts call, and of those that it calls."""
    sources, needed = _sources(), set[str]()
    pending = list(texts)
    while pending:
        names = (sources.keys() & _NAME.findall(pending.pop())) - needed
        needed |= names
        pending += [sources[name] for name in names]
    return [source for name, source in sources.items() if name in needed]
