"""Random programs give, train and save the same whether their knobs are constants or known only in a step."""

from random import Random

import numpy as np
import pytest

from tests.numerics.support import saved
from tests.ops.support import start

PROGRAMS = 40

KNOBS = {
    "p": ("bool", [False, True]),
    "q": ("bool", [False, True]),
    "mask": ("bool", [[False] * 3, [True] * 3, [True, False, True]]),
    "s": ("float32", [0, 1, -1, 0.5, 2]),
    "row": ("float32", [[0, 0, 0], [1, 1, 1], [0, 2, -0.5]]),
    "n": ("int32", [0, 1, 2]),
    "ids": ("int64", [[0, 0, 0], [0, 1, 2], [1, 1, 2]]),
}
CONDITIONS = ["p", "not q", "p and q", "p or step > 1", "q and step < 3", "s > 0", "n == 1", "Any(mask)"]
# Each makes three values out of the vectors {a} and {b} and the condition {c}.
FORMS = [
    *["{a} * s", "{a} * row + {b}", "{a} * ({c}) + {b}", "{a} ** n", "Abs({a}) ** s", "{a} / (n + 1)"],
    *[
        "Tanh({a}) - {b}",
        "Maximum({a}, row)",
        "ClipByValue({a}, s, s + n)",
        "{a} * {b}[n]",
        "Roll({a}, n, 0)",
    ],
    *["SelectV2({c}, {a}, {b})", "SelectV2(mask, {a}, {b})", "SelectV2({c}, Sqrt(Abs({a}) + 1), s * row)"],
    *[
        "Merge([Switch({a}, {c}).output_true, {b}])",
        "{a}[ids]",
        "table[ids][:, n] * {a}",
        "table[n, 0] + {a}",
    ],
    *["MulNoNan({a}, s)", "DivNoNan({a}, row)", "Xlogy(row, {a} * {a} + 1)", "Dropout({a}, n / 4, {c})"],
    *["{b} + Sum({a}[:n])", "{b} + Sum(TopKV2({a}, n))", "{b} + Sum(SegmentMean({a}, ids))"],
    *["UnsortedSegmentSum({a}, ids - n, 3)", "{b} + Sum({a}[Where(mask)[:, 0]])", "{a} * OneHot(n, 3)"],
    *["Cumprod({a} * row)", "{a} * StopGradient({b} * s)", "{b} + Sum(Gradient(SelectV2({c}, u * u, v), u))"],
]
OPTIMIZERS = [
    {"optimizer": "GradientDescent"},
    {"optimizer": "Momentum", "momentum": "Abs(s) / 4"},
    {"optimizer": "Adam"},
    {"optimizer": "Adam", "lazy": True},
    {"optimizer": "Adagrad"},
    {"optimizer": "RMSProp"},
]
STAGES = {"weight_decay": ["0.5", "n / 4"], "clip_norm": ["n + 1"], "accumulate": [2], "when": CONDITIONS}
VARIABLES = {"u": [1.0, -2, 0.5], "v": [0.0, 3, 3], "w": [-1.0, 0.25, 2], "table": np.eye(4, 3).tolist()}


def program(random):
    ops, vectors = {}, ["u", "v", "w"]
    for i in range(random.randint(2, 5)):
        a, b = vectors[-1] if i else random.choice(vectors), random.choice(vectors)
        value = random.choice(FORMS).format(a=a, b=b, c=random.choice(CONDITIONS))
        if random.random() < 0.3:
            ops[f"maybe{i}"] = {"value": value, "when": random.choice(CONDITIONS)}
            value = f"Merge([maybe{i}, {random.choice(vectors)}])"
        ops[f"x{i}"] = value
        vectors.append(f"x{i}")
    ops["loss"] = f"Sum(Sin({vectors[-1]}))"
    stages = {name: random.choice(values) for name, values in STAGES.items() if random.random() < 0.4}
    ops["train"] = {"op": "Minimize", "loss": "loss", "lr": 0.125, **random.choice(OPTIMIZERS), **stages}
    ops["bump"] = {"value": "AssignAdd(w, row)", "when": random.choice(CONDITIONS)}
    return {"ops": ops, "outputs": list(ops.keys() - {"train"})}


def outcome(spec, knobs, constant, path):
    feeds = {name: {"value": knobs[name], "dtype": KNOBS[name][0]} for name in constant}
    held = {name: {"init": knobs[name], "dtype": KNOBS[name][0], "trainable": False} for name in KNOBS}
    variables = VARIABLES | {name: x for name, x in held.items() if name not in constant}
    run = start(feeds=feeds, variables=variables, **spec)
    records = [
        {name: (x.dtype, x.tolist()) for name, x in each.items() if name != "step"} for each in run.step(3)
    ]
    return records, {key: x for key, x in saved(run, path).items() if key not in KNOBS}


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_folding_changes_nothing(seed, tmp_path):
    random = Random(seed)
    spec, knobs = program(random), {name: random.choice(values) for name, (_, values) in KNOBS.items()}
    constant = [name for name in KNOBS if random.random() < 0.8]
    np.testing.assert_equal(
        outcome(spec, knobs, constant, tmp_path / "folded.npz"),
        outcome(spec, knobs, [], tmp_path / "not.npz"),
    )
