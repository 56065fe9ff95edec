# Optimizers as functions, with the formulas and defaults of Keras 3.
# They use nothing that a spec cannot: copy one into `define` to change it.
define:
  Lion(var, grad, lr=1e-3, beta1=0.9, beta2=0.99):
    doc: Steps of one size, along the sign of a blend of the gradient and its average.
    variables:
      m: {shape: Shape(var)}
    ops:
      move: AssignSub(var, lr * Sign(beta1 * m + (1 - beta1) * grad))
      average: Assign(m, beta2 * m + (1 - beta2) * grad)

  Lamb(var, grad, count, lr=1e-3, beta1=0.9, beta2=0.999, epsilon=1e-7):
    doc: Adam's direction, scaled for each variable to that variable's own norm.
    variables:
      m: {shape: Shape(var)}
      v: {shape: Shape(var)}
    ops:
      first: AssignAdd(m, (grad - m) * (1 - beta1))
      second: AssignAdd(v, (Square(grad) - v) * (1 - beta2))
      direction: m / (1 - beta1 ** count) / (Sqrt(v / (1 - beta2 ** count)) + epsilon)
      own: EuclideanNorm(var)
      proposed: EuclideanNorm(direction)
      move: AssignSub(var, SelectV2(own > 0 and proposed > 0, own / proposed, 1) * lr * direction)

  Nadam(var, grad, count, lr=1e-3, beta1=0.9, beta2=0.999, epsilon=1e-7):
    doc: Adam with Nesterov's momentum, which grows from half of beta1.
    variables:
      m: {shape: Shape(var)}
      v: {shape: Shape(var)}
      u_product: {init: 1.0}
    ops:
      u: beta1 * (1 - 0.5 * 0.96 ** count)
      next_u: beta1 * (1 - 0.5 * 0.96 * 0.96 ** count)
      multiply: Assign(u_product, u_product * u)
      first: AssignAdd(m, (grad - m) * (1 - beta1))
      second: AssignAdd(v, (Square(grad) - v) * (1 - beta2))
      ahead: m * (lr * next_u / (1 - u_product * next_u)) + grad * (lr * (1 - u) / (1 - u_product))
      move: AssignSub(var, ahead / (Sqrt(v * (1 / (1 - beta2 ** count))) + epsilon))

  Adafactor(var, grad, count, lr=1e-3, beta2_decay=-0.8, epsilon_1=1e-30, epsilon_2=1e-3, clip_threshold=1):
    doc: Steps relative to a variable's size. For a matrix it keeps the squares' means only by row and by column.
    variables:
      r: {shape: "Shape(var)[:-1]", when: Rank(var) > 1}
      c: {shape: "Concat(0, [Shape(var)[:-2], Shape(var)[-1:]])", when: Rank(var) > 1}
      v: {shape: Shape(var), when: Rank(var) < 2}
    ops:
      beta2: 1 - count ** (beta2_decay * 1.0)
      squares: Square(grad) + epsilon_1
      rows: Assign(r, beta2 * r + (1 - beta2) * Mean(squares, -1)) if Rank(var) > 1 else null
      columns: Assign(c, beta2 * c + (1 - beta2) * Mean(squares, -2)) if Rank(var) > 1 else null
      estimate: >-
        (r / Mean(r, -1, true))[..., null] * c[..., null, :] if Rank(var) > 1
        else Assign(v, beta2 * v + (1 - beta2) * squares)
      direction: grad / Sqrt(estimate)
      size: Maximum(epsilon_2, Sqrt(Mean(Square(var)))) * Minimum(lr, count ** -0.5)
      move: AssignSub(var, direction * (size / Maximum(1, Sqrt(Mean(Square(direction))) / clip_threshold)))

  ? Muon(var, grad, count, lr=1e-3, momentum=0.95, nesterov=true, ns_steps=5, rms_rate=0.2, weight_decay=0.004,
      muon_a=3.4445, muon_b=-4.775, muon_c=2.0315, exclude_embeddings=true, adam_lr_ratio=1, adam_beta1=0.9,
      adam_beta2=0.999, adam_weight_decay=0.004, epsilon=1e-7,
      is_muon=Rank(var) == 2 and not (exclude_embeddings and KeyMatches(var, '*[Ee]mbedding*')))
  : doc: >-
      Momentum made orthogonal, for matrices. Embeddings and variables of other ranks get AdamW.
      An `rms_rate` of 0 leaves steps unscaled.
    variables:
      m: {shape: Shape(var)}
      v: {shape: Shape(var), when: not is_muon}
    ops:
      decay: AssignSub(var, var * (weight_decay if is_muon else adam_weight_decay) * lr)
      first: AssignAdd(m, grad + m * (momentum - 1) if is_muon else (grad - m) * (1 - adam_beta1))
      second: null if is_muon else AssignAdd(v, (Square(grad) - v) * (1 - adam_beta2))
      direction: >-
        Orthogonalised(grad + momentum * m if nesterov else m, ns_steps, muon_a, muon_b, muon_c) if is_muon
        else m / (Sqrt(v) + epsilon)
      scale: >-
        adam_lr_ratio * Sqrt(1 - adam_beta2 ** count) / (1 - adam_beta1 ** count) if not is_muon
        else 1 if rms_rate == 0 else rms_rate * Max(Shape(var)) ** 0.5
      move: AssignSub(var, lr * scale * direction)

  Orthogonalised(x, steps, a, b, c):
    doc: A matrix with its singular values brought near to 1, as Muon wants it.
    ops:
      is_tall: Shape(x)[0] > Shape(x)[1]
      wide: Transpose(x) if is_tall else x
      y: NewtonSchulz(wide / (EuclideanNorm(wide) + 1e-7), a, b, c, repeat=steps)
    returns: Transpose(y) if is_tall else y

  NewtonSchulz(x, a, b, c):
    doc: One step of Orthogonalised.
    ops:
      square: MatMul(x, x, transpose_b=true)
    returns: a * x + (b * square + c * square @ square) @ x
