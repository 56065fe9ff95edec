import numpy as np
import pytest

import trainops
from tests.compiler.engine.support import compute
from tests.engines import ENGINES

pytestmark = pytest.mark.parametrize("engine", ENGINES)


@pytest.mark.parametrize("row", [[], [20]])
def test_one_index_broadcast_to_many_visits_its_row_each_time(row, engine):
    spec = {
        "variables": {"w": {"shape": [3, *row]}, "table": {"shape": [3, *row]}},
        "ops": {"ids": "Fill([100], step)", "add": "ScatterAdd(w, ids, 1.0)"},
        "outputs": {"w": "w", "g": "Gradient(Sum(table[ids]), table)"},
    }
    (record,) = trainops.Run(trainops.load_spec(spec), engine=engine).step()
    for name in "wg":
        assert record[name].reshape(3, -1).T.tolist() == [[0, 100, 0]] * max([1, *row])


def test_an_index_that_is_never_used_is_never_followed(engine):
    got = compute({"sum": "Sum(table[Fill([0], wild)])"}, engine, table=np.ones(4), wild=2**50)
    assert got["sum"] == 0


@pytest.mark.parametrize("index", [-1, 4, 2**40, -(2**63)])
@pytest.mark.parametrize(
    "use",
    [
        "table[ids]",
        "Gradient(Sum(table[ids]), table)",
        "GatherNd(table, ids[:, null])",
        "Slice(table, ids[1:], [1])",
    ],
)
def test_an_index_out_of_range_is_named_before_memory_is_touched(use, index, engine):
    with pytest.raises(trainops.RunError, match=rf"step 1: .*index {index} is not in \[0, 4\)"):
        compute({"out": use}, engine, table=np.ones(4), ids=[0, index])


def test_a_reshape_may_name_another_varying_length_if_they_turn_out_equal(engine):
    outputs = {"out": "Reshape(Unique(a), Shape(Unique(b)))"}
    assert compute(outputs, engine, a=[5, 5, 6], b=[1, 2, 1])["out"].tolist() == [5, 6]
    with pytest.raises(trainops.RunError, match="length of 2, not 3"):
        compute(outputs, engine, a=[5, 5, 6], b=[1, 2, 3])
