"""A tiny GPT-2 as Transformers saves it. Running this module, with Transformers, records it again."""

from pathlib import Path

import numpy as np

WEIGHTS = Path(__file__).with_name("recorded") / "gpt2.safetensors"
TOKENS = np.arange(17) ** 2 % 23
FEEDS = {"tokens": TOKENS, "words": 23, "places": 10, "width": 8, "heads": 2, "layers": 2, "rank": 2}
FEEDS |= {"context": 8, "lr": 0.03}


def recorded_loss():
    return float(WEIGHTS.with_suffix(".txt").read_text())


if __name__ == "__main__":
    import tempfile

    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(vocab_size=23, n_positions=10, n_embd=8, n_head=2, n_layer=2)).eval()
    for parameter in model.parameters():
        parameter.data.normal_(0, 0.5)
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        WEIGHTS.write_bytes(Path(folder, "model.safetensors").read_bytes())
    windows = torch.tensor(np.stack([TOKENS[:9], TOKENS[8:]]))
    WEIGHTS.with_suffix(".txt").write_text(f"{model(windows, labels=windows).loss.item()}\n")
