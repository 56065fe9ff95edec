# Keras's penalties, constraints and schedules, and those of its optimizers that differ from the built-in ones.
define:
  keras.L1(w, l1): l1 * Sum(Abs(w))

  keras.L2(w, l2): l2 * Sum(Square(w))

  keras.MinMaxNorm(w, min_value=0, max_value=1, rate=1, axis=0):
    ops:
      norms: EuclideanNorm(w, axis, true)
    returns: w * ((rate * ClipByValue(norms, min_value, max_value) + (1 - rate) * norms) / (norms + 1e-7))

  keras.MaxNorm(w, max_value=2, axis=0): keras.MinMaxNorm(w, 0, max_value, 1, axis)

  keras.UnitNorm(w, axis=0): w / (EuclideanNorm(w, axis, true) + 1e-7)

  keras.NonNeg(w): Relu(w)

  keras.ExponentialDecay(t, initial_learning_rate, decay_steps, decay_rate, staircase=false): >-
    initial_learning_rate * decay_rate ** (t // decay_steps if staircase else t / decay_steps)

  keras.InverseTimeDecay(t, initial_learning_rate, decay_steps, decay_rate, staircase=false): >-
    initial_learning_rate / (1 + decay_rate * (t // decay_steps if staircase else t / decay_steps))

  keras.PiecewiseConstantDecay(t, boundaries, values): Gather(values, Sum(Cast(t > boundaries, int32)))

  keras.PolynomialDecay(t, initial_learning_rate, decay_steps, end_learning_rate=1e-4, power=1, cycle=false):
    ops:
      span: decay_steps * Maximum(Ceil(t / decay_steps), 1) if cycle else decay_steps
    returns: (initial_learning_rate - end_learning_rate) * (1 - Minimum(t / span, 1)) ** power + end_learning_rate

  keras.CosineDecay(t, initial_learning_rate, decay_steps, alpha=0, warmup_target=null, warmup_steps=0):
    ops:
      peak: initial_learning_rate if warmup_target == null else warmup_target
      warm: 0 if warmup_target == null else warmup_steps
      rising: initial_learning_rate + (peak - initial_learning_rate) * t / Maximum(warm, 1)
      falling: peak * ((1 - alpha) * (1 + Cos(pi * Minimum((t - warm) / decay_steps, 1))) / 2 + alpha)
    returns: SelectV2(t < warm, rising, falling)

  keras.CosineDecayRestarts(t, initial_learning_rate, first_decay_steps, t_mul=2, m_mul=1, alpha=0):
    ops:
      spans: t / first_decay_steps
      restarts: Floor(spans if t_mul == 1 else Log(1 - spans * (1 - t_mul)) / Log(t_mul) + 1e-12)
      begun: restarts if t_mul == 1 else (1 - t_mul ** restarts) / (1 - t_mul)
      height: m_mul ** restarts * (1 + Cos(pi * (spans - begun) / t_mul ** restarts)) / 2
    returns: initial_learning_rate * ((1 - alpha) * height + alpha)

  keras.Momentum(var, grad, lr, momentum, use_nesterov=false):
    doc: KerasMomentum, for every row of an embedding at every step.
    variables:
      accum: {shape: Shape(var)}
    ops:
      velocity: Assign(accum, accum * momentum - grad * lr)
      move: AssignAdd(var, velocity * momentum - grad * lr if use_nesterov else velocity)

  keras.LookupSquares(loss, vectors, ids, input_dim):
    doc: |
      What Keras 3 on TensorFlow takes for the square of an embedding's gradient.

      Where an id is in a batch more than once, it is the sum of the squares and not the square of the sum.
    returns: UnsortedSegmentSum(Square(Gradient(loss, vectors)), ids, input_dim)

  keras.Adam(var, grad, count, lr, squares, beta1=0.9, beta2=0.999, epsilon=1e-7, amsgrad=false):
    doc: Adam, with `squares` in place of the square of the gradient.
    variables:
      m: {shape: Shape(var)}
      v: {shape: Shape(var)}
      vhat: {shape: Shape(var), when: amsgrad}
    ops:
      mean: AssignAdd(m, (grad - m) * (1 - beta1))
      square: AssignAdd(v, (squares - v) * (1 - beta2))
      most: Assign(vhat, Maximum(vhat, square)) if amsgrad else square
      move: AssignSub(var, mean * (lr * Sqrt(1 - beta2 ** count) / (1 - beta1 ** count)) / (Sqrt(most) + epsilon))

  ? keras.RMSprop(var, grad, lr, rho=0.9, momentum=0, epsilon=1e-7, centered=false, epsilon_outside=false,
      squares=Square(grad))
  : variables:
      ms: {shape: Shape(var)}
      mom: {shape: Shape(var), when: momentum > 0}
      mg: {shape: Shape(var), when: centered}
    ops:
      square: Assign(ms, rho * ms + (1 - rho) * squares)
      variance: square - Square(Assign(mg, rho * mg + (1 - rho) * grad)) if centered else square
      change: lr * grad / (Sqrt(variance) + epsilon if epsilon_outside else Sqrt(variance + epsilon))
      move: AssignSub(var, Assign(mom, momentum * mom + change) if momentum > 0 else change)

  keras.Adagrad(var, grad, lr, epsilon=1e-7, initial_accumulator_value=0.1, squares=Square(grad)):
    doc: Adagrad with epsilon inside the root.
    variables:
      accum: {shape: Shape(var), init: initial_accumulator_value}
    ops:
      move: AssignSub(var, lr * grad * Rsqrt(AssignAdd(accum, squares) + epsilon))

  keras.Adadelta(var, grad, lr, rho=0.95, epsilon=1e-7):
    doc: Adadelta, for every row of an embedding at every step.
    variables:
      accum: {shape: Shape(var)}
      accum_update: {shape: Shape(var)}
    ops:
      square: Assign(accum, rho * accum + (1 - rho) * Square(grad))
      change: Sqrt(accum_update + epsilon) * grad * Rsqrt(square + epsilon)
      track: Assign(accum_update, rho * accum_update + (1 - rho) * Square(change))
      move: AssignSub(var, lr * change)

  keras.Nadam(var, grad, count, lr, beta1=0.9, beta2=0.999, epsilon=1e-7, schedule_decay=1, by_rows=false):
    doc: Nadam, whose momentum warms up more slowly. With `by_rows`, only the embeddings of a batch's ids move.
    variables:
      m: {shape: Shape(var)}
      v: {shape: Shape(var)}
      u_product: {init: 1.0}
    ops:
      now: beta1 * (1 - 0.96 ** (schedule_decay * count) / 2)
      next: beta1 * (1 - 0.96 ** (schedule_decay * (count + 1)) / 2)
      so_far: Assign(u_product, u_product * now)
      mean: Assign(m, beta1 * m + (1 - beta1) * grad)
      square: Assign(v, beta2 * v + (1 - beta2) * Square(grad))
      ahead: next * mean / (1 - so_far * next) + (1 - now) * grad / (1 - so_far)
      moves: Any(grad != 0, -1, true) if by_rows and KeyMatches(var, '*/embeddings') else 1
      move: AssignSub(var, lr * ahead * moves / (Sqrt(square / (1 - beta2 ** count)) + epsilon))

  ? keras.Ftrl(var, grad, lr, lr_power=-0.5, l1=0, l2=0, l2_shrinkage=0, beta=0, initial_accumulator_value=0.1)
  : doc: FtrlV2 with a `beta`, for every row of an embedding at every step.
    variables:
      accum: {shape: Shape(var), init: initial_accumulator_value}
      linear: {shape: Shape(var)}
    ops:
      before: accum ** -lr_power
      after: AssignAdd(accum, Square(grad)) ** -lr_power
      pull: AssignAdd(linear, grad + 2 * l2_shrinkage * var - (after - before) / lr * var)
      move: Assign(var, (ClipByValue(pull, -l1, l1) - pull) / ((after + beta) / lr + 2 * l2))
