# A network of two convolutions and a dense layer on handwritten digits.
# Each row is a square image and then its label. For MNIST: --feed side=28 --feed white=255.
variables:
  k1: {shape: [3, 3, 1, 16], init: he_normal}
  b1: {shape: [16]}
  k2: {shape: [3, 3, 16, 32], init: he_normal}
  b2: {shape: [32]}
  w: {shape: [(side // 4) ** 2 * 32, 10], init: glorot_uniform}
  b: {shape: [10]}
feeds:
  side: 8
  white: 16
  lr: 5e-3
  x: {exclude: -1}
  y: {column: -1}
batch: {file: digits_train.csv, feeds: [x, y], size: 32, shuffle: true}
ops:
  images: Reshape(x / white, [-1, side, side, 1])
  first: MaxPool(Relu(Conv2D(images, k1, 1, 'SAME') + b1), 2, 2, 'VALID')
  second: MaxPool(Relu(Conv2D(first, k2, 1, 'SAME') + b2), 2, 2, 'VALID')
  logits: Dropout(Reshape(second, [-1, Shape(w)[0]]), 0.25) @ w + b
  loss: Mean(SparseSoftmaxCrossEntropyWithLogits(logits, y))
  accuracy: Mean(ArgMax(logits, 1) == y)
  train: {op: Minimize, loss: loss, optimizer: Adam, lr: lr}
outputs: [loss, accuracy]
validate: {every: 225, file: digits_test.csv}
