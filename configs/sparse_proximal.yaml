# Sparse proximal descent, in which only the listed rows move.
# L1 sets small weights to exactly 0. Row 2 is listed twice, so it is updated twice in turn.
variables:
  table: [[1.0, -1.0], [0.5, 0.5], [2.0, 0.25], [-3.0, 3.0]]
feeds:
  rows: [0, 2, 2]
  gradient: [[1.0, -1.0], [0.5, 0.0], [0.5, 0.0]]
ops:
  update:
    op: ResourceSparseApplyProximalGradientDescent
    var: table
    alpha: 0.5
    l1: 0.25
    l2: 0
    grad: gradient
    indices: rows
outputs: [table]
