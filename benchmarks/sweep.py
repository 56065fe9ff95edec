"""Single ops and their gradients against PyTorch's, in CPU time on one thread.

WORDS choose the cases whose text holds one of them. Both sides write the whole result to memory.
"""

import time
from collections.abc import Callable, Iterator

import click
import ml_dtypes
import numpy as np
import torch

import trainops
from benchmarks.harness import format_seconds
from benchmarks.sweep_cases import CASES, Case

_SECONDS = 0.01
_TURNS = 5
_SAMPLES = 31
_TRAP = 1.5


def _least_seconds(*calls: Callable[[int], object]) -> list[float]:
    """For each, the time of one of the `count` runs that `call(count)` makes."""

    def timed(call: Callable[[int], object], count: int) -> float:
        start = time.thread_time()
        call(count)
        return (time.thread_time() - start) / count

    counts = [max(1, int(_SECONDS / timed(call, 2))) for call in calls]
    return np.min([list(map(timed, calls, counts)) for _ in range(_TURNS)], 0).tolist()


def _as_array(tensor: torch.Tensor) -> np.ndarray:
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().float().numpy().astype(ml_dtypes.bfloat16)
    return tensor.detach().numpy()


def _inputs(case: Case) -> dict[str, torch.Tensor]:
    torch.manual_seed(0)
    x = torch.randn(case.shape).to(getattr(torch, case.dtype))
    return {"x": x, **{name: make(x) for name, make in case.others.items()}}


def _measure(case: Case, with_gradient: bool) -> list[float]:
    inputs = _inputs(case)
    wanted = [name for name, x in inputs.items() if with_gradient and x.is_floating_point()]
    leaves = [inputs[name].requires_grad_() for name in wanted]
    upstream = torch.randn_like(case.peer(*inputs.values())) if with_gradient else None

    def peer() -> list[torch.Tensor]:
        y = case.peer(*inputs.values()).contiguous()
        return [
            y,
            *(each.contiguous() for each in (torch.autograd.grad(y, leaves, upstream) if leaves else ())),
        ]

    def repeat(count: int) -> None:
        for _ in range(count):
            peer()

    upstream = upstream.contiguous() if with_gradient else torch.zeros(())
    variables = {name: {"init": _as_array(x), "dtype": str(x.dtype)[6:]} for name, x in inputs.items()}
    variables["g"] = {"init": _as_array(upstream), "dtype": str(upstream.dtype)[6:]}
    ops = {"y": case.expression, **{f"d{name}": f"Gradient(Sum(y * g), {name})" for name in wanted}}
    expected = dict(zip(ops, peer(), strict=True))
    steps = {name: x.numel() // _SAMPLES + 1 for name, x in expected.items()}
    # Of a slice, only the slice would be computed. Indices in a variable could lead anywhere.
    for name, step in steps.items():
        variables[f"in_{name}"] = {"init": np.arange(0, expected[name].numel(), step), "dtype": "int64"}
    outputs = {f"some_{name}": f"Gather(Reshape({name}, [-1]), in_{name})" for name in steps}
    run = trainops.Run(
        trainops.load_spec({"variables": variables, "ops": ops, "outputs": outputs}), threads=1
    )
    record = run.step()[0]
    for name, step in steps.items() if not case.is_random else ():
        theirs, tolerance = (
            expected[name].detach().flatten()[::step].double(),
            0.1 if inputs["x"].itemsize == 2 else 1e-3,
        )
        error = np.abs(record[f"some_{name}"].astype(float) - theirs.numpy()).max()
        if not error <= tolerance * theirs.abs().max():
            raise SystemExit(f"{case.expression} of {case.shape}: '{name}' is off by {error}")
    return _least_seconds(run.step, repeat)


def _chosen(words: tuple[str, ...]) -> Iterator[tuple[Case, bool]]:
    for case in CASES:
        if not words or any(word in f"{case.expression} {case.dtype}" for word in words):
            yield from ((case, with_gradient) for with_gradient in [False, True][: 1 + case.has_gradient])


@click.command(help=__doc__)
@click.argument("words", nargs=-1)
def main(words: tuple[str, ...]) -> None:
    torch.set_num_threads(1)
    click.echo("| op | x | trainops | PyTorch | its time ÷ trainops' |\n|---|---|--:|--:|--:|")
    ratios: list[float] = []
    for case, with_gradient in _chosen(words):
        ours, theirs = _measure(case, with_gradient)
        ratios.append(theirs / ours)
        ratio = f"**{ratios[-1]:.2f}**" if ours > _TRAP * theirs else f"{ratios[-1]:.2f}"
        what = (
            f"`{case.expression}`{', ' * bool(case.remark)}{case.remark}{', with gradient' * with_gradient}"
        )
        times = f"{format_seconds(ours)} | {format_seconds(theirs)}"
        click.echo(f"| {what} | {case.dtype}{list(case.shape)} | {times} | {ratio} |")
    traps = f"{sum(ratio * _TRAP < 1 for ratio in ratios)} of {len(ratios)} are over {_TRAP} times slower"
    click.echo(f"\nThe median ratio is {np.median(ratios):.2f}, and {traps}.")


if __name__ == "__main__":
    main()
