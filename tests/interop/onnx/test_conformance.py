"""A seeded sample of ONNX's own cases. conformance.py runs them all."""

import pkgutil
import random

from onnx.backend.test.case import node

from tests.interop.onnx.conformance import cases, check

# These take seconds to make their cases.
SLOW = {"lppool", "maxpool", "image_decoder"}
UNSUPPORTED = """Adagrad Adam ArrayFeatureExtractor Binarizer BitCast DeformConv Det MelWeightMatrix Momentum
NonMaxSuppression RoiAlign TfIdfVectorizer TreeEnsemble Unique"""
REFUSED_FORMS = ("reduction_mul", "scatternd_multiply", "test_scan_sum", "is_1_ceil_mode_is_True", "3d_align")


def test_a_seeded_sample_passes(tmp_path):
    found = cases([each.name for each in pkgutil.iter_modules(node.__path__) if each.name not in SLOW])
    supported = [
        case
        for case in sorted(found, key=lambda case: case.name)
        if case.model.graph.node[0].op_type not in UNSUPPORTED.split()
        if not any(form in case.name for form in REFUSED_FORMS)
    ]
    for case in random.Random(0).sample(supported, 120):
        # A DFT's axis must be a constant.
        stored = "dft" in case.name or len(case.name) % 4 == 0
        assert check(case, tmp_path, stored=stored) is None, case.name
