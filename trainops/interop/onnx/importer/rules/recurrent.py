"""RNN, GRU and LSTM, as a Scan for each direction."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from trainops.base.dtypes import INT64
from trainops.interop.onnx.importer.algebra import layout as moves
from trainops.interop.onnx.importer.algebra.arithmetic import apply, cast, clip, count_up, matmul, select
from trainops.interop.onnx.importer.algebra.layout import expand, pick, transpose
from trainops.interop.onnx.importer.algebra.values import Value, constant
from trainops.interop.onnx.importer.rules import elementwise
from trainops.interop.onnx.importer.rules.control import scan
from trainops.interop.onnx.importer.rules.shapes import pieces
from trainops.interop.onnx.importer.rules.table import one_of, rule

Activation = Callable[[Value], Value]

# Each with the defaults of the alpha and the beta that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Value], Sequence[float]]] = {
    **{
        name.lower(): (functools.partial(apply, name), ())
        for name in ("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus")
    },
    "affine": (lambda x, alpha, beta: x * alpha + beta, (1, 0)),
    "scaledtanh": (lambda x, alpha, beta: apply("Tanh", x * beta) * alpha, (1, 1)),
    "hardsigmoid": (lambda x, alpha, beta: clip(x * alpha + beta, 0, 1), (0.2, 0.5)),
    "leakyrelu": (lambda x, alpha: elementwise.LeakyRelu(x, alpha=alpha), (0.01,)),
    "thresholdedrelu": (lambda x, alpha: select(x > alpha, x, 0), (1,)),
    "elu": (lambda x, alpha: elementwise.Elu(x, alpha=alpha), (1,)),
}


class _Cell(NamedTuple):
    """One direction. `kernel` and `bias` are those of the state, and `held` is the clip."""

    kernel: Value
    bias: Value | None
    peepholes: Value | None
    activations: Sequence[Activation]
    held: Activation
    variant: bool

    def gates(self, x: Value, count: int) -> list[Value]:
        return pieces(x, -1, [self.kernel.shape[0]] * count)

    def recurrence(self, h: Value) -> Value:
        y = matmul(h, self.kernel)
        return y if self.bias is None else y + self.bias


def _plain(cell: _Cell, x: Value, h: Value) -> list[Value]:
    return [cell.activations[0](cell.held(x + cell.recurrence(h)))]


def _gru(cell: _Cell, x: Value, h: Value) -> list[Value]:
    """The variant applies the reset gate after the product."""
    f, g = cell.activations
    (x_z, x_r, x_n), (h_z, h_r, h_n) = cell.gates(x, 3), cell.gates(cell.recurrence(h), 3)
    z, r = f(cell.held(x_z + h_z)), f(cell.held(x_r + h_r))
    n = g(cell.held(x_n + (r * h_n if cell.variant else cell.gates(cell.recurrence(r * h), 3)[2])))
    return [(1 - z) * n + z * h]


def _lstm(cell: _Cell, x: Value, h: Value, c: Value) -> list[Value]:
    """The variant couples the forget gate to the input gate."""
    f, g, squash = cell.activations
    i, o, forget, new = cell.gates(x + cell.recurrence(h), 4)

    def gate(total: Value, peephole: int, state: Value) -> Value:
        return f(
            cell.held(
                total if cell.peepholes is None else total + cell.gates(cell.peepholes, 3)[peephole] * state
            )
        )

    i = gate(i, 0, c)
    c = (1 - i if cell.variant else gate(forget, 2, c)) * c + i * g(cell.held(new))
    return [gate(o, 1, c) * squash(c), c]


_KINDS: dict[str, tuple[Callable[..., list[Value]], list[str]]] = {
    "RNN": (_plain, ["Tanh"]),
    "GRU": (_gru, ["Sigmoid", "Tanh"]),
    "LSTM": (_lstm, ["Sigmoid", "Tanh", "Tanh"]),
}


def _activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> Iterator[Activation]:
    given = iter(alphas), iter(betas)
    for name in names:
        function, defaults = one_of(_ACTIVATIONS, name.lower(), "activation")
        settings = {
            word: next(each, x) for word, each, x in zip(("alpha", "beta"), given, defaults, strict=False)
        }
        yield functools.partial(function, **settings)


def _run(
    kind: str, cell: _Cell, xs: Value, firsts: Sequence[Value], lengths: Value | None, reverse: bool
) -> list[Value]:
    """The state at every time, and then the last states."""
    settings = {"reverse": reverse or None, "lengths": lengths}
    lasts, (states, *_) = scan(
        f"{kind}Step", lambda state, x: _KINDS[kind][0](cell, x, *state), firsts, xs, **settings
    )
    if lengths is not None:
        states = select(expand(expand(count_up(xs.shape[0]), 1) < cast(lengths, INT64), 2), states, 0)
    return [states, *lasts]


def _layer(
    kind: str,
    /,
    x: Value,
    weights: Value,
    recurrent: Value,
    biases: Value | None = None,
    lengths: Value | None = None,
    h: Value | None = None,
    c: Value | None = None,
    peepholes: Value | None = None,
    *,
    direction: str,
    hidden_size: int = 0,
    layout: int = 0,
    activations: Sequence[str] = (),
    clip: float = 0,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    linear_before_reset: int = 0,
    input_forget: int = 0,
) -> tuple[Value, ...]:
    def time_first(y: Value) -> Value:
        return transpose(y, [1, 0, 2]) if layout else y

    def held(y: Value) -> Value:
        return apply("ClipByValue", y, -clip, clip) if clip else y

    ways = one_of(
        {"forward": [False], "reverse": [True], "bidirectional": [False, True]}, direction, "direction"
    )
    usual, x = _KINDS[kind][1], time_first(x)
    functions = list(_activations(activations or usual * 2, activation_alpha, activation_beta))
    zeros, results = moves.fill([x.shape[1], recurrent.shape[2]], constant(0, x.dtype)), []
    for way, reverse in enumerate(ways):
        kernel, own_kernel = (transpose(pick(each, 0, way), [1, 0]) for each in (weights, recurrent))
        bias, own_bias = (
            (None, None) if biases is None else pieces(pick(biases, 0, way), 0, [weights.shape[1]] * 2)
        )
        own_functions = functions[way * len(usual) : (way + 1) * len(usual)]
        peephole = None if peepholes is None else pick(peepholes, 0, way)
        cell = _Cell(
            own_kernel, own_bias, peephole, own_functions, held, bool(linear_before_reset or input_forget)
        )
        firsts = [
            zeros if each is None else pick(time_first(each), 0, way)
            for each in (h, c)[: 1 + (kind == "LSTM")]
        ]
        xs = matmul(x, kernel)
        results.append(_run(kind, cell, xs if bias is None else xs + bias, firsts, lengths, reverse))
    states, *lasts = zip(*results, strict=True)
    y = moves.stack(states, 1)
    return transpose(y, [2, 0, 1, 3]) if layout else y, *(time_first(moves.stack(each)) for each in lasts)


for _name in _KINDS:
    rule(_name)(functools.partial(_layer, _name))
