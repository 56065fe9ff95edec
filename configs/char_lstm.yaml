# An LSTM that predicts the next byte of synthetic stories.
# It trains on the first 90% of the text and validates on the rest. For your own: --feed text=@FILE.
# As a model of any ids: export CHECKPOINT --set ops.ids=prompt --fetch logits --save model.onnx.
feeds:
  text: {file: stories.txt, format: bytes}
  prompt: {shape: [null, null], dtype: int64} # Only for scoring.
  units: 128
  context: 32
  windows: 16 # In a batch.
  lr: 1e-2
ops:
  cut: Size(text) * 9 // 10
  random: RandomUniformInt([windows], 0, cut - context)
  held_out: cut + Range(0, windows) * (Size(text) - cut - context) // windows
  window: text[(random if training else held_out)[:, null] + Range(0, context + 1)]
  ids: window[:, :-1]
  letters: nn.Embedding(ids, 256, 32)
  memory: nn.LSTM(letters, units)
  logits: nn.Dense(memory, 256)
  loss: CrossEntropy(logits, window[:, 1:]) # Nats a byte.
  train: {op: Minimize, loss: loss, optimizer: Adam, lr: lr, clip_norm: 1}
outputs: [loss]
validate: {every: 100, feeds: {windows: 128}}
