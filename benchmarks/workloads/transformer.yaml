# A causal transformer of 4 blocks, 256 wide and with 4 heads, over 256 bytes.
define:
  Block(x):
    ops:
      before: nn.LayerNorm(x)
      seen: nn.Attention(before, 4, causal=true)
      h: x + seen
      between: nn.LayerNorm(h)
      up: nn.Dense(between, 1024)
      down: nn.Dense(Gelu(up), 256)
    returns: h + down
feeds:
  x: {key: x}
  y: {key: y}
batch: {feeds: [x, y], size: 4}
variables:
  places: {shape: [256, 256], init: {normal: 0.02}}
ops:
  tokens: nn.Embedding(x, 256, 256)
  body: Block(tokens + places, repeat=4)
  norm: nn.LayerNorm(body)
  logits: nn.Dense(norm, 256)
  loss: CrossEntropy(logits, y)
  train: {op: Minimize, loss: loss, optimizer: Adam, lr: 1e-3}
outputs: [loss]
