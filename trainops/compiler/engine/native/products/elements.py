"""What the parts of the product kernel share: its sizes, and memory seen as elements of one type."""

from trainops.base.dtypes import INT64, DType
from trainops.compiler.engine.native.assembly import Function, Word
from trainops.compiler.engine.native.lanes import Lanes, Printer, register_type

DEPTH = 256
_PANEL_BYTES = 1 << 18
STRIPS = 16
"""So many strips of a are copied at a time, if any."""
MOST_ROWS = 528
"""The rows of a task: enough to repay its copy of b."""


def most_panels(dtype: DType, width: int) -> int:
    """So many panels of b are copied at a time, which stay in the L2 cache."""
    return _PANEL_BYTES // (DEPTH * width * dtype.itemsize)


def panel_size(width: int) -> int:
    """One line more than it needs, or all the panels would compete for the same sets of the cache."""
    return (DEPTH + 1) * width


PAIR_LANES = 16
PAIR_SIZE = 2 * DEPTH + PAIR_LANES
"""Two rows of a, copied so that they take turns."""


class Elements:
    def __init__(self, function: Function, dtype: DType) -> None:
        self.f, self.printer = function, Printer(function)
        self.dtype, self.element = dtype, register_type(dtype)

    def at(self, pointer: Word, *offsets: Word) -> str:
        for offset in offsets:
            pointer = self.f.at(str(pointer), self.element, offset)
        return str(pointer)

    def load(self, pointer: str, width: int) -> Lanes:
        name = self.f.value(f"load <{width} x {self.element}>, ptr {pointer}, align 1")
        return Lanes(name, self.dtype, width)

    def load_pair(self, pointer: str, width: int) -> Lanes:
        """Two values, over and over. LLVM finds the one instruction for it if they are loaded as one word."""
        word = Lanes(self.f.value(f"load <1 x i64>, ptr {pointer}, align 1"), INT64, 1)
        words, pairs = self.printer.splat(word, width // 2), Lanes("", self.dtype, width)
        return pairs._replace(name=self.f.value(f"bitcast {words} to {pairs.kind}"))

    def load_doubled(self, pointer: str, width: int, first: int) -> Lanes:
        """Every other value, twice. Doubling is free as part of a load, so loads must not be shared."""
        line = Lanes(
            self.f.value(f"load volatile <{width} x {self.element}>, ptr {pointer}, align 1"),
            self.dtype,
            width,
        )
        return self.printer.shuffle(line, [lane - lane % 2 + first for lane in range(width)])

    def store(self, value: Lanes, pointer: str) -> None:
        self.f.do(f"store {value}, ptr {pointer}, align 1")

    def copy_some(self, target: str, source: str, count: Word, most: int) -> None:
        """Copy in pieces of 16, 8, 4...; masked stores are slow on some CPUs."""
        f = self.f
        for size in (1 << bit for bit in reversed(range(most.bit_length()))):
            with f.when(f.compare("ne", f.binary("and", count, size), 0)):
                done = f.binary("and", count, -2 * size)
                self.store(self.load(self.at(source, done), size), self.at(target, done))
