"""Sorts, running sums and searches against PyTorch, on one thread: `python -m benchmarks.ordering`."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import trainops

_SECONDS = 0.05
_CALLS: dict[str, Callable[[Any], Any]] = {
    "TopKV2(x, 5).indices": lambda x: torch.topk(x, 5).indices,
    "TopKV2(x, 50).indices": lambda x: torch.topk(x, 50).indices,
    "Sort(x)": lambda x: torch.sort(x, stable=True).values,
    "ArgSort(x, 0)": lambda x: torch.argsort(x, dim=0, stable=True),
    "Cumsum(x, -1)": lambda x: torch.cumsum(x, -1),
    "Cumsum(x, 0)": lambda x: torch.cumsum(x, 0),
    "Where(x > 0)": lambda x: torch.nonzero(x > 0),
    "Where(x > 2.3)": lambda x: torch.nonzero(x > 2.3),
}
_SHAPES = [(4096, 10), (256, 1000), (8, 50257), (1 << 20,)]


def _best(call: Callable[[int], object]) -> float:
    """The least CPU seconds for one of the `count` calls that `call(count)` makes."""

    def timed(count: int) -> float:
        start = time.process_time()
        call(count)
        return (time.process_time() - start) / count

    count = max(2, int(_SECONDS / timed(2)))
    return min(timed(count) for _ in range(3))


def _compare(expression: str, x: np.ndarray) -> tuple[float, float]:
    spec = {"variables": {"x": {"init": x}}, "ops": {"y": expression}, "outputs": {"largest": "Max(y)"}}
    run = trainops.Run(trainops.load_spec(spec), threads=1)
    tensor, peer = torch.from_numpy(x), _CALLS[expression]
    np.testing.assert_allclose(run.step()[0]["largest"], peer(tensor).max(), 1e-6)
    return _best(run.step), _best(lambda count: [peer(tensor).max() for _ in range(count)])


def main() -> None:
    torch.set_num_threads(1)
    print("| float32, then `Max` | shape | trainops, µs | PyTorch, µs | speed-up |\n|---|---|--:|--:|--:|")
    for expression in _CALLS:
        for shape in (each for each in _SHAPES if each[-1] >= 50 or "50" not in expression):
            ours, theirs = _compare(expression, np.random.default_rng(0).standard_normal(shape, np.float32))
            times = f"{ours * 1e6:,.0f} | {theirs * 1e6:,.0f}"
            print(f"| `{expression}` | {list(shape)} | {times} | {theirs / ours:.2f} |")


if __name__ == "__main__":
    main()
