# Softmax regression on handwritten digits, with raw ops only.
# The gradient is written out, and Adam's slots are ordinary variables.
variables:
  w: {shape: [64, 10], init: glorot_uniform}
  b: {shape: [10]}
  w_m: {shape: [64, 10]}
  w_v: {shape: [64, 10]}
  b_m: {shape: [10]}
  b_v: {shape: [10]}
feeds:
  lr: 1e-2
  x: {exclude: digit}
  y: {column: digit}
batch: {file: digits_train.csv, feeds: [x, y], size: 32, shuffle: true}
ops:
  pixels: x / 16
  logits: pixels @ w + b
  loss: Mean(SparseSoftmaxCrossEntropyWithLogits(logits, y))
  accuracy: Mean(ArgMax(logits, 1) == y)
  error: (Softmax(logits) - OneHot(y, 10)) / Size(y)
  w_grad: MatMul(pixels, error, transpose_a=true)
  b_grad: Sum(error, 0)
  train: ResourceApplyAdam(w, w_m, w_v, 0.9 ** step, 0.999 ** step, lr, 0.9, 0.999, 1e-8, w_grad)
  train_bias: ResourceApplyAdam(b, b_m, b_v, 0.9 ** step, 0.999 ** step, lr, 0.9, 0.999, 1e-8, b_grad)
outputs: [loss, accuracy]
validate: {every: 450, file: digits_test.csv}
