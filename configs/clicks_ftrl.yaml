# Sparse logistic regression with FTRL, on synthetic ad clicks.
# Every column but the last is hashed into one table of weights, and a step touches only its batch's rows.
variables:
  w: {shape: [&buckets 262144]}
  b: 0.0
feeds:
  lr: 0.2
  l1: 0.02 # Weights that earn less than this stay exactly 0.
  x: {exclude: -1, buckets: *buckets, header: true}
  y: {column: -1, vocabulary: [no, yes]}
batch: {file: clicks_train.csv, feeds: [x, y], size: 50, shuffle: true}
ops:
  logits: Sum(w[x], 1) + b
  probability: Sigmoid(logits)
  loss: Mean(SigmoidCrossEntropyWithLogits(y, logits))
  accuracy: Mean((logits > 0) == y)
  nonzero: Sum(w != 0) # This reads the whole table, so only validation asks for it.
  train: {op: Minimize, loss: loss, optimizer: Ftrl, lr: lr, l1: l1, initial_accumulator_value: 0.01}
outputs: [loss, accuracy]
validate: {every: 200, file: clicks_test.csv, outputs: [loss, accuracy, nonzero]}
