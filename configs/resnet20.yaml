# ResNet-20, as He et al. built it for CIFAR-10, here on the 8x8 digits.
# For colour images in rows of 32 * 32 * 3 values: --feed side=32 --feed white=255.
define:
  Normed(x, filters, size, strides=1):
    ops:
      conv: nn.Conv(x, filters, size, strides, 'same', use_bias=false)
      norm: nn.BatchNorm(conv, momentum=0.9)
    returns: norm
  Block(x, filters, strides=1):
    ops:
      first: Relu(Normed(x, filters, 3, strides))
      second: Normed(first, filters, 3)
      shortcut: x if strides == 1 else Normed(x, filters, 1, strides)
    returns: Relu(shortcut + second)
  Stage(x, filters, strides):
    ops:
      opening: Block(x, filters, strides)
      rest: Block(opening, filters, repeat=2)
    returns: rest
feeds:
  side: 8
  white: 16
  lr: 3e-3
  x: {exclude: -1}
  y: {column: -1}
batch: {file: digits_train.csv, feeds: [x, y], size: 64, shuffle: true}
ops:
  stem: Relu(Normed(Reshape(x / white, [Shape(x)[0], side, side, -1]), 16, 3))
  fine: Stage(stem, 16, 1)
  middle: Stage(fine, 32, 2)
  coarse: Stage(middle, 64, 2)
  logits: nn.Dense(Mean(coarse, [1, 2]), 10)
  loss: CrossEntropy(logits, y)
  predicted: ArgMax(logits, 1)
  accuracy: Mean(predicted == y)
  train: {op: Minimize, loss: loss, optimizer: Adam, lr: lr}
outputs: [loss, accuracy]
validate: {every: epoch, file: digits_test.csv}
