"""Record PyTorch's and Keras 3's answers to the cases of networks.py, into recorded/.

From the repository's root:
KERAS_BACKEND=jax KERAS_X64_MODE=explicit_x64 python -m tests.reference.record_networks
"""

import keras
import numpy as np
import torch
from torch.nn import functional

from tests.reference.case import save
from tests.reference.networks import CASES


def attention(query, key, value, mask=None, causal=False, scale=None, bias=None):
    if mask is not None:
        mask, causal = torch.atleast_2d(mask.bool().tril() if causal else mask.bool()), False
    given = bias if mask is None else mask
    return functional.scaled_dot_product_attention(query, key, value, given, is_causal=causal, scale=scale)


def cross_entropy(logits, labels, weights=None, **settings):
    classes, soft = logits.shape[-1], labels.shape == logits.shape
    rows = logits.reshape(-1, classes), labels.reshape(-1, classes) if soft else labels.ravel().long()
    if weights is None or weights.shape == (classes,):
        return functional.cross_entropy(*rows, weights, **settings)
    weights = weights.ravel() * (soft or rows[1] != -100)
    return functional.cross_entropy(*rows, reduction="none", **settings) @ weights / weights.sum()


def _channels_first(x, kernel):
    return x.movedim(-1, 1), kernel.movedim((-1, -2), (0, 1))


def _for_keras(*tensors):
    return [keras.ops.convert_to_tensor(x.numpy(), x.numpy().dtype.name) for x in tensors]


def conv(x, kernel, padding="valid", paddings=None, **settings):
    if paddings:
        x, kernel = _channels_first(functional.pad(x, [0, 0, *np.ravel(paddings[::-1])]), kernel)
        function = getattr(functional, f"conv{len(paddings)}d")
        return function(x, kernel, groups=x.shape[1] // kernel.shape[1]).movedim(1, -1)
    if padding == "causal":
        layer = keras.layers.Conv1D(
            kernel.shape[-1], len(kernel), padding=padding, use_bias=False, dtype="float64", **settings
        )
        layer.build(x.shape)
        layer.kernel.assign(*_for_keras(kernel))
        return layer(*_for_keras(x))
    return keras.ops.conv(*_for_keras(x, kernel), padding=padding, **settings)


def conv_transpose(x, kernel, strides=1, paddings=None, groups=1, **settings):
    if not paddings:
        return keras.ops.conv_transpose(*_for_keras(x, kernel), strides, **settings)
    function = getattr(functional, f"conv_transpose{len(paddings)}d")
    full = function(*_channels_first(x, kernel), stride=strides, groups=groups).movedim(1, -1)
    return full[:, *(slice(before, -after or None) for before, after in paddings)]


def pool(kind, x, size, strides=1, paddings=((0, 0),), **settings):
    function = getattr(functional, f"{kind}_pool{x.ndim - 2}d")
    return function(x.movedim(-1, 1), size, strides, paddings[0][0], **settings).movedim(1, -1)


def resize(x, sizes, method="linear", coordinates="half_pixel", antialias=False, **_):
    if method == "nearest":
        return functional.interpolate(x, sizes)
    corners = coordinates == "align_corners"
    return functional.interpolate(x, sizes, mode=f"bi{method}", align_corners=corners, antialias=antialias)


def sort(values, axis=-1, direction="ASCENDING"):
    return torch.sort(values, dim=axis, descending=direction == "DESCENDING", stable=True)


def log_sum_exp(input, axis=None, keep_dims=False):
    return torch.logsumexp(input, tuple(range(input.ndim)) if axis is None else axis, keep_dims)


def ctc_loss(inputs, labels_indices, labels_values, sequence_length):
    counts = torch.bincount(labels_indices[:, 0], minlength=inputs.shape[1])
    logs, blank = inputs.requires_grad_().log_softmax(-1), inputs.shape[-1] - 1
    loss = functional.ctc_loss(logs, labels_values, sequence_length, counts, blank, reduction="none")
    return [loss.detach(), *torch.autograd.grad(loss.sum(), inputs)]


PEERS = {
    "Erfinv": lambda x: torch.erfinv(x),
    "CTCLoss": ctc_loss,
    "Zeros": lambda shape, dtype="float32": np.zeros(shape, dtype),
    "Ones": lambda shape, dtype="float32": np.ones(shape, dtype),
    "IdentityN": lambda input: input,
    "Silu": lambda features: functional.silu(features),
    "LogSumExp": log_sum_exp,
    "Sort": lambda **arguments: sort(**arguments).values,
    "ArgSort": lambda **arguments: sort(**arguments).indices.int(),
    "Attention": attention,
    "CrossEntropy": cross_entropy,
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "MaxPooling": lambda dilation_rate=1, **arguments: pool("max", dilation=dilation_rate, **arguments),
    "AveragePooling": lambda **arguments: pool("avg", count_include_pad=False, **arguments),
    "Resize": resize,
}


def run(case):
    given = {name: torch.tensor(x) if isinstance(x, np.ndarray) else x for name, x in case.arguments.items()}
    results = PEERS[case.op](**given)
    return [np.asarray(x) for x in (results if isinstance(results, list) else [results])]


if __name__ == "__main__":
    save("networks", {case.key: run(case) for case in CASES})
