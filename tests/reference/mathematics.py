"""Cases for linear algebra, spectra, bits and CTC. record_mathematics.py asks TensorFlow."""

import itertools

import numpy as np

from tests.reference.case import C64, C128, F32, F64, I32, Case, Draws

draw = Draws(13)
CASES = []


def add(ops, **arguments):
    CASES.extend(Case(op, **arguments) for op in ops.split())


def tame(*shape, dtype=F64):
    """Well-conditioned matrices, whose lower triangles are those of positive definite ones."""
    return (draw(*shape, low=-1, high=1) + shape[-1] * np.eye(shape[-1])).astype(dtype)


for dtype in (F64, F32):
    add("Cholesky", input=tame(2, 3, 3, dtype=dtype), smooth=False)
    for adjoint in (False, True):
        add("MatrixInverse", input=tame(2, 3, 3, dtype=dtype), adjoint=adjoint)
        add("MatrixSolve", matrix=tame(2, 3, 3, dtype=dtype), rhs=draw(2, 3, 2, dtype=dtype), adjoint=adjoint)
for lower, adjoint in itertools.product((False, True), repeat=2):
    add("MatrixTriangularSolve", matrix=tame(3, 3), rhs=draw(2, 3, 4), lower=lower, adjoint=adjoint)
add("MatrixTriangularSolve", matrix=tame(131, 131, dtype=F32), rhs=draw(131, 1, dtype=F32))
add("MatrixSolve", matrix=np.array([[1e-30, 2], [3e-30, 1e-3]]), rhs=draw(2, 1), smooth=False)
add("Cholesky MatrixInverse", input=draw(0, 2, 2), smooth=False)
for shape, full in itertools.product([(2, 3, 3), (3, 2), (2, 3), (5, 2), (2, 5)], (False, True)):
    add("Qr", input=draw(*shape), full_matrices=full, smooth=not full or shape[-2] <= shape[-1])
    if not full or 5 not in shape:  # Several spare vectors may be any basis of their space.
        add("Svd", input=draw(*shape), full_matrices=full)
add("Svd", input=draw(2, 4, 3), compute_uv=False)
add("Qr Svd", input=draw(4, 3, dtype=F32))

for size, length in [(8, 8), (7, 7), (9, 6)]:
    add("RFFT", input=draw(2, size, dtype=F32), fft_length=[length])
    add("IRFFT", input=draw(2, length // 2 + 1, dtype=C64), fft_length=[length])
add("RFFT", input=draw(6), fft_length=[6], Tcomplex=C128)
add("Real Imag", input=draw(3, dtype=C64))
add("ComplexAbs", x=np.array([0, 3 - 4j, 1e30 + 1e30j, 1e-30j, complex(np.inf, 1), np.nan], C64))

for name in ("int8", "uint8", "int32", "uint32", "int64", "uint64"):
    limits = np.iinfo(name)
    x = np.array([0, 1, 5, 100, limits.max, limits.min, limits.min // 3, limits.max // 3], name)
    y = np.array([0, 3, limits.bits - 1, 99, limits.min, limits.min // 5 + 1], name)[:, None]
    add("BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift", x=x, y=y)
    add("Invert PopulationCount", x=x)


def ctc(labels, lengths, dtype=F64, **settings):
    dense = np.array([row + [-1] * (4 - len(row)) for row in labels])
    given = {"labels_indices": np.argwhere(dense >= 0), "labels_values": dense[dense >= 0].astype(I32)}
    logits = draw(6, len(labels), 4, dtype=dtype)
    add("CTCLoss", inputs=logits, **given, sequence_length=np.array(lengths, I32), **settings)


for collapse, merge in itertools.product((False, True), repeat=2):
    labels = [[0, 1, 1, 2], [2], [2, 2], [1]]
    ctc(labels, [6, 3, 4, 1], preprocess_collapse_repeated=collapse, ctc_merge_repeated=merge)
ctc([[0, 1, 2], [1], [0]], [2, 5, 0], ignore_longer_outputs_than_inputs=True)
ctc([[1, 1], [0, 2]], [2, 6], F32, smooth=False)
