"""Arithmetic that a functional model does between its layers, with `keras.ops` or with TensorFlow."""

from trainops.base import dtypes
from trainops.interop.keras.activations import activation_name
from trainops.interop.keras.layers.arguments import Arguments, Operation
from trainops.interop.keras.layers.arranging import ARRANGING
from trainops.interop.keras.settings import Unsupported, spelled
from trainops.interop.keras.translation import Call, Value

_SAME_NAMES = (
    "Abs Sqrt Rsqrt Square Reciprocal Exp Expm1 Log Log1p Sin Cos Tan Sinh Cosh Asin Acos Atan Erf Sign "
    "Floor Ceil Round IsNan LogicalNot OnesLike ZerosLike StopGradient Identity"
)
_UNARY = {name.lower(): name for name in _SAME_NAMES.split()}
_UNARY |= {"absolute": "Abs", "negative": "Neg", "arcsin": "Asin", "arccos": "Acos", "arctan": "Atan"}
_BINARY = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    **dict.fromkeys(("floordivide", "floordiv"), "{} // {}"),
    **dict.fromkeys(("mod", "floormod"), "{} % {}"),
    "dividenonan": "DivNoNan({}, {})",
    "squareddifference": "SquaredDifference({}, {})",
    **dict.fromkeys(("divide", "truedivide", "truediv"), "{} / {}"),
    **dict.fromkeys(("pow", "power"), "{} ** {}"),
    "maximum": "Maximum({}, {})",
    "minimum": "Minimum({}, {})",
    "equal": "{} == {}",
    "eq": "{} == {}",
    "notequal": "{} != {}",
    "ne": "{} != {}",
    "less": "{} < {}",
    "lessequal": "{} <= {}",
    "greater": "{} > {}",
    "greaterequal": "{} >= {}",
    "logicaland": "{} and {}",
    "logicalor": "{} or {}",
}
_REDUCTIONS = {
    name.lower(): name for name in ("Sum", "Mean", "Max", "Min", "Prod", "Any", "All", "LogSumExp")
}
_REDUCTIONS |= {"amax": "Max", "amin": "Min", "average": "Mean", "std": "keras.Deviation"}
_REDUCTIONS |= dict.fromkeys(("var", "variance"), "keras.Variance")
# These have a `_` in the name of their activation.
_ACTIVATIONS = {
    name.replace("_", ""): name for name in ("hard_sigmoid", "hard_silu", "log_sigmoid", "hard_tanh")
}


def operation(call: Call) -> Value | list[Value]:
    full_name = call.config.get("function", call.layer.kind)
    name = full_name.rpartition(".")[2].replace("_", "").lower().removeprefix("reduce")
    arguments = Arguments(call)
    if name in _BINARY:
        x, y = arguments.tensor(0, "x1"), arguments.tensor(1, "x2", "y", "b", "other")
        return Value(_BINARY[name].format(x.text, y.text), max(x.rank, y.rank))
    if name in ("concat", "concatenate", "stack"):
        inputs = [call.operand(each) for each in call.args[0]]
        items, axis = ", ".join(x.text for x in inputs), arguments.numbers(1, "axis", default=0)[0]
        text = f"Pack([{items}], {axis})" if name == "stack" else f"Concat({axis}, [{items}])"
        return Value(text, inputs[0].rank + (name == "stack"))
    if name == "einsum":
        return _einsum(call)
    x = arguments.tensor(0, "x")
    if name in _UNARY:
        return Value(f"{_UNARY[name]}({x.text})", x.rank)
    if name in _REDUCTIONS:
        return _reduction(_REDUCTIONS[name], x, arguments)
    if other := _OTHERS.get(name) or ARRANGING.get(name):
        return other(x, arguments)
    try:
        activation = activation_name(_ACTIVATIONS.get(name, name), call.version)
    except Unsupported:
        raise Unsupported(f"the operation {full_name!r:.60} is unknown") from None
    arguments.choice("axis", -1, x.rank - 1)
    return call.activate(Value(x.text, x.rank), activation)


def _reduction(op: str, x: Value, arguments: Arguments) -> Value:
    keeps = bool(arguments.get(2, "keepdims"))
    axis, count = arguments.numbers(1, "axis", default=list(range(x.rank)))
    return Value(f"{op}({x.text}, {axis}{', true' * keeps})", x.rank if keeps else x.rank - count)


def _cast(x: Value, arguments: Arguments) -> Value:
    dtype = arguments.get(1, "dtype")
    if dtype not in dtypes.NAMES:
        raise Unsupported(f"dtype={dtype!r:.40}")
    if dtypes.is_float(dtypes.named(dtype)):
        dtype = arguments.call.translation.draft.settings.get("dtype", "float32")
    return Value(f"Cast({x.text}, {dtype})", x.rank)


def _clip(x: Value, arguments: Arguments) -> Value:
    low, high = arguments.tensor(1, "clip_value_min", "x_min"), arguments.tensor(2, "clip_value_max", "x_max")
    return Value(f"ClipByValue({x.text}, {low.text}, {high.text})", x.rank)


def _where(condition: Value, arguments: Arguments) -> Value:
    x, y = arguments.tensor(1, "x", "x1"), arguments.tensor(2, "y", "x2")
    return Value(f"SelectV2({condition.text}, {x.text}, {y.text})", max(condition.rank, x.rank, y.rank))


def _gelu(x: Value, arguments: Arguments) -> Value:
    return Value(f"Gelu({x.text}, {spelled(arguments.get(1, 'approximate', default=False))})", x.rank)


def _einsum(call: Call) -> Value:
    if not call.version.since(3):
        raise Unsupported("Keras 2 does not save its operands")
    equation, inputs = call.config["subscripts"].replace(" ", ""), list(map(call.operand, call.args))
    terms, arrow, output = equation.partition("->")
    if not arrow:
        raise Unsupported("an equation without '->'")
    unnamed = max(
        x.rank - len(term.replace("...", "")) for x, term in zip(inputs, terms.split(","), strict=True)
    )
    text = f"Einsum([{', '.join(x.text for x in inputs)}], {spelled(equation)})"
    return Value(text, len(output.replace("...", "." * unnamed)))


def _matmul(x: Value, arguments: Arguments) -> Value:
    y = arguments.tensor(1, "x2", "y", "b", "other")
    flags = [f", transpose_{side}=true" for side in "ab" if arguments.get(2, f"transpose_{side}")]
    text = f"MatMul({x.text}, {y.text}{''.join(flags)})" if flags else f"{x.text} @ {y.text}"
    return Value(text, max(x.rank, y.rank) - (1 in (x.rank, y.rank)))


def _dot(x: Value, arguments: Arguments) -> Value:
    if not x.rank or arguments.tensor(1, "x2").rank not in (1, 2):
        raise Unsupported("a second operand that is neither a vector nor a matrix")
    return _matmul(x, arguments)


def _norm(x: Value, arguments: Arguments) -> Value:
    """Over several axes, an `ord` of 2 is a matrix's largest singular value."""
    is_vector = isinstance(arguments.get(1, "axis"), int)
    arguments.choice("ord", "euclidean", "fro", *[2] * is_vector)
    return _reduction("EuclideanNorm", x, arguments)


def _normalize(x: Value, arguments: Arguments) -> Value:
    """TensorFlow's epsilon bounds the sum of squares, and Keras's its root."""
    arguments.choice("order", 2)
    axis = arguments.numbers(1, "axis", default=list(range(x.rank)))[0]
    if arguments.call.version.since(3):
        least = arguments.get(2, "epsilon", default=1e-7) ** 2
    else:
        least = arguments.get(2, "epsilon", default=1e-12)
    return Value(f"keras.UnitLength({x.text}, {axis}, {least:.7g})", x.rank)


def _softmax(x: Value, arguments: Arguments) -> Value:
    if (axis := arguments.get(1, "axis", default=-1)) in (-1, x.rank - 1):
        return arguments.call.activate(Value(x.text, x.rank), "softmax")
    return Value(f"keras.Softmax({x.text}, {spelled(axis)})", x.rank)


def _place_of(op: str) -> Operation:
    def place(x: Value, arguments: Arguments) -> Value:
        x, axis = arguments.along(x, 1, None if arguments.call.version.since(3) else 0)
        arguments.get(2, "output_type")
        return Value(f"{op}({x.text}, {axis})", x.rank - 1)

    return place


def _cumsum(x: Value, arguments: Arguments) -> Value:
    x, axis = arguments.along(x, 1, None if arguments.call.version.since(3) else 0)
    return Value(f"Cumsum({x.text}, {axis})", x.rank)


def _one_hot(x: Value, arguments: Arguments) -> Value:
    arguments.choice("axis", -1)
    return Value(f"OneHot({x.text}, {int(arguments.get(1, 'depth', 'num_classes'))})", x.rank + 1)


def _sloped(function: str, default: float) -> Operation:
    def sloped(x: Value, arguments: Arguments) -> Value:
        slope = arguments.get(1, "alpha", "negative_slope", default=default)
        return Value(f"{function}({x.text}, {spelled(slope)})", x.rank)

    return sloped


_OTHERS: dict[str, Operation] = {
    "cast": _cast,
    **dict.fromkeys(("clip", "clipbyvalue"), _clip),
    "where": _where,
    "gelu": _gelu,
    "shape": lambda x, arguments: Value(f"Shape({x.text})", 1),
    "matmul": _matmul,
    "dot": _dot,
    "norm": _norm,
    **dict.fromkeys(("normalize", "l2normalize"), _normalize),
    "softmax": _softmax,
    "argmax": _place_of("ArgMax"),
    "argmin": _place_of("ArgMin"),
    "cumsum": _cumsum,
    "onehot": _one_hot,
    "leakyrelu": _sloped("LeakyRelu", 0.2),
    "elu": _sloped("keras.ELU", 1),
}
