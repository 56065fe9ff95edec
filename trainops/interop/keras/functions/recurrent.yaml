# Recurrent layers with the settings that `nn` lacks.
define:
  keras.Activation(x, name='linear'): >-
    Tanh(x) if name == 'tanh' else Sigmoid(x) if name == 'sigmoid' else Relu(x) if name == 'relu'
    else keras.HardSigmoid(x) if name == 'hard_sigmoid' else keras.HardSigmoid(x, 0.2) if name == 'steep_sigmoid'
    else Elu(x) if name == 'elu' else Selu(x) if name == 'selu' else Softsign(x) if name == 'softsign'
    else Softplus(x) if name == 'softplus' else Silu(x) if name == 'silu' else Gelu(x) if name == 'gelu'
    else Softmax(x) if name == 'softmax' else x

  ? keras.LSTM(x, units, mask=null, reverse=false, use_bias=true, initial_state=null, activation='tanh',
      recurrent_activation='sigmoid', dropout=0, recurrent_dropout=0, trainable=true)
  : doc: nn.LSTM, with the rest of Keras's choices. A row's state stays as it is where `mask` is false.
    variables:
      kernel: {shape: ["Shape(x)[-1]", 4 * units], init: glorot_uniform, trainable: trainable}
      recurrent_kernel: {shape: [units, 4 * units], init: orthogonal, trainable: trainable}
      bias: {shape: [4 * units], when: use_bias, trainable: trainable}
    ops:
      inputs: keras.Steps(x, kernel, bias if use_bias else 0, mask, dropout)
      zeros: CastLike(Zeros([Shape(x)[0], units]), inputs)
      kept: Dropout(zeros + 1, recurrent_dropout)
      start: "[zeros, zeros] if initial_state == null else initial_state"
      states: >-
        Scan(keras.LSTMCell, start, inputs, recurrent_kernel, kept, activation, recurrent_activation, axis=1,
        reverse=reverse)
    returns: {output: "states[0]", last: "states.last[0]", cell: "states.last[1]"}

  keras.LSTMCell(h, c, input, recurrent_kernel, kept, activation='tanh', gate='sigmoid'):
    ops:
      live: input[:, -1:] > 0
      parts: Split(1, input[:, :-1] + (h * kept) @ recurrent_kernel, 4)
      written: keras.Activation(parts[0], gate) * keras.Activation(parts[2], activation)
      cell: keras.Activation(parts[1], gate) * c + written
      shown: keras.Activation(parts[3], gate) * keras.Activation(cell, activation)
    returns: "[SelectV2(live, shown, h), SelectV2(live, cell, c)]"

  ? keras.GRU(x, units, mask=null, reverse=false, use_bias=true, initial_state=null, activation='tanh',
      recurrent_activation='sigmoid', dropout=0, recurrent_dropout=0, reset_after=true, trainable=true)
  : doc: nn.GRU, with the rest of Keras's choices. A row's state stays as it is where `mask` is false.
    variables:
      kernel: {shape: ["Shape(x)[-1]", 3 * units], init: glorot_uniform, trainable: trainable}
      recurrent_kernel: {shape: [units, 3 * units], init: orthogonal, trainable: trainable}
      bias: {shape: "[2, 3 * units] if reset_after else [3 * units]", when: use_bias, trainable: trainable}
    ops:
      inputs: keras.Steps(x, kernel, (bias[0] if reset_after else bias) if use_bias else 0, mask, dropout)
      zeros: CastLike(Zeros([Shape(x)[0], units]), inputs)
      kept: Dropout(zeros + 1, recurrent_dropout)
      recurrent_bias: bias[1] if use_bias and reset_after else 0
    returns: >-
      Scan(keras.GRUCell, zeros if initial_state == null else initial_state, inputs, recurrent_kernel,
      recurrent_bias, kept, reset_after, activation, recurrent_activation, axis=1, reverse=reverse)

  keras.GRUCell(h, input, recurrent_kernel, recurrent_bias, kept, reset_after, activation='tanh', gate='sigmoid'):
    ops:
      outer: Split(1, input[:, :-1], 3)
      inner: Split(1, (h * kept) @ recurrent_kernel + recurrent_bias, 3)
      keep: keras.Activation(outer[0] + inner[0], gate)
      reset: keras.Activation(outer[1] + inner[1], gate)
      recalled: reset * inner[2] if reset_after else (reset * h * kept) @ Split(1, recurrent_kernel, 3)[2]
    returns: SelectV2(input[:, -1:] > 0, keep * h + (1 - keep) * keras.Activation(outer[2] + recalled, activation), h)

  ? keras.SimpleRNN(x, units, mask=null, reverse=false, use_bias=true, initial_state=null, activation='tanh',
      dropout=0, recurrent_dropout=0, trainable=true)
  : variables:
      kernel: {shape: ["Shape(x)[-1]", units], init: glorot_uniform, trainable: trainable}
      recurrent_kernel: {shape: [units, units], init: orthogonal, trainable: trainable}
      bias: {shape: [units], when: use_bias, trainable: trainable}
    ops:
      inputs: keras.Steps(x, kernel, bias if use_bias else 0, mask, dropout)
      zeros: CastLike(Zeros([Shape(x)[0], units]), inputs)
      kept: Dropout(zeros + 1, recurrent_dropout)
    returns: >-
      Scan(keras.SimpleCell, zeros if initial_state == null else initial_state, inputs, recurrent_kernel, kept,
      activation, axis=1, reverse=reverse)

  keras.SimpleCell(h, input, recurrent_kernel, kept, activation='tanh'): >-
    SelectV2(input[:, -1:] > 0, keras.Activation(input[:, :-1] + (h * kept) @ recurrent_kernel, activation), h)

  keras.Steps(x, kernel, bias, mask, dropout):
    doc: What a cell gets at each time. The last feature is 0 at the times that it is to skip.
    ops:
      inputs: (x * Dropout(CastLike(OnesLike(x[:, :1]), kernel), dropout)) @ kernel + bias
      live: OnesLike(inputs[..., :1]) if mask == null else CastLike(mask[..., null], inputs)
    returns: Concat(-1, [inputs, live])

  ? keras.ConvLSTM(x, filters, kernel_size, strides=1, padding='valid', dilation_rate=1, reverse=false, use_bias=true,
      initial_state=null, activation='tanh', recurrent_activation='sigmoid', dropout=0, recurrent_dropout=0,
      trainable=true)
  : doc: An LSTM over [row, time, ..., channel], whose products are convolutions.
    variables:
      kernel:
        shape: Concat(0, [BroadcastTo(kernel_size, [Rank(x) - 3]), [Shape(x)[-1], 4 * filters]])
        init: glorot_uniform
        trainable: trainable
      recurrent_kernel:
        shape: Concat(0, [BroadcastTo(kernel_size, [Rank(x) - 3]), [filters, 4 * filters]])
        init: orthogonal
        trainable: trainable
      bias: {shape: [4 * filters], when: use_bias, trainable: trainable}
    ops:
      frames: Reshape(x * Dropout(OnesLike(x[:, :1]), dropout), Concat(0, [[-1], Shape(x)[2:]]))
      filtered: Conv(frames, kernel, strides, padding, dilation_rate) + (bias if use_bias else 0)
      inputs: Reshape(filtered, Concat(0, [Shape(x)[:2], Shape(filtered)[1:]]))
      zeros: ZerosLike(inputs[:, 0, ..., :filters])
      kept: Dropout(zeros + 1, recurrent_dropout)
      start: "[zeros, zeros] if initial_state == null else initial_state"
      states: >-
        Scan(keras.ConvLSTMCell, start, inputs, recurrent_kernel, kept, activation, recurrent_activation, axis=1,
        reverse=reverse)
    returns: {output: "states[0]", last: "states.last[0]", cell: "states.last[1]"}

  keras.ConvLSTMCell(h, c, input, recurrent_kernel, kept, activation='tanh', gate='sigmoid'):
    ops:
      parts: Split(-1, input + Conv(h * kept, recurrent_kernel, 1, 'same'), 4)
      written: keras.Activation(parts[0], gate) * keras.Activation(parts[2], activation)
      cell: keras.Activation(parts[1], gate) * c + written
    returns: "[keras.Activation(parts[3], gate) * keras.Activation(cell, activation), cell]"
