import pytest

import trainops
from tests.docs.pages import DOCS
from trainops.optim.family import FAMILIES
from trainops.spec.catalogue import OPS


def test_the_page_is_up_to_date():
    is_current = (DOCS / "ops.md").read_text() == trainops.describe_ops(markdown=True) + "\n"
    assert is_current, "run: trainops ops --markdown > docs/ops.md"


def test_every_op_is_listed_once():
    page, listing = " ".join(trainops.describe_ops(markdown=True).split()), trainops.describe_ops()
    assert [op.name for op in OPS.values() if op.signature not in page] == []
    assert [name for name in OPS if listing.count(f"\n  {name} ") != 1] == []
    assert all(name in listing.partition("\nOptimizers\n")[2] for name in FAMILIES)


def test_one_op():
    text = trainops.describe_ops("ResourceApplyProximalGradientDescent")
    assert text.startswith(
        "ResourceApplyProximalGradientDescent(var, alpha, l1, l2, delta, use_locking=false)"
    )
    assert "soft(x, c) =" in text and "runs at every step" in text


def test_one_optimizer():
    text = trainops.describe_ops("Adam")
    assert "Settings: lr=0.001, beta1=0.9, beta2=0.999, epsilon=1e-08, use_nesterov=false" in text
    assert "Slots: m=0, v=0" in text


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("adam", "Adam"), ("conv2d", "Conv2D"), ("reduce_sum", "Sum"), ("sparse_reduce_sum", "SparseReduceSum")],
)
def test_an_unknown_name(typed, meant):
    with pytest.raises(trainops.InputError, match=f"did you mean '{meant}'"):
        trainops.describe_ops(typed)
