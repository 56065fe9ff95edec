"""The state that outlives a step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from trainops.base.dtypes import DType


class Owner(NamedTuple):
    """The optimizer op whose slot or count a state is. An `adopted` one has a key that the spec names.

    A slot serves the `variable` with that key.
    """

    entry: str
    optimizer: str
    has_slots: bool
    adopted: bool = False
    variable: str = ""


@dataclass(eq=False)
class State:
    """An array that steps update in place and checkpoints keep under `key`.

    It starts as `initial`: a number, a copy of another state, or the tensor that a function builds.
    With a `length`, only that many leading rows are in use. A `transient` one is not saved,
    and a checkpoint may lack an `optional` one. A `flushed` one stores zero for a subnormal value.
    """

    key: str
    dtype: DType
    shape: tuple[int, ...]
    initial: "float | State | Callable[[], Any]" = 0
    name: str = ""
    trainable: bool = False
    length: "State | None" = None
    transient: bool = False
    owner: Owner | None = None
    optional: bool = False
    flushed: bool = False
