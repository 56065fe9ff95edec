"""Records what test_models.py expects. It needs torch, transformers, onnxscript and onnxruntime.

python -m tests.interop.onnx.record [NAME...]
"""

import io
import lzma
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch

from tests.interop.onnx.architectures import ARCHITECTURES, Fresh

RECORDED = Path(__file__).with_name("recorded")
RATE, STEPS = 0.05, 4


def built(make):
    """Exporters merge equal weights, so only the models that test this are left at their start."""
    model = make().eval()
    with torch.no_grad():
        for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
            if not isinstance(model, Fresh) and (tensor.requires_grad or "running_" in name):
                tensor += 0.1 * torch.randn_like(tensor)
    return model


def exported(model, make_inputs, *, dynamo):
    example, other = make_inputs(2, 5), make_inputs(3, 6)
    free = {
        name: [axis for axis in range(x.ndim) if x.shape[axis] != other[name].shape[axis]]
        for name, x in example.items()
    }
    names = {"input_names": list(example), "output_names": ["out"]}
    if dynamo:
        shapes = [dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in free.values()]
        proto = torch.onnx.export(model, (*example.values(),), dynamic_shapes=shapes, **names).model_proto
    else:
        axes = {name: {axis: f"axis_{axis}" for axis in axes} for name, axes in free.items()}
        file = io.BytesIO()
        options = {"dynamo": False, "opset_version": 14, "dynamic_axes": axes}
        torch.onnx.export(model, (*example.values(),), file, **options, **names)
        proto = onnx.load_from_string(file.getvalue())
    for node in proto.graph.node:
        notes = [note for note in node.metadata_props if note.key.endswith(("name_scopes", "fx_node"))]
        del node.metadata_props[:]  # The others hold stack traces.
        node.metadata_props.extend(notes)
    return proto.SerializeToString()


def losses(model, inputs, target):
    optimizer, found = torch.optim.SGD(model.parameters(), RATE), []
    for _ in range(STEPS):
        optimizer.zero_grad()
        (loss := ((model(*inputs.values()) - target) ** 2).mean()).backward()
        optimizer.step()
        found.append(loss.item())
    return found


def record(name, make, make_inputs):
    torch.manual_seed(0)
    model, inputs = built(make), make_inputs(3, 7)
    arrays = {name: x.numpy() for name, x in inputs.items()}
    expected = model(*inputs.values()).detach()
    for exporter in ("script", "dynamo"):
        data = exported(model, make_inputs, dynamo=exporter == "dynamo")
        (RECORDED / f"{name}-{exporter}.onnx.xz").write_bytes(lzma.compress(data))
        (out,) = onnxruntime.InferenceSession(data).run(None, arrays)
        np.testing.assert_allclose(out, expected, atol=2e-5)
    target = torch.randn_like(expected)
    np.savez(
        RECORDED / f"{name}.npz", **arrays, out=expected, target=target, losses=losses(model, inputs, target)
    )


if __name__ == "__main__":
    RECORDED.mkdir(exist_ok=True)
    for name in sys.argv[1:] or ARCHITECTURES:
        record(name, *ARCHITECTURES[name])
