"""Published models, imported from ONNX: fine-tuned beside PyTorch, and run beside ONNX Runtime.

The models come from Hugging Face. A step of tuning has no dropout, since the ONNX file has none.
"""

import functools
import shutil
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.harness import Trial, Workload, timed

_ROWS, _TOKENS, _STEPS, _RATE = 16, 128, 5, 2e-5
_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
# Six layers of width 384: twelve square products for each token, and attention's two.
_MINILM_OPERATIONS = 2 * _ROWS * _TOKENS * 6 * 384 * (12 * 384 + 2 * _TOKENS)
_RESNET_OPERATIONS = 2 * 8 * 1_814_073_344


def _fetch_minilm(folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder / "model.onnx")
    random, rows = np.random.default_rng(0), _ROWS * _STEPS
    mask = (np.arange(_TOKENS) < random.integers(_TOKENS // 2, _TOKENS + 1, (rows, 1))).astype(np.int64)
    tokens = dict(
        zip(_INPUTS, [random.integers(1000, 30000, mask.shape) * mask, mask, 0 * mask], strict=True)
    )
    np.savez(folder / "inputs.npz", **{name: x[:_ROWS] for name, x in tokens.items()})
    np.savez(folder / "tokens.npz", **tokens, y=random.integers(2, size=rows))
    kernel = random.normal(0, 0.05, (384, 2)).astype(np.float32)
    np.savez(folder / "head.npz", **{"logits/kernel": kernel, "logits/bias": np.zeros(2, np.float32)})


def _fetch_resnet(folder: Path) -> None:
    import timm
    import torch

    images = np.random.default_rng(0).normal(size=(8, 3, 224, 224)).astype(np.float32)
    np.savez(folder / "inputs.npz", x=images)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    free = [{0: torch.export.Dim.AUTO}]
    torch.onnx.export(
        model, (torch.from_numpy(images),), folder / "model.onnx", dynamic_shapes=free, verbose=False
    )


def _prepare(fetch: Callable[[Path], None], folder: Path) -> None:
    import trainops

    fetch(folder)
    trainops.import_model(folder / "model.onnx", spec=folder / "model.yaml", save=folder / "model.h5")


def _tune_trainops(folder: Path) -> Trial:
    import trainops

    feeds = [*_INPUTS, "y"]
    spec = {
        "include": [str(folder / "model.yaml")],
        "feeds": {name: {"key": name} for name in feeds},
        "batch": {"file": str(folder / "tokens.npz"), "feeds": feeds, "size": _ROWS},
        "ops": {
            "logits": "nn.Dense(last_hidden_state[:, 0], 2)",
            "loss": "CrossEntropy(logits, y)",
            "train": {"op": "Minimize", "loss": "loss", "optimizer": "Adam", "lr": _RATE},
        },
        "outputs": ["loss"],
    }
    starts = [folder / "model.h5", folder / "head.npz"]
    run = trainops.Run(trainops.load_spec(spec), restore=starts, init_missing=True)
    records, first_step = run.step(), time.time()
    losses = [record["loss"] for record in records + run.step(_STEPS - 1)]
    return Trial(losses, timed(lambda: run.step(_STEPS), _STEPS), first_step)


def _tune_pytorch(folder: Path) -> Trial:
    import torch
    import transformers

    body = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()
    body.pooler = None
    kernel, bias = (torch.tensor(x, requires_grad=True) for x in np.load(folder / "head.npz").values())
    optimizer = torch.optim.Adam([*body.parameters(), kernel, bias], _RATE, fused=True)
    data = {name: torch.from_numpy(x).split(_ROWS) for name, x in np.load(folder / "tokens.npz").items()}

    def step(i: int) -> float:
        optimizer.zero_grad()
        states = body(**{name: data[name][i] for name in _INPUTS}).last_hidden_state
        (loss := torch.nn.functional.cross_entropy(states[:, 0] @ kernel + bias, data["y"][i])).backward()
        optimizer.step()
        return float(loss.item())

    def epoch() -> list[float]:
        return [step(i) for i in range(_STEPS)]

    return Trial(epoch(), timed(epoch, _STEPS))


def _inference(predict: Callable[[dict[str, np.ndarray]], np.ndarray], folder: Path) -> Trial:
    inputs = dict(np.load(folder / "inputs.npz"))
    largest, first_step = [row.max() for row in predict(inputs)], time.time()
    return Trial(largest, timed(lambda: [predict(inputs) for _ in range(_STEPS)], _STEPS), first_step)


def _infer_trainops(folder: Path) -> Trial:
    import trainops

    predict = trainops.Predictor(folder / "model.yaml", restore=folder / "model.h5")
    return _inference(lambda inputs: next(iter(predict(inputs).values())), folder)


def _infer_onnx_runtime(folder: Path) -> Trial:
    import onnxruntime

    session = onnxruntime.InferenceSession(folder / "model.onnx")
    return _inference(lambda inputs: session.run(None, inputs)[0], folder)


_RUNTIMES = {"trainops": _infer_trainops, "ONNX Runtime": _infer_onnx_runtime}

TUNE_MINILM = Workload(
    f"step, imported MiniLM, {_ROWS} x {_TOKENS} tokens, Adam",
    functools.partial(_prepare, _fetch_minilm),
    {"trainops": _tune_trainops, "PyTorch": _tune_pytorch},
    tolerance=1e-3,
    operations=3 * _MINILM_OPERATIONS,
)
INFER_MINILM = Workload(
    f"infer, imported MiniLM, {_ROWS} x {_TOKENS} tokens",
    functools.partial(_prepare, _fetch_minilm),
    _RUNTIMES,
    operations=_MINILM_OPERATIONS,
)
INFER_RESNET = Workload(
    "infer, imported ResNet-18, 8 images",
    functools.partial(_prepare, _fetch_resnet),
    _RUNTIMES,
    operations=_RESNET_OPERATIONS,
)
