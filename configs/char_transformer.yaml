# A two-block transformer that predicts the next byte of synthetic stories.
# It trains on the first 90% of the text and validates on the rest. For your own: --feed text=@FILE.
# As a model of any ids: export CHECKPOINT --set ops.ids=prompt --fetch logits --save model.onnx.
define:
  Block(x, mask, qkv, mix, up, down):
    ops:
      by_head: Reshape(LayerNorm(x) @ qkv, [Shape(x)[0], Shape(x)[1], 3, heads, width // heads])
      a: Transpose(by_head, [2, 0, 3, 1, 4]) # Queries, keys and values, each [window, head, place, channel].
      weights: Softmax(MatMul(a[0], a[1], transpose_b=true) / Sqrt(width / heads) + mask)
      h: x + Reshape(Transpose(weights @ a[2], [0, 2, 1, 3]), Shape(x)) @ mix
    returns: h + Gelu(LayerNorm(h) @ up) @ down
variables:
  tokens: {shape: [256, width], init: &small {normal: 0.1}}
  places: {shape: [context, width], init: *small}
  qkv1: &qkv {shape: [width, 3 * width], init: glorot_uniform}
  mix1: &mix {shape: [width, width], init: {normal: 0.02}}
  up1: &up {shape: [width, 4 * width], init: glorot_uniform}
  down1: &down {shape: [4 * width, width], init: {normal: 0.02}}
  qkv2: *qkv
  mix2: *mix
  up2: *up
  down2: *down
  head: {shape: [width, 256], init: {normal: 0.02}}
feeds:
  text: {file: stories.txt, format: bytes}
  prompt: {shape: [null, null], dtype: int64} # Only for scoring.
  width: 64
  heads: 4
  context: 32
  windows: 16 # In a batch.
  lr: 5e-3
ops:
  cut: Size(text) * 9 // 10
  random: RandomUniformInt([windows], 0, cut - context)
  held_out: cut + Range(0, windows) * (Size(text) - cut - context) // windows
  window: text[SelectV2(training, random, held_out)[:, null] + Range(0, context + 1)]
  ids: window[:, :-1]
  times: Range(0, Shape(ids)[1])
  mask: SelectV2(times[:, null] >= times, 0, -inf)
  x0: tokens[ids] + places[:Size(times)]
  x1: Block(x0, mask, qkv1, mix1, up1, down1)
  x2: Block(x1, mask, qkv2, mix2, up2, down2)
  logits: LayerNorm(x2) @ head
  loss: CrossEntropy(logits, window[:, 1:]) # Nats a byte.
  train:
    op: Minimize
    loss: loss
    optimizer: Adam
    lr: lr * Minimum(step / 50, Rsqrt(step / 50)) # A warm-up, then a slow decay.
    clip_norm: 1
outputs: [loss]
validate: {every: 100, feeds: {windows: 128}}
