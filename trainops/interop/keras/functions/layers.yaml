# What Keras has beyond the ops and `nn`. An imported spec gets a copy of those that it calls.
# Arguments have the names of Keras's settings, and are filled in from them.
define:
  keras.HardSigmoid(x, slope=1 / 6): ClipByValue(slope * x + 0.5, 0, 1)

  keras.HardSilu(x): x * keras.HardSigmoid(x)

  keras.Mish(x): x * Tanh(Softplus(x))

  keras.TanhShrink(x): x - Tanh(x)

  keras.HardShrink(x): SelectV2(Abs(x) > 0.5, x, 0)

  keras.SoftShrink(x): x - ClipByValue(x, -0.5, 0.5)

  keras.SquarePlus(x): (x + Sqrt(Square(x) + 4)) / 2

  keras.SparsePlus(x): SelectV2(x < 1, Square(Relu(x + 1)) / 4, x)

  keras.Glu(x): Split(-1, x, 2)[0] * Sigmoid(Split(-1, x, 2)[1])

  keras.ELU(x, alpha=1): SelectV2(x > 0, x, alpha * Elu(x))

  keras.ReLU(x, max_value=null, negative_slope=0, threshold=0):
    ops:
      above: SelectV2(x > threshold, x, 0)
      capped: above if max_value == null else ClipByValue(above, 0, max_value)
    returns: capped - negative_slope * Relu(threshold - x)

  keras.PReLU(x, shape, trainable=true):
    variables:
      alpha: {shape: shape, trainable: trainable}
    returns: Relu(x) - alpha * Relu(-x)

  keras.LayerScale(x, projection_dim, trainable=true):
    variables:
      gamma: {shape: [projection_dim], init: ones, trainable: trainable}
    returns: x * gamma

  keras.Softmax(x, axis=-1, mask=null):
    ops:
      allowed: x if mask == null else SelectV2(mask, x, -1e9)
      chances: Exp(allowed - LogSumExp(allowed, axis, true))
    returns: chances if mask == null else SelectV2(mask, chances, 0)

  keras.EinsumDense(x, equation, kernel_shape, bias_shape=null, trainable=true):
    variables:
      kernel: {shape: kernel_shape, init: glorot_uniform, trainable: trainable}
      bias: {shape: bias_shape, when: bias_shape != null, trainable: trainable}
    ops:
      product: Einsum([x, kernel], equation)
    returns: product if bias_shape == null else product + bias

  keras.Embedding(ids, input_dim, output_dim, dropout, trainable=true):
    doc: The embedding of Keras 1, whose dropout takes whole ids out of a batch.
    variables:
      embeddings: {shape: [input_dim, output_dim], init: {uniform: [-0.05, 0.05]}, trainable: trainable}
    returns: Gather(embeddings, ids) * Gather(Dropout(Ones([input_dim, 1]), dropout), ids)

  ? keras.DepthwiseConv(x, kernel_size, strides=1, padding='valid', dilation_rate=1, depth_multiplier=1,
      use_bias=true, trainable=true)
  : variables:
      depthwise_kernel:
        shape: Concat(0, [BroadcastTo(kernel_size, [Rank(x) - 2]), [Shape(x)[-1], depth_multiplier]])
        init: glorot_uniform
        trainable: trainable
      bias: {shape: "Shape(x)[-1:] * depth_multiplier", when: use_bias, trainable: trainable}
    ops:
      filtered: keras.EachChannel(x, depthwise_kernel, strides, padding, dilation_rate)
    returns: filtered + bias if use_bias else filtered

  ? keras.SeparableConv(x, filters, kernel_size, strides=1, padding='valid', dilation_rate=1, depth_multiplier=1,
      use_bias=true, trainable=true)
  : variables:
      depthwise_kernel:
        shape: Concat(0, [BroadcastTo(kernel_size, [Rank(x) - 2]), [Shape(x)[-1], depth_multiplier]])
        init: glorot_uniform
        trainable: trainable
      pointwise_kernel:
        shape: Concat(0, [BroadcastTo(1, [Rank(x) - 2]), [Shape(x)[-1] * depth_multiplier, filters]])
        init: glorot_uniform
        trainable: trainable
      bias: {shape: [filters], when: use_bias, trainable: trainable}
    ops:
      mixed: Conv(keras.EachChannel(x, depthwise_kernel, strides, padding, dilation_rate), pointwise_kernel)
    returns: mixed + bias if use_bias else mixed

  keras.EachChannel(x, kernel, strides, padding, dilation_rate): >-
    Conv(x, Reshape(kernel, Concat(0, [Shape(kernel)[:-2], [1, -1]])), strides, padding, dilation_rate)

  keras.Repeat(x, times, axis): GatherV2(x, Range(0, Shape(x)[axis] * times) // times, axis)

  keras.CenterCrop(x, height, width):
    ops:
      corner: (Shape(x)[1:3] - [height, width]) // 2
    returns: Slice(x, [0, corner[0], corner[1], 0], [-1, height, width, -1])

  keras.Along(values, x, axis):
    doc: Values that have only these axes of x, in a shape that broadcasts to it.
    returns: Reshape(values, SelectV2(Any(Range(0, Rank(x))[:, null] == axis, 1), Shape(x), 1))

  keras.Standardised(x, mean, variance, axis, invert=false):
    ops:
      centre: CastLike(mean if Size(mean) == 1 else keras.Along(mean, x, axis), x)
      spread: Maximum(Sqrt(CastLike(variance if Size(variance) == 1 else keras.Along(variance, x, axis), x)), 1e-7)
    returns: x * spread + centre if invert else (x - centre) / spread

  keras.Normalization(x, shape, axis, invert=false):
    variables:
      mean: {shape: shape, trainable: false}
      variance: {shape: shape, init: ones, trainable: false}
    returns: keras.Standardised(x, mean, variance, axis, invert)

  keras.UnitLength(x, axis=-1, least=1e-14): x * Rsqrt(Maximum(Sum(Square(x), axis, true), least))

  keras.Variance(x, axis, keepdims=false): Mean(Square(x - Mean(x, axis, true)), axis, keepdims)

  keras.Deviation(x, axis, keepdims=false): Sqrt(keras.Variance(x, axis, keepdims))

  keras.GroupNorm(x, groups=32, epsilon=1e-3, center=true, scale=true, trainable=true):
    variables:
      gamma: {shape: "Shape(x)[-1:]", init: ones, when: scale, trainable: trainable}
      beta: {shape: "Shape(x)[-1:]", when: center, trainable: trainable}
    ops:
      n: Shape(x)[-1] if groups == -1 else groups
      grouped: Reshape(x, [Shape(x)[0], -1, n, Shape(x)[-1] // n])
      normal: (grouped - Mean(grouped, [1, 3], true)) * Rsqrt(keras.Variance(grouped, [1, 3], true) + epsilon)
    returns: Reshape(normal, Shape(x)) * (gamma if scale else 1) + (beta if center else 0)

  keras.Uncentred(x, axis, epsilon=1e-3, trainable=true):
    doc: A layer norm with `rms_scaling`, which divides by the standard deviation and leaves the mean in.
    variables:
      gamma: {shape: "Gather(Shape(x), axis)", init: ones, trainable: trainable}
    returns: x * Rsqrt(keras.Variance(x, axis, true) + epsilon) * keras.Along(gamma, x, axis)

  keras.Lookup(ids, vocabulary, spare):
    doc: Each id's place in the vocabulary, after the `spare` places that unknown ids share.
    ops:
      found: Cast(ids, int64)[..., null] == vocabulary
    returns: SelectV2(Any(found, -1), ArgMax(Cast(found, int8), -1) + spare, Cast(ids, int64) % spare)

  keras.LayerNorm(x, axis, epsilon=1e-3, center=true, scale=true, trainable=true):
    variables:
      gamma: {shape: "Gather(Shape(x), axis)", init: ones, when: scale, trainable: trainable}
      beta: {shape: "Gather(Shape(x), axis)", when: center, trainable: trainable}
    ops:
      centred: x - Mean(x, axis, true)
      normal: centred * Rsqrt(Mean(Square(centred), axis, true) + epsilon)
      scaled: normal * keras.Along(gamma, x, axis) if scale else normal
    returns: scaled + keras.Along(beta, x, axis) if center else scaled

  ? keras.BatchNorm(x, momentum=0.99, epsilon=1e-3, center=true, scale=true, mask=null, unbiased=false,
      by_batch=training, trainable=true)
  : doc: |
      nn.BatchNorm, with the rest of Keras's choices.

      It uses the batch's statistics if `by_batch`, from the places where `mask` is true. With `unbiased`, the
      moving variance averages estimates that divide by n - 1.
    variables:
      gamma: {shape: "Shape(x)[-1:]", init: ones, when: scale, trainable: trainable}
      beta: {shape: "Shape(x)[-1:]", when: center, trainable: trainable}
      moving_mean: {shape: "Shape(x)[-1:]", trainable: false}
      moving_variance: {shape: "Shape(x)[-1:]", init: ones, trainable: false}
    ops:
      mean: keras.ChannelMean(x, mask) if by_batch else moving_mean
      variance: keras.ChannelMean(Square(x - mean), mask) if by_batch else moving_variance
      n: Size(x) / Shape(x)[-1]
      estimate: variance * (n / Maximum(n - 1, 1)) if unbiased else variance
      tracks: by_batch and trainable
      track_mean: Assign(moving_mean, moving_mean * momentum + mean * (1 - momentum)) if tracks else null
      track_variance: Assign(moving_variance, moving_variance * momentum + estimate * (1 - momentum)) if tracks else null
      normal: (x - mean) * (Rsqrt(variance + epsilon) * (gamma if scale else 1))
    returns: normal + beta if center else normal

  keras.BatchNormByTime(x, times, momentum=0.99, epsilon=1e-3, center=true, scale=true, by_batch=training):
    doc: The rows are those of several `times`, interleaved. Each time has its own statistics, tracked in turn.
    variables:
      gamma: {shape: "Shape(x)[-1:]", init: ones, when: scale}
      beta: {shape: "Shape(x)[-1:]", when: center}
      moving_mean: {shape: "Shape(x)[-1:]", trainable: false}
      moving_variance: {shape: "Shape(x)[-1:]", init: ones, trainable: false}
    ops:
      apart: Reshape(x, [Shape(x)[0] // times, times, -1, Shape(x)[-1]])
      mean: Mean(apart, [0, 2], true) if by_batch else moving_mean
      variance: keras.Variance(apart, [0, 2], true) if by_batch else moving_variance
      shares: CastLike((1 - momentum) * momentum ** (times - 1 - Range(0, times)), x)[:, null, null]
      track_mean: Assign(moving_mean, moving_mean * momentum ** times + Sum(shares * mean, [0, 1, 2])) if by_batch else null
      track_variance: >-
        Assign(moving_variance, moving_variance * momentum ** times + Sum(shares * variance, [0, 1, 2]))
        if by_batch else null
      normal: Reshape((apart - mean) * (Rsqrt(variance + epsilon) * (gamma if scale else 1)), Shape(x))
    returns: normal + beta if center else normal

  keras.ChannelMean(x, mask):
    ops:
      axes: Range(0, Rank(x) - 1)
    returns: Mean(x, axes) if mask == null else keras.MaskedMean(x, mask[..., null], axes)

  keras.MaskedMean(x, mask, axis=null, keepdims=false): >-
    DivNoNan(Sum(SelectV2(mask, x, 0), axis, keepdims), Sum(SelectV2(mask, OnesLike(x), 0), axis, keepdims))

  keras.GaussianNoise(x, stddev, active=training): >-
    x + stddev * CastLike(RandomStandardNormal(Shape(x)), x) if active else x

  keras.GaussianDropout(x, rate, active=training): >-
    x * keras.GaussianNoise(OnesLike(x), Sqrt(rate / (1 - rate)), active)

  keras.AlphaDropout(x, rate, active=training):
    ops:
      floor: -1.7580993408473766
      dropped: SelectV2(RandomUniform(Shape(x)) < rate, floor, x)
    returns: (dropped - floor * rate) * Rsqrt((1 - rate) * (1 + rate * floor ** 2)) if active else x

  keras.Dropout(x, rate, noise_shape, active=training):
    doc: Drops values together along the axes where `noise_shape` is 1. Its -1 stands for the length of x.
    ops:
      shape: SelectV2(noise_shape < 0, Shape(x)[Rank(x) - Size(noise_shape):], noise_shape)
    returns: x * Dropout(CastLike(Ones(shape), x), rate, active)

  keras.Weights(scores, mask, causal, blind='mean'):
    doc: |
      The softmax of [..., query, key] over the allowed keys.

      A query that may see none gives each key the same weight, or with `blind` as 'zeros' none. 'added' is
      like 'mean', but has a gradient.
    ops:
      earlier: Range(0, Shape(scores)[-2])[:, null] >= Range(0, Shape(scores)[-1]) if causal else true
      allowed: earlier if mask == null else earlier and mask != 0
      weights: Softmax(SelectV2(allowed, scores, scores - 1e9 if blind == 'added' else -1e9))
    returns: SelectV2(allowed, weights, 0) if blind == 'zeros' else weights

  ? keras.MultiHeadAttention(x, context, source, heads, key_dim, value_dim=key_dim, units=Shape(x)[-1],
      shared_heads=heads, mask=null, causal=false, blind='mean', dropout=0, use_bias=true, trainable=true)
  : doc: |
      nn.Attention, with the rest of Keras's choices. Values are made from `context`, and keys from `source`.

      Keys and values have `shared_heads`. `mask` broadcasts to [row, head, query, key].
    ops:
      query: nn.SplitHeads(x, heads, key_dim, use_bias, trainable=trainable)
      key: nn.SplitHeads(source, shared_heads, key_dim, use_bias, trainable=trainable)
      value: nn.SplitHeads(context, shared_heads, value_dim, use_bias, trainable=trainable)
      owners: Range(0, heads) // (heads // shared_heads)
      scores: query @ Transpose(key if shared_heads == heads else key[:, owners], [0, 1, 3, 2])
      weights: keras.Weights(scores * key_dim ** -0.5, mask, causal, blind)
      attended: Dropout(weights, dropout) @ (value if shared_heads == heads else value[:, owners])
      output: nn.JoinHeads(attended, units, use_bias, trainable=trainable)
    returns: output

  ? keras.Attention(query, value, source, score_mode='dot', use_scale=false, mask=null, causal=false, blind='mean',
      dropout=0, trainable=true)
  : doc: Attention without projections. `score_mode` is 'dot', 'concat' or 'additive'.
    variables:
      scale:
        shape: "Shape(query)[-1:] if score_mode == 'additive' else []"
        init: ones
        when: use_scale
        trainable: trainable
      concat_score_weight: {shape: [], init: ones, when: score_mode == 'concat', trainable: trainable}
    ops:
      gain: scale if use_scale else 1
      scores: >-
        query @ Transpose(source, [0, 2, 1]) * gain if score_mode == 'dot'
        else Sum(gain * Tanh(query[:, :, null] + source[:, null]), -1) if score_mode == 'additive'
        else Sum(Tanh(gain * (query[:, :, null] + source[:, null])), -1) * concat_score_weight
      weights: keras.Weights(scores, mask, causal, blind)
    returns: Dropout(weights, dropout) @ value
