"""The deep networks in PyTorch: channels-last images, fused Adam, oneDNN's LSTM and fused attention."""

from typing import Any

from benchmarks.workloads.peer_networks import Arrays, Loss, Trainer, torch_parameters, torch_trainer
from benchmarks.workloads.resnet import resnet


def _resnet(params: Arrays) -> Loss:
    import torch
    from torch.nn import functional

    sizes = {key.removesuffix("/norm/gamma"): len(x) for key, x in params.items() if key.endswith("gamma")}
    moving = {name: (torch.zeros(size), torch.ones(size)) for name, size in sizes.items()}

    def loss(w: Arrays, x: Any, y: Any) -> Any:
        def normed(h: Any, name: str, stride: int) -> Any:
            kernel = w[f"{name}/conv/kernel"]
            padding = kernel.shape[-1] // 2
            if padding and stride == 2:  # The others' 'same' pads only the end here.
                h, padding = functional.pad(h, (0, 1, 0, 1)), 0
            h = functional.conv2d(h, kernel, None, stride, padding)
            scales = w[f"{name}/norm/gamma"], w[f"{name}/norm/beta"]
            return functional.batch_norm(h, *moving[name], *scales, True, 0.1, 1e-3)

        pooled = resnet(x, normed, torch.relu_).mean((2, 3))
        return functional.cross_entropy(torch.addmm(w["logits/bias"], pooled, w["logits/kernel"]), y)

    return loss


def _lstm(params: Arrays) -> Loss:
    import torch

    inputs, gates = params["memory/kernel"].shape
    layer = torch.nn.LSTM(inputs, gates // 4, batch_first=True)
    layer.bias_hh_l0.requires_grad_(False).zero_()
    own = {"kernel": layer.weight_ih_l0, "recurrent_kernel": layer.weight_hh_l0, "bias": layer.bias_ih_l0}
    for name, parameter in own.items():
        parameter.data.copy_(params[f"memory/{name}"].data.t())
        params[f"memory/{name}"] = parameter

    def loss(w: Arrays, x: Any, y: Any) -> Any:
        logits = torch.addmm(w["logits/bias"], layer(x)[0].transpose(0, 1).flatten(0, 1), w["logits/kernel"])
        return torch.nn.functional.cross_entropy(logits, y.t().flatten())

    return loss


def _transformer(params: Arrays) -> Loss:
    import torch
    from torch.nn import functional

    for name in (f"body/{i}/seen" for i in range(4)):
        for part, axis in ("kernel", 1), ("bias", 0):
            three = [params.pop(f"{name}/{each}/{part}").data for each in ("query", "key", "value")]
            params[f"{name}/qkv/{part}"] = torch.stack(three, axis).flatten(axis).requires_grad_()
        params[f"{name}/output/kernel"] = params[f"{name}/output/kernel"].data.flatten(0, 1).requires_grad_()

    def loss(w: Arrays, x: Any, y: Any) -> Any:
        def dense(h: Any, name: str) -> Any:
            return torch.addmm(w[f"{name}/bias"], h, w[f"{name}/kernel"])

        def norm(h: Any, name: str) -> Any:
            return functional.layer_norm(h, h.shape[-1:], w[f"{name}/gamma"], w[f"{name}/beta"], 1e-3)

        h = (functional.embedding(x, w["tokens/embeddings"]) + w["places"]).flatten(0, 1)
        for name in (f"body/{i}" for i in range(4)):
            qkv = dense(norm(h, f"{name}/before"), f"{name}/seen/qkv").view(*x.shape, 3, 4, -1)
            heads = (each.transpose(1, 2) for each in qkv.unbind(2))
            seen = functional.scaled_dot_product_attention(*heads, is_causal=True)
            h = h + dense(seen.transpose(1, 2).reshape(h.shape), f"{name}/seen/output")
            h = h + dense(functional.gelu(dense(norm(h, f"{name}/between"), f"{name}/up")), f"{name}/down")
        return functional.cross_entropy(dense(norm(h, "norm"), "logits"), y.flatten())

    return loss


def trainer(model: str, start: Arrays, data: Arrays, *, compiled: bool) -> Trainer:
    """Each model first puts the parameters into the form that suits PyTorch."""
    params = torch_parameters(start)
    loss = {"resnet": _resnet, "lstm": _lstm, "transformer": _transformer}[model](params)
    return torch_trainer(loss, params, data, compiled=compiled)
