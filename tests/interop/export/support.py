"""Exporting a spec, and running the model with ONNX's own evaluator."""

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

import trainops


class Exported:
    def __init__(self, spec, path="model.onnx", **options):
        self.made = trainops.export_model(spec, save=path, **options)
        self.proto = onnx.load(path)
        onnx.checker.check_model(self.proto, full_check=True)
        self._evaluator = ReferenceEvaluator(self.proto)

    def __call__(self, feeds):
        with np.errstate(all="ignore"):
            values = self._evaluator.run(None, {name: feeds[name] for name in self.made.inputs})
        return dict(zip(self.made.outputs, values, strict=True))

    @property
    def operators(self):
        return [node.op_type for node in self.proto.graph.node]


def assert_same(found, expected, tolerance=1e-5):
    assert list(found) == list(expected)
    for name, value in expected.items():
        if value.dtype.kind in "OTU":
            assert found[name].tolist() == value.tolist(), name
            continue
        assert (found[name].dtype, found[name].shape) == (value.dtype, value.shape), name
        np.testing.assert_allclose(found[name], value, tolerance, tolerance, err_msg=name)


def assert_gives_what_infer_does(model, spec, feeds, restore=None):
    inferred = trainops.evaluate(trainops.load_spec(spec, feeds=feeds), restore=restore, engine="numpy")
    assert_same(model(feeds), inferred.values)
