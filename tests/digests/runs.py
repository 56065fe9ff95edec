"""The runs whose bits are on record. Each gives a digest for each of its parts."""

import functools
import json
import tempfile
from pathlib import Path

import numpy as np
import xxhash

import trainops
from tests.digests.every_op import FLOATS, EveryOp
from tests.reference import tiny_gpt2
from tests.reference.case import Draws
from trainops.checkpoint import open_checkpoint

RECORD = Path(__file__).with_name("digests.json")

_FUNCTIONS = "Exp Expm1 Log Log1p Tanh Sinh Cosh Erf Sin Cos Tan Asin Acos Atan Rsqrt Round"
_OPTIMIZERS = "Adam RMSProp Lion Lamb Nadam Adafactor Muon"
_TABLE = {"missing": "mean", "scale": "standard"}


def recorded():
    return json.loads(RECORD.read_text())


def _digest(values):
    digest = xxhash.xxh3_64()
    for x in map(np.asarray, values):
        digest.update(f"{x.dtype.name}{x.shape}".encode() + x.tobytes())
    return digest.hexdigest()[:8]


def _steps(spec, count, **options):
    """The records, and the checkpoint's tensors."""
    with trainops.Run(spec, nan="allow", **options) as run, tempfile.TemporaryDirectory() as folder:
        records = run.step(count)
        run.save(path := Path(folder, "last.h5"))
        with open_checkpoint(path) as saved:
            return records, [saved.read(key) for key in sorted(saved.entries)]


def _whole(spec, **options):
    records, tensors = _steps(spec, 2, **options)
    return {"records": _digest(x for each in records for x in each.values()), "checkpoint": _digest(tensors)}


def example(name, **options):
    """Two steps, without the validation that they would not reach. GPT-2 is made small."""
    with tempfile.TemporaryDirectory() as folder:
        path, feeds = trainops.copy_example(name, folder)[0], tiny_gpt2.FEEDS if name == "gpt2" else None
        return _whole(trainops.load_spec(path, feeds=feeds, settings={"validate": "null"}), **options)


def every_op(turn, **options):
    writer = EveryOp(turn)
    (record,), tensors = _steps(trainops.load_spec(writer.spec), 1, **options)
    parts = {op: _digest(record[x] for x in names if x in record) for op, names in writer.names.items()}
    return parts | {"checkpoint": _digest(tensors)}


def long_tensors(dtype, **options):
    """Long enough to fill any vector and block, with ragged ends, zeros of both signs, infinities and NaN."""
    draw = Draws(1)
    anything = np.random.RandomState(0).randint(0, 256, 203 * dtype.itemsize, np.uint8).view(dtype)
    x = np.concatenate([anything, draw(800, low=-9, high=9, dtype=dtype), np.array([0, -0.0, np.inf], dtype)])
    arrays = {"x": x, "y": x[::-1], "a": draw(3, 37, 601, dtype=dtype), "b": draw(601, 70, dtype=dtype)}
    outputs = [f"{op}(x)" for op in _FUNCTIONS.split()] + ["x ** y", "Atan2(x, y)", "x % y", "Cast(x, int32)"]
    outputs += ["Maximum(x * 0, -y * 0)", "Max(a * 0, 2)", "SegmentMax(b * 0, Range(0, 601) // 9)"]
    outputs += ["a @ b", "a[:n] @ b", "a @ b[:, 0]", "a[0, 0] @ b", "Transpose(b) @ b", "Sum(a)", "Sum(a, 2)"]
    outputs += ["Sum(b, 0)", "Prod(b, 1)", "Cumsum(b)", "Exp(Cast([0.1, 2.3, -4.5], float32))"]
    variables = {name: {"init": array, "dtype": dtype.name} for name, array in arrays.items()}
    spec = {"variables": variables | {"n": {"init": 2, "dtype": "int32"}}, "outputs": outputs}
    (record,), _ = _steps(trainops.load_spec(spec), 1, **options)
    return {text: _digest([record[text]]) for text in outputs}


def training(dtype, **options):
    """A learnt table, shuffled, with each kind of initialiser and the optimizers that use powers or roots."""
    starts = ["orthogonal", "he_normal", "glorot_uniform", {"normal": 0.2}, "glorot_normal", "he_uniform"]
    starts = zip(_OPTIMIZERS.split(), [*starts, {"truncated_normal": 0.2}], strict=True)
    variables = {f"w{name}": {"shape": [40, 35], "init": start} for name, start in starts}
    groups = [{"match": name, "optimizer": name[1:]} for name in variables]
    loss = f"Mean(Softplus(x @ ({' + '.join(variables)})))"
    with tempfile.TemporaryDirectory() as folder:
        rows = [["" if abs(x) < 0.2 else repr(x) for x in row] for row in Draws(2)(300, 40).tolist()]
        lines = [[f"c{i}" for i in range(40)], *rows]
        (path := Path(folder, "table.csv")).write_text("".join(",".join(line) + "\n" for line in lines))
        train = {"op": "Minimize", "loss": "loss", "optimizer": "Adam", "lr": 0.01, "groups": groups}
        spec = {
            "dtype": dtype.name,
            "variables": variables,
            "feeds": {"x": {"columns": ["c*"], **_TABLE}},
            "batch": {"file": str(path), "feeds": ["x"], "size": 50, "shuffle": True},
            "ops": {"loss": loss, "train": train | {"clip_norm": 0.1}},
            "outputs": ["loss"],
        }
        return _whole(trainops.load_spec(spec), **options)


QUICK = {
    **{f"example {name}": functools.partial(example, name) for name in trainops.list_examples()},
    **{f"long {dtype.name}": functools.partial(long_tensors, dtype) for dtype in FLOATS},
    "training float64": functools.partial(training, np.dtype("float64")),
    "every op 0": functools.partial(every_op, 0),
}
"""What the tests run."""

ALL = {
    **QUICK,
    **{f"training {x.name}": functools.partial(training, x) for x in FLOATS},
    **{f"every op {turn}": functools.partial(every_op, turn) for turn in range(len(FLOATS))},
}


def differences(name, found):
    expected = recorded().get(name, {})
    return sorted(part for part in found.keys() | expected.keys() if found.get(part) != expected.get(part))
