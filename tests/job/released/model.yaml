dtype: float64
seed: 3
variables:
  w: {shape: [2, 3], init: glorot_uniform}
  table: {shape: [8, 3], init: {normal: 0.5}}
feeds:
  x: {exclude: [town, label]}
  town: {column: town, buckets: 8}
  label: {column: label, vocabulary: [low, middle, high]}
batch: {file: rows.csv, feeds: [x, town, label], size: 4, shuffle: true}
ops:
  logits: Dropout(x, 0.25) @ w + table[town]
  loss: Mean(SparseSoftmaxCrossEntropyWithLogits(logits, label))
  predicted: ArgMax(logits, 1)
  dense: {op: Minimize, loss: loss, var_list: [w], optimizer: Adam, lr: 0.05 / Sqrt(step), accumulate: 3}
  sparse: {op: Minimize, loss: loss, var_list: [table], optimizer: Adagrad, lr: 0.05, accumulate: 2}
outputs: [loss, predicted]
validate: {every: 5, outputs: [loss]}
