"""The record that tells an engine about one step."""

import numpy as np

from trainops.base.dtypes import DType


def tick_type(shuffled_rows: int = 0) -> DType:
    """`plan` picks the full or the short batch, which starts `first` rows into the epoch's order.

    A shuffled batch lists its `rows`. If the step is `recorded`, its outputs go to `slot` of their tapes.
    """
    words = [(name, np.int64) for name in ("plan", "step", "first", "slot")]
    return np.dtype([*words, ("rows", np.int64, (shuffled_rows,)), ("recorded", np.bool_)], align=True)
