"""What some runs of primitives amount to. An op notes that on its result, with `Tensor.known_as`."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias


class Slide(NamedTuple):
    """How a window moves along one axis, which has margins `before` and `after` it.

    If `is_same`, the margins are those that give one result for each stride, whatever the axis's length.
    """

    taps: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    is_same: bool = False

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1


Window: TypeAlias = tuple[Slide, ...]
"""One slide for each spatial axis of a tensor [batch, *spatial, channel]."""


@dataclass(frozen=True)
class Convolution:
    """Of an input and a kernel [*taps, inputs / groups, outputs]."""

    window: Window
    groups: int


@dataclass(frozen=True)
class TransposedConvolution:
    """Of an input and a kernel [*taps, outputs / groups, inputs]. A negative margin adds zeros."""

    window: Window
    groups: int


@dataclass(frozen=True)
class MaxPooling:
    window: Window


@dataclass(frozen=True)
class AveragePooling:
    """The margins do not count."""

    window: Window


@dataclass(frozen=True)
class Attention:
    """softmax(query @ key.T * scale + bias) @ value, where `allowed`. The last two inputs may be None."""

    scale: float


@dataclass(frozen=True)
class Standardisation:
    """(x - mean) / sqrt(variance + epsilon) over the last axis."""

    epsilon: float


@dataclass(frozen=True)
class Activation:
    """`relu`, `sigmoid`, `gelu` or `gelu_tanh`; or `softmax` or `log_softmax`, over the last axis."""

    name: str


@dataclass(frozen=True)
class Slice:
    """As in Python: a bound counts from the end if it is negative, and may lie beyond the axis."""

    axis: int
    start: int | None
    stop: int | None
    step: int


@dataclass(frozen=True)
class Safeguarded:
    """The value of its input, by a longer way on which no partial result overflows."""


Kind: TypeAlias = (
    Convolution
    | TransposedConvolution
    | MaxPooling
    | AveragePooling
    | Attention
    | Standardisation
    | Activation
    | Slice
    | Safeguarded
)
