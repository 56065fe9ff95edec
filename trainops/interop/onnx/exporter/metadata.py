"""What a model says about the tables that its inputs come from, for whoever must make those inputs."""

import json
from collections.abc import Iterable
from typing import Any

from trainops.data.schema import Encoding
from trainops.data.table.texts import TextRules
from trainops.interop.onnx.exporter.inputs import Input


def table_metadata(inputs: Iterable[Input]) -> dict[str, str]:
    tables = {each.feed.name: _described(each.encoding) for each in inputs if each.encoding}
    return {"tables": json.dumps(tables, ensure_ascii=False)} if tables else {}


def _described(encoding: Encoding) -> dict[str, Any]:
    facts: dict[str, Any] = {"columns": [column.label for column in encoding.columns]}
    if encoding.kind == "vocabulary":
        ranges = list(zip(encoding.vocabularies, encoding.starts, strict=True))
        facts["vocabularies"] = [{text: i for i, text in enumerate(texts, start)} for texts, start in ranges]
        facts["unknown"] = [start + len(texts) for texts, start in ranges] if encoding.unknown else None
    if encoding.buckets:
        facts |= {"buckets": encoding.buckets, "prefixes": TextRules(encoding).prefixes}
    facts |= {"split": encoding.split, "missing_marks": encoding.missing_marks}
    facts["size"] = encoding.size if encoding.is_sparse else None
    return {name: value for name, value in facts.items() if value is not None}
