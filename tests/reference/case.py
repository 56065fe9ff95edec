"""Calls that TensorFlow and trainops both make, and the files that hold TensorFlow's answers.

Nothing in this folder imports trainops, so that record.py can run wherever TensorFlow does.
"""

import base64
import functools
import json
import lzma
import weakref
import zlib
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

RECORDED = Path(__file__).parent / "recorded"

F16, BF16, F32, F64 = map(np.dtype, ("float16", ml_dtypes.bfloat16, "float32", "float64"))
C64, C128, I32, I64 = map(np.dtype, ("complex64", "complex128", "int32", "int64"))


@dataclass
class Var:
    """A variable that the op may update."""

    array: np.ndarray


@dataclass
class EachStep:
    """A tensor that is row i of `array` in step i."""

    array: np.ndarray


class Case:
    """One call. Arrays are unknown until the step runs; Python values are constants.

    Its results are the op's outputs in the last step, followed by the value of each `Var`.
    A case that is not `smooth` sits on a kink or a non-finite value, where differences mean nothing.
    """

    def __init__(self, op, /, *, smooth=True, **arguments):
        self.op, self.smooth, self.arguments = op, smooth, arguments
        self.steps = max([1, *(len(x.array) for x in self.flat if isinstance(x, EachStep))])

    def __repr__(self):
        return f"{self.op}({', '.join(f'{name}={_show(x)}' for name, x in self.arguments.items())})"

    @property
    def flat(self):
        """The arguments, with the items of lists in their place."""
        return [x for each in self.arguments.values() for x in (each if isinstance(each, list) else [each])]

    @property
    def arrays(self):
        return [x for x in (getattr(x, "array", x) for x in self.flat) if isinstance(x, np.ndarray)]

    @property
    def key(self):
        """Changes with the inputs, so that an answer to other inputs is never used."""
        return (
            f"{self.op}/{zlib.crc32(b''.join([repr(self).encode(), *(x.tobytes() for x in self.arrays)])):x}"
        )


def _show(x):
    x = getattr(x, "array", x)
    if isinstance(x, list):
        return f"[{', '.join(map(_show, x))}]"
    return f"{x.dtype.name}{list(x.shape)}" if isinstance(x, np.ndarray) else str(x)


_ALL_DRAWS = weakref.WeakSet()


class Draws:
    """Arrays that are the same on every machine and NumPy version."""

    def __init__(self, seed):
        self._seed, self._random = seed, np.random.RandomState(seed)
        _ALL_DRAWS.add(self)

    @staticmethod
    def rewind():
        for each in _ALL_DRAWS:
            each._random.seed(each._seed)

    def __call__(self, *shape, low=-2.0, high=2.0, dtype=F64):
        def part():
            return (self._random.randint(0, 1_000_003, shape) + 0.5) / 1_000_003 * (high - low) + low

        return np.asarray(part() + 0.25j * part() if dtype.kind == "c" else part()).astype(dtype)

    def below(self, limit, *shape):
        return self._random.randint(0, limit, shape).astype(I64)


def save(name, results):
    """Write a mapping from keys to lists of arrays."""
    plain = {
        key: [
            [x.dtype.name, x.shape, base64.b64encode(x.tobytes()).decode()] for x in map(np.asarray, arrays)
        ]
        for key, arrays in results.items()
    }
    (RECORDED / f"{name}.json.xz").write_bytes(lzma.compress(json.dumps(plain).encode()))


@functools.cache
def recorded(name):
    plain = json.loads(lzma.decompress((RECORDED / f"{name}.json.xz").read_bytes()))
    return {
        key: [np.frombuffer(base64.b64decode(data), dtype).reshape(shape) for dtype, shape, data in arrays]
        for key, arrays in plain.items()
    }
