"""Calls of the metrics. Run as a script, with scikit-learn installed, this records its answers to them."""

import json
from pathlib import Path

import numpy as np

ANSWERS = Path(__file__).with_name("scikit_learn.json")
ROWS = 203

# Golden-ratio sequences are the same in every NumPy, which its generators do not promise.
_A, _B, _C = (np.arange(1, ROWS + 1) ** power * 0.6180339887498949 % 1 for power in (1, 2, 3))
_SPREAD = np.stack([_A, _B, _C], 1)

DATA = {
    "y": (_A < 0.3) * 1.0,
    "signs": np.where(_A < 0.3, 1, -1),
    "none": np.zeros(ROWS),
    "score": _B - _A,
    "tied": np.round(_B - _A, 1),
    "flat": np.full(ROWS, 0.1),
    "weight": np.where(_B > 0.85, 0, 3 * _C),
    "guess": _B - _A > 0.1,
    "kind": np.array([0, 1, 2])[(_SPREAD * [2, 1, 1]).argmax(1)],
    "kind_guess": np.array([0, 1, 3])[(_SPREAD * [1, 1.5, 1]).argmax(1)],
    "chances": _SPREAD / _SPREAD.sum(1, keepdims=True),
    "tags": _SPREAD + _C[:, None] > 1,
    "amount": 1e6 + 10 * _A,
    "estimate": 1e6 + 10 * _A + 4 * _B - 1,
    "amounts": _SPREAD * [1, 10, 100],
    "estimates": _SPREAD * [1, 10, 100] + _B[:, None],
}

_RANKED = [
    *(("y", score, {}) for score in ("score", "tied", "flat", "guess")),
    ("signs", "tied", {}),
    ("tags", "chances", {}),
]
_CALLS = {
    "AUC": [*_RANKED, ("kind", "chances", {})],
    "AveragePrecision": [*_RANKED, ("kind", "chances", {}), ("none", "score", {})],
    "F1": [
        ("y", "guess", {}),
        ("y", "none", {}),
        ("none", "none", {}),
        *(("kind", "kind_guess", {"average": average}) for average in ("macro", "micro", "weighted")),
    ],
    "R2": [
        ("amount", "estimate", {}),
        ("amounts", "estimates", {}),
        ("none", "score", {}),
        ("none", "none", {}),
    ],
    "ConfusionMatrix": [
        ("y", "guess", {}),
        ("kind", "kind_guess", {}),
        ("kind", "kind_guess", {"num_classes": 5}),
    ],
}


def _written(op, labels, other, settings, weighted):
    named = [f"{key}={value!r}" for key, value in settings.items()] + ["weights=weight"] * weighted
    return f"{op}({', '.join([labels, other, *named])})"


CASES = {
    _written(op, *call, weighted): (op, *call, weighted)
    for op, calls in _CALLS.items()
    for call in calls
    for weighted in (False, True)
}


def _answer(op, labels, other, settings, weighted):
    from sklearn import metrics

    labels, other = DATA[labels], DATA[other]
    if op == "ConfusionMatrix":
        settings = {"labels": range(settings.get("num_classes", int(max(labels.max(), other.max())) + 1))}
    function = {
        "AUC": lambda *x, **named: metrics.roc_auc_score(*x, **named, multi_class="ovr"),
        "AveragePrecision": metrics.average_precision_score,
        "F1": metrics.f1_score,
        "R2": metrics.r2_score,
        "ConfusionMatrix": metrics.confusion_matrix,
    }[op]
    weights = DATA["weight"] if weighted else None
    return np.asarray(function(labels, other, sample_weight=weights, **settings)).tolist()


if __name__ == "__main__":
    lines = (f"  {json.dumps(text)}: {json.dumps(_answer(*case))}" for text, case in CASES.items())
    ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
