# A bag-of-words classifier of synthetic reviews.
# Each cell becomes a sparse row of counts. Words that are rare or new share the last code.
variables:
  w: {shape: [words.size, y.size]}
  b: {shape: [y.size]}
feeds:
  words: {column: review, split: words, vocabulary: learn, min_count: 2, unknown: true}
  y: {column: verdict, vocabulary: learn}
batch: {file: reviews.csv, feeds: [words, y], size: 20, shuffle: true}
ops:
  logits: words @ w + b
  loss: CrossEntropy(logits, y)
  verdict: y.texts[ArgMax(logits, 1)]
  accuracy: Mean(ArgMax(logits, 1) == y)
  train: {op: Minimize, loss: loss, optimizer: Adagrad, lr: 0.3}
outputs: [loss, accuracy]
validate: {every: epoch, holdout: 0.2}
