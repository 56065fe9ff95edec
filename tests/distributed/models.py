"""Specs that between them need every way of combining shares. In float64, so that errors stand out."""

import numpy as np

from tests.job.support import write_spec

# Batches of 5, 5 and 1: the shares are uneven, and in the last batch some are empty.
_DATA = """
dtype: float64
feeds: {x: {key: x}, id: {key: id}, y: {key: y}}
batch: {file: data.npz, feeds: [x, id, y], size: 5, shuffle: true}
"""

MODELS = {
    "dense": _DATA
    + """
variables:
  w1: {shape: [4, 6], init: he_normal}
  b1: {shape: [6]}
  w2: {shape: [6, 3], init: glorot_uniform}
ops:
  logits: Dropout(Tanh(x @ w1 + b1), 0.25) @ w2
  loss: Mean(SparseSoftmaxCrossEntropyWithLogits(logits, y)) + 0.01 * L2Loss(w2)
  train: {op: Minimize, loss: loss, optimizer: Adam, lr: 0.05, clip_norm: 0.5}
outputs:
  loss: loss
  accuracy: Mean(ArgMax(logits, 1) == y)
  predicted: ArgMax(logits, 1)
  rows: Size(y)
  extremes: "[Min(logits), Max(logits), Prod(logits[:, 0])]"
  any: Any(y == 2)
validate: {every: 4, outputs: [loss]}
""",
    "embedding": _DATA
    + """
variables:
  table: {shape: [9, 3], init: {normal: 0.5}}
  other: {shape: [9, 3], init: {normal: 0.5}}
ops:
  loss: Mean(SparseSoftmaxCrossEntropyWithLogits(table[id] * other[y] + table[y], y))
  g: Gradient(loss, table)
  rows: {op: Minimize, loss: loss, var_list: [table], optimizer: Adagrad, lr: 0.5, accumulate: 2}
  all: {op: Minimize, loss: loss, var_list: [other], optimizer: Adam, lr: 0.1}
outputs: {loss: loss, touched: g.indices}
""",
    "routines": _DATA
    + """
variables:
  w: {shape: [4, 12], init: {normal: 0.5}}
ops:
  m: Reshape(x @ w, [-1, 3, 4])
  gram: MatMul(m, m, transpose_b=true) + MatrixDiag(Ones([3]))
  solved: MatrixTriangularSolve(Cholesky(gram), m) + MatrixSolve(gram, Sort(m)) + Qr(m).r
  spectrum: ComplexAbs(RFFT(Attention(m, solved, m, mask=m[:, None, :, 0] > 0), 4))
  labels: y[:, None] - 1
  spelt: CTCLoss(Transpose(m, [1, 0, 2]), Where(labels >= 0), GatherNd(labels, Where(labels >= 0)), 0 * y + 3)
  loss: CrossEntropy(Svd(m).s + Mean(spectrum, 1), y, ignore_index=1, weights=id[:, None]) + Mean(spelt)
  train: {op: Minimize, loss: loss, optimizer: Adam, lr: 0.05}
outputs: [loss]
validate: {every: 4, outputs: [loss]}
""",
    "layers": _DATA
    + """
define:
  Block(h): h + Tanh(nn.Dense(h, 3))
ops:
  own: nn.Embedding(id, 9, 2)
  seen: nn.GRU(x[:, :, None] * own[:, None], 3, lengths=y + 2)
  normed: nn.BatchNorm(seen.last + Mean(seen, 1))
  logits: Block(normed, repeat=2)
  loss: CrossEntropy(logits, y)
  train: {op: Minimize, loss: loss, optimizer: Lamb, lr: 0.05, ema: 0.5}
outputs: [loss, train.grad_norm]
validate: {every: 4, outputs: [loss], ema: true}
""",
    "sparse": """
dtype: float64
variables: {w: {shape: [4]}, b: 0}
feeds: {x: {key: features}, y: {key: labels}}
batch: {file: data.svm, format: libsvm, feeds: [x, y], size: 5}
ops:
  loss: Mean(SigmoidCrossEntropyWithLogits(y, x @ w + b))
  train: {op: Minimize, loss: loss, optimizer: Ftrl, lr: 0.5, l1: 0.01}
outputs: [loss]
""",
    "accumulators": _DATA
    + """
variables:
  w: {shape: [4], init: {normal: 1}}
  table: {shape: [9], init: {normal: 1}}
ops:
  loss: Mean((x @ w + table[id] - y) ** 2)
  g: Gradient(loss, table)
  dense: {op: ConditionalAccumulator, dtype: float64}
  sparse: {op: SparseConditionalAccumulator, dtype: float64, shape: [9]}
  push: AccumulatorApplyGradient(dense, step, Gradient(loss, w))
  stale: AccumulatorApplyGradient(dense, -1, Sum(x, 0))
  sometimes: {value: "AccumulatorApplyGradient(dense, step, Mean(x, 0))", when: Sum(y) % 2 == 0}
  push_rows: SparseAccumulatorApplyGradient(sparse, step, g.indices, g.values)
  held: AccumulatorNumAccumulated(dense)
  mean: {op: AccumulatorTakeGradient, handle: dense, num_required: 3, when: held >= 3}
  rows: {op: SparseAccumulatorTakeGradient, handle: sparse, num_required: 2, when: step % 2 == 0}
  update: ResourceApplyGradientDescent(w, 0.1, mean)
  scatter: ResourceSparseApplyProximalGradientDescent(table, 0.1, 0.01, 0, rows.values, rows.indices)
outputs: [loss, held, mean]
""",
    "coupled": _DATA
    + """
variables:
  filter: {shape: [2, 2, 1, 2], init: {normal: 1}}
  scale: [1.0, 2.0]
  offset: [0.0, 0.5]
  counts: {shape: [9], trainable: false}
ops:
  image: Conv2D(Reshape(x, [-1, 2, 2, 1]), filter, [1, 1, 1, 1], "SAME")
  normed: FusedBatchNormV3(image, scale, offset, scale, offset)
  features: Reshape(MaxPool(normed, [1, 2, 2, 1], [1, 1, 1, 1], "VALID"), [-1, 2])
  pairs: features @ Transpose(features)
  loss: Mean(SparseSoftmaxCrossEntropyWithLogits(pairs, Range(0, Size(y)))) + Sum(features[0]) + Max(features)
  train: {op: Minimize, loss: loss, optimizer: GradientDescent, lr: 0.1}
  tally: ResourceScatterAdd(counts, id, 1)
outputs: {loss: loss, variance: normed.batch_variance, running: Cumsum(y)}
""",
    "recurrent": _DATA
    + """
ops:
  words: nn.Embedding((id[:, None] + Range(0, 3)) % 9, 9, 4) * x[:, None]
  memory: nn.LSTM(Attention(words, words, words), 3)
  loss: CrossEntropy(nn.Dense(memory[:, -1], 3), y, ignore_index=1)
  train: {op: Minimize, loss: loss, optimizer: Lamb, lr: 0.05}
outputs: [loss]
""",
}

# In float32, where the order of a sum shows. An epoch's last batch has fewer rows than there are shards.
MOVING = """
variables:
  table: {shape: [9, 4], init: {normal: 0.5}}
  w: {shape: [4, 3], init: glorot_uniform}
feeds: {x: {key: x}, id: {key: id}, y: {key: y}}
batch: {file: data.npz, feeds: [x, id, y], size: 9, shuffle: true, shards: 4}
ops:
  normed: nn.BatchNorm(x + table[id])
  logits: Dropout(normed, 0.25) @ w
  loss: CrossEntropy(logits, y)
  train: {op: Minimize, loss: loss, optimizer: Adagrad, lr: 0.5, clip_norm: 0.5}
outputs: [loss, logits]
validate: {every: 4, outputs: [loss]}
"""


def write_models():
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(11, 4)), rng.integers(3, size=11)
    np.savez("data.npz", x=x, id=rng.integers(9, size=11), y=y)
    with open("data.svm", "w") as file:
        for label, row in zip(y % 2, x.tolist(), strict=True):
            print(label, *(f"{column}:{value}" for column, value in enumerate(row) if value > 0), file=file)
    for name, text in {**MODELS, "moving": MOVING}.items():
        write_spec(f"{name}.yaml", text)
