# An LSTM of 128 units over 256 times of 64 features, with a class to predict at each time.
feeds:
  x: {key: x}
  y: {key: y}
batch: {feeds: [x, y], size: 32}
ops:
  memory: nn.LSTM(x, 128)
  logits: nn.Dense(memory, 10)
  loss: CrossEntropy(logits, y)
  train: {op: Minimize, loss: loss, optimizer: Adam, lr: 1e-3}
outputs: [loss]
