# A factorisation machine on a LIBSVM file: whether synthetic outfits go together.
# Each pair of features interacts by the product of their factors. `x * x` is as sparse as `x`.
variables:
  w: {shape: [x.size]}
  factors: {shape: [x.size, 4], init: {normal: 0.1}}
  b: 0.0
feeds:
  x: {key: features}
  y: {key: labels}
batch: {file: outfits.svm, feeds: [x, y], size: 32, shuffle: true}
ops:
  pairs: Sum((x @ factors) ** 2 - (x * x) @ factors ** 2, 1) / 2
  logits: b + x @ w + pairs
  loss: Mean(SigmoidCrossEntropyWithLogits(y, logits))
  accuracy: Mean((logits > 0) == y)
  train: {op: Minimize, loss: loss, optimizer: Adagrad, lr: 1}
outputs: [loss, accuracy]
validate: {every: epoch, holdout: 0.2}
