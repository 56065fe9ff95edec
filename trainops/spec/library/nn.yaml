# Layers, with the arguments, defaults, initialisers and variables of Keras 3.
# They use nothing that a spec cannot: copy one into `define` to change it.
define:
  nn.Dense(x, units, use_bias=true, trainable=true):
    doc: x @ kernel + bias, over the last axis.
    variables:
      kernel: {shape: ["Shape(x)[-1]", units], init: glorot_uniform, trainable: trainable}
      bias: {shape: [units], when: use_bias, trainable: trainable}
    returns: x @ kernel + bias if use_bias else x @ kernel

  ? nn.Conv(x, filters, kernel_size, strides=1, padding='valid', dilation_rate=1, groups=1, use_bias=true,
      trainable=true)
  : doc: A convolution over 1 to 3 spatial axes, channels last. `padding` is 'valid', 'same' or 'causal'.
    variables:
      kernel:
        shape: Concat(0, [BroadcastTo(kernel_size, [Rank(x) - 2]), [Shape(x)[-1] // groups, filters]])
        init: glorot_uniform
        trainable: trainable
      bias: {shape: [filters], when: use_bias, trainable: trainable}
    ops:
      y: Conv(x, kernel, strides, padding, dilation_rate)
    returns: y + bias if use_bias else y

  ? nn.ConvTranspose(x, filters, kernel_size, strides=1, padding='valid', dilation_rate=1, use_bias=true,
      output_padding=null, trainable=true)
  : doc: A transposed convolution over 1 to 3 spatial axes, channels last.
    variables:
      kernel:
        shape: Concat(0, [BroadcastTo(kernel_size, [Rank(x) - 2]), [filters, Shape(x)[-1]]])
        init: glorot_uniform
        trainable: trainable
      bias: {shape: [filters], when: use_bias, trainable: trainable}
    ops:
      y: ConvTranspose(x, kernel, strides, padding, output_padding, dilation_rate)
    returns: y + bias if use_bias else y

  nn.Embedding(ids, input_dim, output_dim, trainable=true):
    doc: A vector for each id from 0 to input_dim - 1. Its gradient is sparse.
    variables:
      embeddings: {shape: [input_dim, output_dim], init: {uniform: [-0.05, 0.05]}, trainable: trainable}
    returns: Gather(embeddings, ids)

  nn.BatchNorm(x, momentum=0.99, epsilon=1e-3, trainable=true):
    doc: |
      Normalises each channel, by the batch's statistics while training and otherwise by their moving averages.

      One that is not `trainable` always uses the averages, and leaves them as they are.
    variables:
      gamma: {shape: "Shape(x)[-1:]", init: ones, trainable: trainable}
      beta: {shape: "Shape(x)[-1:]", trainable: trainable}
      moving_mean: {shape: "Shape(x)[-1:]", trainable: false}
      moving_variance: {shape: "Shape(x)[-1:]", init: ones, trainable: false}
    ops:
      axes: Range(0, Rank(x) - 1)
      learns: training and trainable
      mean: Mean(x, axes) if learns else moving_mean
      variance: Mean(Square(x - mean), axes) if learns else moving_variance
      track_mean: Assign(moving_mean, moving_mean * momentum + mean * (1 - momentum)) if learns else null
      track_variance: Assign(moving_variance, moving_variance * momentum + variance * (1 - momentum)) if learns else null
    returns: (x - mean) * (gamma * Rsqrt(variance + epsilon)) + beta

  nn.LayerNorm(x, epsilon=1e-3, trainable=true):
    doc: Normalises the last axis.
    variables:
      gamma: {shape: "Shape(x)[-1:]", init: ones, trainable: trainable}
      beta: {shape: "Shape(x)[-1:]", trainable: trainable}
    returns: LayerNorm(x, gamma, beta, epsilon)

  nn.GroupNorm(x, groups=32, epsilon=1e-3, trainable=true):
    doc: Normalises each row within groups of channels. With `groups` of -1, each channel is a group.
    variables:
      gamma: {shape: "Shape(x)[-1:]", init: ones, trainable: trainable}
      beta: {shape: "Shape(x)[-1:]", trainable: trainable}
    ops:
      n: Shape(x)[-1] if groups == -1 else groups
      whole: Require(x, Shape(x)[-1] % n == 0, 'groups must divide the channels of x')
      grouped: Reshape(whole, [Shape(x)[0], -1, n, Shape(x)[-1] / n])
      centred: grouped - Mean(grouped, [1, 3], true)
      normal: centred * Rsqrt(Mean(Square(centred), [1, 3], true) + epsilon)
    returns: Reshape(normal, Shape(x)) * gamma + beta

  nn.RMSNorm(x, epsilon=1e-6, trainable=true):
    doc: Divides the last axis by its root mean square.
    variables:
      scale: {shape: "Shape(x)[-1:]", init: ones, trainable: trainable}
    returns: x * Rsqrt(Mean(Square(x), -1, true) + epsilon) * scale

  nn.LSTM(x, units, lengths=null, reverse=false, use_bias=true, initial_state=null, trainable=true):
    doc: |
      Long short-term memory over [row, time, feature]. It gives every time; `last` and `cell` are the final state.

      A row's state stays as it is beyond its `lengths`. With `reverse` it starts from each row's end, and the
      results stay in the order of time. `initial_state` is a list of the two states.
    variables:
      kernel: {shape: ["Shape(x)[-1]", 4 * units], init: glorot_uniform, trainable: trainable}
      recurrent_kernel: {shape: [units, 4 * units], init: orthogonal, trainable: trainable}
      bias: {init: "Concat(0, [Zeros([units]), Ones([units]), Zeros([2 * units])])", when: use_bias, trainable: trainable}
    ops:
      times: Require(x, Rank(x) == 3, 'x must be [row, time, feature]')
      inputs: times @ kernel + bias if use_bias else times @ kernel
      zeros: CastLike(Zeros([Shape(x)[0], units]), inputs)
      start: "[zeros, zeros] if initial_state == null else initial_state"
      states: Scan(nn.LSTMCell, start, inputs, recurrent_kernel, axis=1, reverse=reverse, lengths=lengths)
    returns: {output: "states[0]", last: "states.last[0]", cell: "states.last[1]"}

  nn.LSTMCell(h, c, input, recurrent_kernel):
    doc: One time of nn.LSTM. `input` has been through the kernel and the bias.
    ops:
      gates: Split(1, input + h @ recurrent_kernel, 4)
      cell: Sigmoid(gates[1]) * c + Sigmoid(gates[0]) * Tanh(gates[2])
    returns: "[Sigmoid(gates[3]) * Tanh(cell), cell]"

  nn.GRU(x, units, lengths=null, reverse=false, use_bias=true, initial_state=null, trainable=true):
    doc: Gated recurrent units over [row, time, feature], with the arguments and outputs of nn.LSTM but one state.
    variables:
      kernel: {shape: ["Shape(x)[-1]", 3 * units], init: glorot_uniform, trainable: trainable}
      recurrent_kernel: {shape: [units, 3 * units], init: orthogonal, trainable: trainable}
      bias: {shape: [2, 3 * units], when: use_bias, trainable: trainable}
    ops:
      times: Require(x, Rank(x) == 3, 'x must be [row, time, feature]')
      inputs: times @ kernel + bias[0] if use_bias else times @ kernel
      start: CastLike(Zeros([Shape(x)[0], units]), inputs) if initial_state == null else initial_state
    returns: >-
      Scan(nn.GRUCell, start, inputs, recurrent_kernel, bias[1] if use_bias else 0, axis=1, reverse=reverse,
      lengths=lengths)

  nn.GRUCell(h, input, recurrent_kernel, recurrent_bias):
    doc: One time of nn.GRU. `input` has been through the kernel and its bias.
    ops:
      outer: Split(1, input, 3)
      inner: Split(1, h @ recurrent_kernel + recurrent_bias, 3)
      keep: Sigmoid(outer[0] + inner[0])
      candidate: Tanh(outer[2] + Sigmoid(outer[1] + inner[1]) * inner[2])
    returns: keep * h + (1 - keep) * candidate

  ? nn.Attention(x, heads, context=null, mask=null, causal=false, rotary=false, dropout=0, key_dim=null,
      use_bias=true, trainable=true)
  : doc: |
      Multi-head attention from [row, time, feature] to `context`, or else to itself.

      `mask` is true where attention is allowed: [row, key], [row, query, key] or [row, head, query, key].
      `key_dim` defaults to the features divided by `heads`. `rotary` applies nn.Rotary to queries and keys.
    ops:
      depth: >-
        Shape(Require(x, Shape(x)[-1] % heads == 0, 'heads must divide the features of x'))[-1] / heads
        if key_dim == null else key_dim
      source: x if context == null else context
      query: nn.SplitHeads(x, heads, depth, use_bias, trainable)
      key: nn.SplitHeads(source, heads, depth, use_bias, trainable)
      value: nn.SplitHeads(source, heads, depth, use_bias, trainable)
      allowed: >-
        mask if mask == null else mask[:, null, null] if Rank(mask) == 2 else mask[:, null] if Rank(mask) == 3
        else mask
      attended:
        op: Attention
        query: nn.Rotary(query) if rotary else query
        key: nn.Rotary(key) if rotary else key
        value: value
        mask: allowed
        causal: causal
        dropout: dropout
      output: nn.JoinHeads(attended, Shape(x)[-1], use_bias, trainable)
    returns: output

  nn.SplitHeads(x, heads, depth, use_bias=true, trainable=true, limit=Sqrt(6 / (Shape(x)[-1] + heads * depth))):
    doc: A projection of nn.Attention, from [row, time, feature] to [row, head, time, depth].
    variables:
      kernel: {shape: ["Shape(x)[-1]", heads, depth], init: {uniform: [-limit, limit]}, trainable: trainable}
      bias: {shape: [heads, depth], when: use_bias, trainable: trainable}
    ops:
      times: Require(x, Rank(x) == 3, 'x must be [row, time, feature]')
      flat: times @ Reshape(kernel, [-1, heads * depth])
      y: flat + Reshape(bias, [-1]) if use_bias else flat
    returns: Transpose(Reshape(y, [Shape(x)[0], Shape(x)[1], heads, depth]), [0, 2, 1, 3])

  nn.JoinHeads(x, units, use_bias=true, trainable=true, limit=Sqrt(6 / (Shape(x)[1] * Shape(x)[3] + units))):
    doc: The last projection of nn.Attention, from [row, head, time, depth] to [row, time, units].
    variables:
      kernel: {shape: ["Shape(x)[1]", "Shape(x)[3]", units], init: {uniform: [-limit, limit]}, trainable: trainable}
      bias: {shape: [units], when: use_bias, trainable: trainable}
    ops:
      joined: Reshape(Transpose(x, [0, 2, 1, 3]), [Shape(x)[0], Shape(x)[2], Shape(x)[1] * Shape(x)[3]])
      y: joined @ Reshape(kernel, [-1, units])
    returns: y + bias if use_bias else y

  nn.Rotary(x, max_wavelength=10000):
    doc: Rotates [..., time, depth] by angles that grow with time. Feature i is paired with i + depth / 2.
    ops:
      half: Shape(x)[-1] / 2
      rates: Cast(max_wavelength, float64) ** (-Cast(Range(0, half), float64) / half)
      angles: Cast(Range(0, Shape(x)[-2]), float64)[:, null] * rates
      cos: CastLike(Cos(angles), x)
      sin: CastLike(Sin(angles), x)
      a: x[..., :half]
      b: x[..., half:]
    returns: Concat(-1, [a * cos - b * sin, b * cos + a * sin])

  nn.LoRA(x, kernel, rank, alpha=rank):
    doc: x @ kernel, plus a correction of low rank that starts at zero and is scaled by alpha / rank.
    variables:
      a: {shape: ["Shape(kernel)[0]", rank], init: he_uniform}
      b: {shape: [rank, "Shape(kernel)[1]"]}
    returns: x @ kernel + (x @ a * (alpha / rank)) @ b
