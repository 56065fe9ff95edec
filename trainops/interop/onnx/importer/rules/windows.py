"""Windows that slide over spatial axes, for convolutions and pooling."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from trainops.interop.onnx.importer.algebra import layout
from trainops.interop.onnx.importer.algebra.arithmetic import (
    clip,
    count_up,
    maximum,
    select,
)
from trainops.interop.onnx.importer.algebra.layout import (
    channels_first,
    channels_last,
)
from trainops.interop.onnx.importer.algebra.lengths import as_dim, as_value, fixed
from trainops.interop.onnx.importer.algebra.values import Dim, Unsupported, Value, constant, make
from trainops.interop.onnx.importer.rules.table import one_of

Ints = Sequence[int] | None


class Slide(NamedTuple):
    """How a window moves along one axis of `length`."""

    length: Dim
    taps: int
    stride: int
    dilation: int
    before: Dim
    after: Dim

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def windows(self) -> Dim:
        return as_dim(
            (self.length + as_dim(self.before + self.after - self.reach + self.stride)) // self.stride
        )

    def sharing(self, margin: Dim, auto_pad: str) -> "Slide":
        less, more = as_dim(margin // 2), as_dim(margin - margin // 2)
        return (
            self._replace(before=less, after=more)
            if auto_pad == "SAME_UPPER"
            else self._replace(before=more, after=less)
        )

    def same(self, auto_pad: str) -> "Slide":
        last = 0 if self.stride == 1 else (self.length - 1) % self.stride
        return self.sharing(as_dim(maximum(self.reach - 1 - last, 0)), auto_pad)

    def rounded_up(self) -> "Slide":
        """With room for one more window, unless that would start in the margin."""
        count = as_value(self._replace(after=self.after + (self.stride - 1)).windows)
        start = (count - 1) * self.stride
        start = select(start >= self.length + self.before, start - self.stride, start)
        return self._replace(
            after=as_dim(maximum(start + self.reach - self.length - self.before, self.after))
        )

    def places(self) -> Value:
        """[window, tap]: the place on the axis, which may lie in a margin."""
        return (
            layout.expand(count_up(self.windows) * self.stride - self.before, 1)
            + count_up(self.taps) * self.dilation
        )


def slides_of(
    lengths: Sequence[Dim],
    taps: Sequence[Dim],
    strides: Ints,
    dilations: Ints,
    pads: Ints,
    auto_pad: str = "NOTSET",
) -> list[Slide]:
    rank = len(lengths)
    sizes, margins = [fixed(size, "the size of the window") for size in taps], pads or [0] * (2 * rank)
    steps, gaps = strides or [1] * rank, dilations or [1] * rank
    if {len(sizes), len(steps), len(gaps), len(margins) / 2} != {rank} or min(*sizes, *steps, *gaps) < 1:
        raise Unsupported(f"the window does not suit an input of {rank} spatial axes")
    slides = list(map(Slide, lengths, sizes, steps, gaps, margins[:rank], margins[rank:]))
    is_same = one_of(
        {"NOTSET": False, "VALID": False, "SAME_UPPER": True, "SAME_LOWER": True}, auto_pad, "padding"
    )
    return [slide.same(auto_pad) for slide in slides] if is_same else slides


def brief(numbers: Sequence[Dim], default: int) -> Any:
    """One number if all are equal, and None if that is the default."""
    return numbers if len(set(numbers)) > 1 else None if numbers[0] == default else numbers[0]


def slid(
    op: str, x: Value, window: Any, slides: Sequence[Slide], shape: Sequence[Dim], **settings: Any
) -> Value:
    """An op that takes its input with the channels last. `shape` is that of a row of its result."""
    if not 1 <= len(slides) <= 3:
        raise Unsupported("there must be 1 to 3 spatial axes")
    margins = [margin for slide in slides for margin in (slide.before, slide.after)]
    settings |= {
        "strides": brief([slide.stride for slide in slides], 1),
        "dilation_rate": brief([slide.dilation for slide in slides], 1),
        "paddings": margins if set(margins) != {0} or op == "ConvTranspose" else None,
    }
    return channels_first(make(op, [channels_last(x), window], x.dtype, [x.shape[0], *shape], **settings))


def window_places(slides: Sequence[Slide], *, by_columns: bool = False) -> tuple[Value, Value]:
    """[*windows, *taps]: the number of each place in its image, and whether it lies inside."""
    rank, numbers, inside = len(slides), as_value(0), constant(True)
    for axis, slide in list(enumerate(slides))[:: -1 if by_columns else 1]:
        places = layout.expand(slide.places(), *(i for i in range(2 * rank) if i % rank != axis))
        numbers = numbers * slide.length + clip(places, 0, slide.length - 1)
        inside &= (places >= 0) & (places < slide.length)
    return numbers, inside
