# An accumulator that averages two workers' gradients and drops a third as stale.
# The slow worker computed its gradient a round ago, as can happen among synchronous replicas.
variables:
  w: [10.0, 10.0]
ops:
  acc: {op: ConditionalAccumulator, dtype: float32, shape: [2]}
  round: step - 1 # The accumulator's own step starts at 0, and each take adds 1.
  first: AccumulatorApplyGradient(acc, round, [1.0, 2.0])
  second: AccumulatorApplyGradient(acc, round, [3.0, 4.0])
  slow: AccumulatorApplyGradient(acc, round - 1, [100.0, 100.0])
  held: AccumulatorNumAccumulated(acc)
  mean: {op: AccumulatorTakeGradient, handle: acc, num_required: 2, when: held >= 2}
  update: ResourceApplyGradientDescent(w, 1, mean)
outputs: [held, mean, w]
