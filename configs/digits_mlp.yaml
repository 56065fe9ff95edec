# A 64-64-10 network on 8x8 handwritten digits, checked on held-out rows as it trains.
variables:
  w1: {shape: [64, 64], init: he_normal}
  b1: {shape: [64]}
  w2: {shape: [64, 10], init: glorot_uniform}
  b2: {shape: [10]}
feeds:
  lr: 1e-2
  x: {exclude: digit}
  y: {column: digit}
batch: {file: digits_train.csv, feeds: [x, y], size: 32, shuffle: true}
ops:
  hidden: Dropout(Relu((x / 16) @ w1 + b1), 0.1)
  logits: hidden @ w2 + b2
  loss: Mean(SparseSoftmaxCrossEntropyWithLogits(logits, y))
  predicted: ArgMax(logits, 1)
  accuracy: Mean(predicted == y)
  train: {op: Minimize, loss: loss, optimizer: Adam, lr: lr}
outputs: [loss, accuracy]
validate: {every: 225, file: digits_test.csv}
