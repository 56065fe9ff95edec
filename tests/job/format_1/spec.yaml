# step-3.h5 holds this spec after three steps: in the middle of an epoch, and of both accumulators' rounds.
variables:
  w: 0
  table: [0, 0]
feeds:
  x: {value: [1, 2, 4, 8, 16, 32, 64], dtype: float32}
  id: {value: [0, 1, 0, 1, 1, 1, 0], dtype: int64}
batch: {feeds: [x, id], size: 2}
ops:
  dense: {op: Minimize, loss: w * Sum(x), optimizer: Momentum, lr: 1, momentum: 0.5, accumulate: 2}
  sparse: {op: Minimize, loss: "Sum(table[id] * x)", optimizer: GradientDescent, lr: 1, accumulate: 2}
outputs: [x, w, table]
