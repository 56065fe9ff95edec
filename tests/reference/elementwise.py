"""Cases for the ops that work on one element at a time."""

import itertools

import numpy as np

from tests.reference.case import BF16, C128, F16, F32, F64, I32, I64, Case, Draws

draw = Draws(1)
CASES = []

_SPECIAL = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 0.5, -0.5, 2.5, -1.5, 6, 80, -80, 1e-10, 1e30])
_POSITIVE, _UNIT = {"low": 0.2, "high": 3}, {"low": -0.9, "high": 0.9}


def add(ops, **arguments):
    CASES.extend(Case(op, **arguments) for op in ops.split())


def unary(ops, name="x", also=(), domain=None, special=_SPECIAL):
    domain = domain or {"low": -4, "high": 7}
    for dtype in (F64, F16, *also):
        add(ops, **{name: draw(3, 4, dtype=dtype, **domain)})
    for dtype in (F32, F64):
        values = np.concatenate([special, draw(8, **domain)])
        add(ops, smooth=False, **{name: values.astype(dtype)})


def binary(ops, also=(), domain=None, names="xy", special=_SPECIAL[:11]):
    def both(x, y, **more):
        add(ops, **dict(zip(names, (x, y), strict=True)), **more)

    domain = domain or {"low": -9, "high": 9}
    both(draw(2, 1, 3, **domain), draw(4, 1, **domain))
    for dtype in (F16, *also):
        y = draw(5, dtype=dtype, **domain)
        both(draw(3, 5, dtype=dtype, **domain), np.where(y == 0, 2, y).astype(dtype))
    both(special.astype(F32)[:, None], special.astype(F32), smooth=False)


unary("Neg Square", also=[I32, C128, BF16])
unary("Abs Sign Round", also=[I64])
unary("Exp Tanh Sigmoid", also=[BF16, C128])
unary("Expm1 Sinh Cosh Sin Cos Tan Atan Floor Ceil Reciprocal Inv IsNan IsInf IsFinite")
unary("Sqrt Rsqrt Log Log1p", also=[C128], domain=_POSITIVE)
unary("Asin Acos", domain=_UNIT)
unary("Relu Relu6", "features", also=[I32, BF16])
unary("Elu Selu Softplus Softsign", "features")
add("Rint", x=draw(6))
add("Rint", x=_SPECIAL, smooth=False)
unary("Erf", special=_SPECIAL[3:])
unary("Gelu", "features", special=_SPECIAL[3:11])
add("LeakyRelu", features=_SPECIAL.astype(F32), smooth=False)
add("LeakyRelu", features=draw(6, dtype=F16))
add("LeakyRelu", features=draw(6), alpha=1.5)
add("Gelu", features=draw(6), approximate=True)
add("Exp Sigmoid", x=draw(0, 3))
add("Exp", x=draw())

binary("AddV2 Add Sub Mul", also=[I32, I64, BF16, C128])
binary("RealDiv DivNoNan MulNoNan", also=[C128])
binary("Div FloorDiv FloorMod Maximum Minimum SquaredDifference", also=[I32, I64])
binary("Less LessEqual Greater GreaterEqual Equal NotEqual", also=[I32, BF16])
binary("Pow Xlogy", domain=_POSITIVE)
binary("Atan2", names="yx")
for dtype in (F64, F32, I32):
    add("Mod TruncateMod", x=draw(12, low=-20, high=20, dtype=dtype), y=np.array([3, -4] * 6, dtype))
add("Pow", x=np.array([[-3], [0], [2]], I32), y=np.array([0, 1, 5], I32))
for exponent in (2, 3, -1, 0.5, 0):
    add("Pow", x=draw(5, **_POSITIVE), y=exponent)
add("Pow", x=draw(5), y=4)
add("AddV2 Mul", x=draw(0, 3), y=draw(3))
add("Sub RealDiv", x=draw(), y=draw(2, 3))
add("Equal NotEqual", x=draw(3) > 0, y=draw(2, 3) > 0)

add("LogicalNot", x=draw(2, 3) > 0)
add("LogicalAnd LogicalOr", x=np.array([[True], [False]]), y=np.array([True, False]))
for dtype in (F64, F32, I32):
    x, y, z = (draw(3, 4, low=-9, high=9, dtype=dtype) for _ in range(3))
    add("AddN", inputs=[x, y, z])
    add("SelectV2", condition=draw(4) > 0, t=x, e=y[:, :1])
    add("Select", condition=np.array([True, False, True]), x=x, y=y)
    add("ClipByValue", t=x, clip_value_min=np.array(-3, dtype), clip_value_max=np.array(4, dtype))
add("Select", condition=draw(2, 3) > 0, x=draw(2, 3), y=draw(2, 3))
add("Select", condition=np.array(False), x=draw(2, 3), y=draw(2, 3))
add("ClipByValue", t=draw(8), clip_value_min=draw(8, high=0), clip_value_max=draw(8, low=0))
add("ClipByValue", t=_SPECIAL, clip_value_min=-1.0, clip_value_max=2.0, smooth=False)

_TYPES = [F64, F32, F16, BF16, I32, np.dtype("uint8"), np.dtype("bool")]
for source, target in itertools.permutations(_TYPES, 2):
    add("Cast", x=np.append(draw(5, low=0, high=120), 0).astype(source), DstT=target, smooth=False)
add("Cast", x=draw(6, low=-9, high=9), DstT=I64)
add("Cast", x=draw(6), DstT=F64)
add("Cast", x=np.array([300, -129, 2**40 + 5]), DstT=np.dtype("int8"))
add("Cast", x=draw(3, dtype=C128), DstT=F32)
for target in (F16, BF16):
    add("Cast", x=np.append(_SPECIAL, [65519, 65520, 3e-8, 1 + 2**-8, 1 + 2**-11]).astype(F32), DstT=target)
