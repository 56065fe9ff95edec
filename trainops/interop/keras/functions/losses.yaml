# Keras's losses and metrics, of targets `y` and predictions `p`. Most give a value for each row.
define:
  keras.Targets(y, p):
    doc: y in the shape of p. It may lack a last axis of 1, or have one more.
    ops:
      fitted: CastLike(y if Rank(y) == Rank(p) else Reshape(y, Shape(p)), p)
    returns: AddN([fitted, ZerosLike(p)])

  keras.Classes(y, p): Reshape(y, Shape(p)[:-1])

  keras.MeanSquaredError(y, p): Mean(Square(p - y), -1)

  keras.MeanAbsoluteError(y, p): Mean(Abs(p - y), -1)

  keras.MeanAbsolutePercentageError(y, p): 100 * Mean(Abs(p - y) / Maximum(Abs(y), 1e-7), -1)

  keras.MeanSquaredLogarithmicError(y, p): Mean(Square(Log1p(Maximum(p, 1e-7)) - Log1p(Maximum(y, 1e-7))), -1)

  keras.Huber(y, p, delta=1):
    ops:
      error: Abs(p - y)
    returns: Mean(SelectV2(error <= delta, Square(error) / 2, delta * (error - delta / 2)), -1)

  keras.LogCosh(y, p): Mean(p - y + Softplus(2 * (y - p)) - Log(2), -1)

  keras.CosineSimilarity(y, p): -Sum(keras.UnitLength(y) * keras.UnitLength(p), -1)

  keras.Poisson(y, p): Mean(p - y * Log(p + 1e-7), -1)

  keras.KLDivergence(y, p):
    ops:
      wanted: ClipByValue(y, 1e-7, 1)
    returns: Sum(wanted * Log(wanted / ClipByValue(p, 1e-7, 1)), -1)

  keras.Signs(y): SelectV2(All(y == 0 or y == 1), 2 * y - 1, y)

  keras.Hinge(y, p): Mean(Relu(1 - keras.Signs(y) * p), -1)

  keras.SquaredHinge(y, p): Mean(Square(Relu(1 - keras.Signs(y) * p)), -1)

  keras.CategoricalHinge(y, p): Relu(Max((1 - y) * p, -1) - Sum(y * p, -1) + 1)

  keras.Dice(y, p): 1 - 2 * Sum(y * p) / (Sum(y) + Sum(p) + 1e-7)

  keras.Tversky(y, p, alpha=0.5, beta=0.5): >-
    1 - Sum(y * p) / (Sum(y * p + alpha * (1 - y) * p + beta * y * (1 - p)) + 1e-7)

  keras.Chances(p): ClipByValue(p, 1e-7, 1 - 1e-7)

  keras.Surprise(y, p, from_logits): >-
    SigmoidCrossEntropyWithLogits(y, p) if from_logits
    else -y * Log(keras.Chances(p)) - (1 - y) * Log(1 - keras.Chances(p))

  keras.BinaryCrossentropy(y, p, from_logits=false, label_smoothing=0): >-
    Mean(keras.Surprise(y * (1 - label_smoothing) + label_smoothing / 2, p, from_logits), -1)

  ? keras.BinaryFocalCrossentropy(y, p, from_logits=false, label_smoothing=0, apply_class_balancing=false,
      alpha=0.25, gamma=2)
  : ops:
      wanted: y * (1 - label_smoothing) + label_smoothing / 2
      chance: Sigmoid(p) if from_logits else p
      wrong: 1 - wanted * chance - (1 - wanted) * (1 - chance)
      balance: wanted * alpha + (1 - wanted) * (1 - alpha) if apply_class_balancing else 1
    returns: Mean(balance * wrong ** gamma * keras.Surprise(wanted, p, from_logits), -1)

  keras.CategoricalCrossentropy(y, p, from_logits=false, label_smoothing=0):
    ops:
      wanted: y * (1 - label_smoothing) + label_smoothing / Shape(p)[-1]
    returns: -Sum(wanted * (LogSoftmax(p) if from_logits else Log(keras.Chances(p / Sum(p, -1, true)))), -1)

  keras.CategoricalFocalCrossentropy(y, p, from_logits=false, label_smoothing=0, alpha=0.25, gamma=2):
    ops:
      wanted: y * (1 - label_smoothing) + label_smoothing / Shape(p)[-1]
      chances: keras.Chances(Softmax(p) if from_logits else p / Sum(p, -1, true))
    returns: -Sum(alpha * (1 - chances) ** gamma * wanted * Log(chances), -1)

  keras.SparseCategoricalCrossentropy(y, p, from_logits=false, ignore_class=null):
    ops:
      logits: Reshape(p if from_logits else Log(keras.Chances(p)), [-1, Shape(p)[-1]])
      labels: Reshape(y if ignore_class == null else SelectV2(y == ignore_class, 0, y), [-1])
    returns: Reshape(SparseSoftmaxCrossEntropyWithLogits(logits, labels), Shape(y))

  keras.BinaryAccuracy(y, p, threshold=0.5): Mean(CastLike(CastLike(p > threshold, p) == y, p), -1)

  keras.CategoricalAccuracy(y, p): CastLike(ArgMax(p, -1) == ArgMax(y, -1), p)

  keras.SparseCategoricalAccuracy(y, p): CastLike(ArgMax(p, -1) == y, p)

  keras.Accuracy(y, p):
    doc: The accuracy that suits the width of the prediction.
    returns: keras.BinaryAccuracy(y, p) if Shape(p)[-1] == 1 else keras.CategoricalAccuracy(y, p)

  keras.SparseTopKCategoricalAccuracy(y, p, k=5): >-
    CastLike(Reshape(InTopKV2(Reshape(p, [-1, Shape(p)[-1]]), Reshape(y, [-1]), k), Shape(y)), p)

  keras.TopKCategoricalAccuracy(y, p, k=5): keras.SparseTopKCategoricalAccuracy(ArgMax(y, -1), p, k)

  keras.Precision(y, p, thresholds=0.5): keras.MaskedMean(CastLike(y != 0, p), p > thresholds)

  keras.Recall(y, p, thresholds=0.5): keras.MaskedMean(CastLike(p > thresholds, p), y != 0)

  keras.AUC(y, p, num_thresholds=200, from_logits=false):
    doc: The area under the ROC curve, with the chances put into bins. The op AUC gives the exact one.
    ops:
      bins: Ceil(Reshape(Sigmoid(p) if from_logits else p, [-1]) * (num_thresholds - 1)) - 1
      ids: Cast(ClipByValue(bins, 0, num_thresholds - 2), int32)
      labels: CastLike(Reshape(y, [-1]) != 0, p)
      hits: UnsortedSegmentSum(labels, ids, num_thresholds)
      misses: UnsortedSegmentSum(1 - labels, ids, num_thresholds)
    returns: DivNoNan(Sum(hits * (Cumsum(misses, 0) - misses / 2)), Sum(hits) * Sum(misses))

  keras.R2Score(y, p): R2(y, p)
