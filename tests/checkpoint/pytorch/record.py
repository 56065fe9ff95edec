"""Writes the files in `recorded/` with PyTorch, and beside them what PyTorch reads from each.

It needs torch and safetensors, which the tests do not: `python tests/checkpoint/pytorch/record.py`.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

RECORDED = Path(__file__).parent / "recorded"


def tensors():
    base = torch.arange(24.0).reshape(2, 3, 4)
    kinds = [
        "float16",
        "bfloat16",
        "float64",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint8",
        "bool",
        "complex64",
    ]
    return {
        **{kind: (torch.randn(2, 3) * 9).abs().to(getattr(torch, kind)) for kind in kinds},
        "embedding": base,
        "head": base,
        "transposed": base.permute(2, 0, 1),
        "sliced": base[1, ::2, 1:],
        "expanded": torch.arange(3.0).expand(2, 3),
        "channels_last": torch.randn(2, 3, 2, 2).to(memory_format=torch.channels_last),
        "conjugate": torch.tensor([1 + 2j]).conj(),
        "parameter": torch.nn.Parameter(torch.randn(3)),
        "scalar": torch.tensor(7),
        "empty": torch.zeros(0, 3),
    }


def training():
    model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.randn(4, 3)).square().sum().backward()
    optimizer.step()
    saved = {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "schedule": torch.optim.lr_scheduler.MultiStepLR(optimizer, [3]).state_dict(),
        "epoch": 5,
        "best": np.float32(0.25),
        "history": np.asfortranarray([[1.0, 2.0], [3.0, 4.0]]),
        "arguments": argparse.Namespace(width=2, name="tiny", device=torch.device("cpu"), kinds={"a"}),
        "sparse": torch.eye(2).to_sparse(),
    }
    expected = {f"model/{key}": value for key, value in saved["model"].items()}
    for i, slots in saved["optimizer"]["state"].items():
        expected |= {f"optimizer/state/{i}/{slot}": value for slot, value in slots.items()}
    return saved, expected


def expect(name, values):
    plain = {key: value.detach().resolve_conj().contiguous().clone() for key, value in values.items()}
    save_file(plain, RECORDED / f"{name}.safetensors")


def shards(values):
    (folder := RECORDED / "sharded").mkdir(exist_ok=True)
    files = {key: f"model-0000{1 + i % 2}-of-00002.safetensors" for i, key in enumerate(values)}
    for name in set(files.values()):
        save_file({key: values[key] for key in values if files[key] == name}, folder / name, {"format": "pt"})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}, indent=1))


if __name__ == "__main__":
    torch.manual_seed(0)
    RECORDED.mkdir(exist_ok=True)
    expect("tensors", values := tensors())
    torch.save(values, RECORDED / "tensors.pt")
    torch.save(values, RECORDED / "legacy.pth", _use_new_zipfile_serialization=False)
    saved, expected = training()
    expect("training", expected)
    torch.save(saved, RECORDED / "training.ckpt")
    torch.save(saved, RECORDED / "protocol_5.pt", pickle_protocol=5)
    shards(expected)
    torch.save(torch.nn.Linear(1, 1), RECORDED / "module.pt")
    torch.serialization.set_crc32_options(False)
    torch.save(values, RECORDED / "unchecked.bin")
    torch.serialization.set_crc32_options(True)
    torch.save({"w": torch.tensor([[1, -3], [448, 0.5]]).to(torch.float8_e4m3fn).T}, RECORDED / "float8.pt")
