import numpy as np
import pytest

import trainops

HUGE = 2**62


@pytest.mark.parametrize(
    ("line", "named"),
    [
        (f"variables: {{v: {{shape: [0, {HUGE}]}}}}", "variable 'v'"),
        (f"ops: {{v: 'Fill([0, {HUGE}], 1.0)'}}", "'v'"),
        (f"ops: {{v: 'Zeros([{2**31}, 0, {2**31}])'}}", "'v'"),
        (f"ops: {{v: 'Reshape([], [0, {HUGE}])'}}", "'v'"),
        (f"ops: {{v: 'Tile([[step]], [0, {HUGE}])'}}", "'v'"),
        ("feeds: {v: {file: deep.npy}}", r"feed 'v' \(.*deep\.npy\)"),
    ],
)
def test_a_shape_that_no_tensor_may_have_is_refused_at_its_place(tmp_path, line, named):
    np.save(tmp_path / "deep.npy", np.ones([1] * 17))
    (tmp_path / "s.yaml").write_text(f"outputs: [v]\n{line}")
    with pytest.raises(trainops.InputError, match=rf"s\.yaml:2: {named}.*16 axes and 2\*\*48 elements"):
        trainops.Run(trainops.load_spec(tmp_path / "s.yaml"), engine="numpy")


def test_an_empty_tensor_may_have_a_very_long_axis():
    spec = trainops.load_spec({"variables": {"v": {"shape": [0, 2**58]}}, "outputs": {"total": "Sum(v)"}})
    assert trainops.evaluate(spec, engine="numpy").values == {"total": 0}
