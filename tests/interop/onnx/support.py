"""Importing a model that is in memory, and running the result."""

import numpy as np
from onnx import numpy_helper, parser

import trainops


def imported(model, folder, **options):
    """Writes model.onnx, model.yaml and model.h5."""
    (folder / "model.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return trainops.import_model(
        folder / "model.onnx", spec=folder / "model.yaml", save=folder / "model.h5", **options
    )


def outputs_of(folder, feeds, engine="numpy", restore="model.h5"):
    spec = trainops.load_spec(folder / "model.yaml", feeds=feeds)
    return trainops.evaluate(spec, restore=folder / restore, engine=engine).values


def parsed(text, opset=18, **initializers):
    """A model from ONNX's text form."""
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>\n{text}')
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(x), name) for name, x in initializers.items()
    )
    return model
