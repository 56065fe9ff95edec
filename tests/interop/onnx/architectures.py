"""Tiny PyTorch models of the common kinds. Only `record.py` imports this."""

import torch
import transformers as hf
from torch import nn
from torch.nn import functional as f


def ids(rows, length):
    return {"ids": torch.randint(1, 20, (rows, length))}


def masked_ids(rows, length):
    return ids(rows, length) | {"mask": (torch.arange(length) < length - torch.arange(rows)[:, None]).long()}


def images(rows, _):
    return {"x": torch.randn(rows, 3, 16, 16)}


def images_of_any_size(rows, length):
    return {"x": torch.randn(rows, 3, 4 * length, 4 * length)}


def series(rows, _):
    """The exporters write the example's length into these models."""
    return {"x": torch.randn(rows, 5, 6)}


class Text(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body = body

    def forward(self, ids, mask):
        return self.body(input_ids=ids, attention_mask=mask)[0]


class Vision(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body = body

    def forward(self, x):
        return self.body(x)[0]


class DecoderBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(8), nn.LayerNorm(8)
        self.qkv, self.proj = nn.Linear(8, 24), nn.Linear(8, 8)
        self.mlp = nn.Sequential(nn.Linear(8, 16), nn.GELU("tanh"), nn.Linear(16, 8))
        self.register_buffer("mask", torch.ones(1, 1, 12, 12).tril())

    def forward(self, x):
        rows, length, width = x.shape
        q, k, v = (h.view(rows, length, 2, 4).transpose(1, 2) for h in self.qkv(self.ln_1(x)).split(8, 2))
        scores = (q @ k.transpose(-2, -1) * 0.5).masked_fill(
            self.mask[:, :, :length, :length] == 0, -torch.inf
        )
        x = x + self.proj((scores.softmax(-1) @ v).transpose(1, 2).reshape(rows, length, width))
        return x + self.mlp(self.ln_2(x))


class Decoder(nn.Module):
    """With a stored mask, a fixed table of positions, and the embeddings tied to the head."""

    def __init__(self):
        super().__init__()
        self.tokens, self.head = nn.Embedding(20, 8), nn.Linear(8, 20, bias=False)
        self.head.weight = self.tokens.weight
        angles = torch.arange(12)[:, None] * 10000 ** -(torch.arange(4) / 4)
        self.register_buffer("pe", torch.stack([angles.sin(), angles.cos()], -1).flatten(1))
        self.blocks = nn.Sequential(*(DecoderBlock() for _ in range(3)))

    def forward(self, ids):
        return self.head(self.blocks(self.tokens(ids) + self.pe[: ids.shape[1]]))


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        layers = (nn.TransformerEncoderLayer(6, 2, 12, 0.0, "gelu", batch_first=True) for _ in range(2))
        self.layers = nn.Sequential(*layers)

    def forward(self, x):
        return self.layers(x).mean(1)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(6, 5, 2, batch_first=True, bidirectional=True)
        self.gru, self.head = nn.GRU(10, 4, batch_first=True), nn.Linear(9, 3)

    def forward(self, x):
        states, (last, _) = self.lstm(x)
        return self.head(torch.cat([self.gru(states)[0][:, -1], last[-1]], 1))


class Shared(nn.Module):
    """Layers that are applied twice, a lone parameter, and buffers, one of which serves as a kernel."""

    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.rand(6))
        self.register_buffer("mixer", torch.randn(6, 3))
        self.cell, self.norm = nn.Linear(6, 6), nn.LayerNorm(6)
        self.temperature = nn.Parameter(torch.tensor(0.7))

    def forward(self, x):
        x = x - self.mean
        for _ in range(2):
            x = self.norm(self.cell(x).tanh()).flip(1)
        return x @ self.mixer / self.temperature


class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(5))

    def forward(self, x):
        return x * self.gamma.reshape(5, 1)


class Fresh(nn.Module):
    """Untrained, so that many of its tensors are equal, and its two encoder layers wholly so."""

    def __init__(self):
        super().__init__()
        layer = nn.TransformerEncoderLayer(6, 2, 12, 0.0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.norms = nn.Sequential(*(make() for make in [lambda: nn.BatchNorm1d(5), Scale, nn.Tanh] * 2))

    def forward(self, x):
        return self.norms(self.encoder(x))


class Affine(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.zeros(6)), nn.Parameter(torch.zeros(6))

    def forward(self, x):
        return x + x.tanh() * self.weight.view(1, 1, 6) + self.bias.view(1, 1, 6)


class Fixed(Fresh):
    """Exported at one shape, so that its token, its positions and its first state are stored expanded."""

    def __init__(self):
        nn.Module.__init__(self)
        self.token, self.affine = nn.Parameter(torch.randn(1, 1, 6)), Affine()
        self.places, self.kinds, self.cell = nn.Embedding(9, 6), nn.Embedding(2, 6), nn.LSTMCell(6, 6)

    def forward(self, x):
        x = torch.cat([self.token.expand(len(x), -1, -1), x], 1) + self.places(torch.arange(3))
        x = self.affine(x + self.kinds(torch.zeros(1, dtype=torch.long).expand(x.shape[:2])))
        state = None
        for each in x.unbind(1):
            state = self.cell(each, state)
        return state[0] * 5


class InvertedResidual(nn.Module):
    def __init__(self):
        super().__init__()
        self.expand = nn.Sequential(
            nn.Conv2d(4, 8, 1), nn.ReLU6(), nn.Conv2d(8, 8, 3, 1, 1, groups=8), nn.SiLU()
        )
        self.excite = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.Hardsigmoid())
        self.project = nn.Conv2d(8, 4, 1)

    def forward(self, x):
        wide = self.expand(x)
        return x + self.project(wide * self.excite(wide))


def mobile():
    stem = nn.Conv2d(3, 4, 3, 2, 1), nn.Hardswish(), nn.BatchNorm2d(4)
    head = nn.AvgPool2d(3, 2, 1), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Dropout(), nn.Linear(16, 3)
    return nn.Sequential(*stem, InvertedResidual(), InvertedResidual(), *head)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.LeakyReLU())
        self.second = nn.Sequential(
            nn.MaxPool2d(2), nn.Conv2d(4, 6, 3, 1, 1, padding_mode="reflect"), nn.PReLU(6)
        )
        self.third = nn.Sequential(nn.Conv2d(6, 6, 3, 2, 1), nn.ELU(), nn.Upsample(scale_factor=2))
        self.up, self.last = nn.ConvTranspose2d(12, 4, 3, 2, 1, 1), nn.Conv2d(14, 2, 1)

    def forward(self, x):
        a = self.first(x)
        b = self.second(a)
        wide = f.interpolate(b, size=a.shape[2:], mode="bilinear")
        return self.last(torch.cat([self.up(torch.cat([self.third(b), b], 1)), a, wide], 1))


_SMALL = {"hidden_size": 8, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 12}
_TEXT = _SMALL | {"vocab_size": 20, "max_position_embeddings": 16, "initializer_range": 0.3}
_TOKENS = {"use_cache": False, "bos_token_id": 1, "eos_token_id": 2}

ARCHITECTURES = {
    "decoder": (Decoder, ids),
    "encoder": (Encoder, series),
    "recurrent": (Recurrent, series),
    "shared": (Shared, series),
    "fresh": (Fresh, series),
    "fixed": (Fixed, lambda *_: {"x": torch.randn(3, 2, 6)}),
    "mobile": (mobile, images),
    "unet": (UNet, images_of_any_size),
    "bert": (lambda: Text(hf.BertModel(hf.BertConfig(**_TEXT, pad_token_id=None), False)), masked_ids),
    "llama": (
        lambda: Text(hf.LlamaForCausalLM(hf.LlamaConfig(**_TEXT, **_TOKENS, num_key_value_heads=1))),
        masked_ids,
    ),
    "vit": (lambda: Vision(hf.ViTModel(hf.ViTConfig(**_SMALL, image_size=16, patch_size=8), False)), images),
}
