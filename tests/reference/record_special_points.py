"""Record TensorFlow's gradients for the cases of special_points.py, into recorded/.

From the repository's root: python -m tests.reference.record_special_points
A case's entry holds the incoming gradient of each result, and then each input's gradient in each step.
It is empty if no result is a float.
"""

import numpy as np

from tests.reference.case import EachStep, save
from tests.reference.record import STAND_INS, flattened
from tests.reference.session import new_session, tf
from tests.reference.special_points import CASES, differentiated, incoming


def attention(query, key, value, causal):
    assert not causal
    return tf.nn.softmax(tf.matmul(query, key, transpose_b=True) / query.shape[-1] ** 0.5) @ value


def cross_entropy(logits, labels, label_smoothing):
    assert not label_smoothing
    counted = labels != -100
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels[counted], logits[counted]))


def conv_transpose(x, kernel, padding):
    shape = [x.shape[0], x.shape[1] + kernel.shape[0] - 1, kernel.shape[1]]
    return tf.nn.conv1d_transpose(x, kernel, shape, 1, padding.upper())


def pooling(pool):
    def call(x, size, strides, paddings):
        assert (x.shape[1], size, strides, paddings) == (7, 3, 2, [[1, 1]])  # Just what SAME pads.
        return pool(x, size, strides, "SAME")

    return call


def resize(x, sizes, axes, method, coordinates):
    assert (axes, method, coordinates) == ([2, 3], "linear", "half_pixel")

    def weights(old, new):  # tf.image.resize computes in float32 only.
        centres = (np.arange(new) + 0.5) * old / new - 0.5
        return np.array([np.interp(centres, np.arange(old), unit) for unit in np.eye(old)])

    return tf.einsum("bchw,hi,wj->bcij", x, *map(tf.constant, map(weights, x.shape[2:], sizes)))


def lrn_grad(input_grads, input_image, output_image, bias):
    assert input_image.shape[-1] == 1
    return tf.gradients(input_image * tf.math.rsqrt(bias + input_image**2), input_image, input_grads)


def truncated_remainder(x, y):
    return x - y * tf.stop_gradient(tf.sign(x / y) * tf.floor(abs(x / y)))


PEERS = STAND_INS | {
    # What tf.raw_ops lacks, or has no gradient for.
    "ArgSort": tf.argsort,
    "Attention": attention,
    "AveragePooling": pooling(tf.nn.avg_pool1d),
    "Conv": lambda x, kernel, padding: tf.nn.convolution(x, kernel, padding=padding.upper()),
    "ConvTranspose": conv_transpose,
    "CrossEntropy": cross_entropy,
    "LRNGrad": lrn_grad,
    "LogSumExp": lambda input: tf.reduce_logsumexp(input),
    "MaxPooling": pooling(tf.nn.max_pool1d),
    "Mod": truncated_remainder,
    "Resize": resize,
    "Silu": tf.nn.silu,
    "Sort": tf.sort,
    "TruncateMod": truncated_remainder,
    # The raw op's gradient is not that of its result: with crossed bounds, with labels that do not
    # sum to 1, and at x = 0. That of a sparse quotient fails to broadcast.
    "ClipByValue": tf.clip_by_value,
    "SoftmaxCrossEntropyWithLogits": lambda features, labels: (
        -tf.reduce_sum(labels * tf.nn.log_softmax(features), -1)
    ),
    "Xdivy": tf.divide,
    "SparseDenseCwiseDiv": lambda sp_indices, sp_values, sp_shape, dense: (
        sp_values / tf.gather_nd(tf.broadcast_to(dense, sp_shape), sp_indices)
    ),
}
# Linear in each input, so differences of TensorFlow's results are exact. Its own gradient is missing for
# some input or, in TensorScatterUpdate, also reaches an update that a later one overwrites.
LINEAR = {
    *["Bincount", "DenseBincount", "LinSpace", "MatrixDiagV3", "MaxPoolGradWithArgmax", "OneHot", "PadV2"],
    *["ResizeBilinearGrad", "ResizeNearestNeighborGrad", "Snapshot", "SparseDenseCwiseAdd"],
    *["SparseFillEmptyRowsGrad", "TensorScatterUpdate"],
    *(f"SparseSegment{kind}Grad{version}" for kind in ("Sum", "Mean", "SqrtN") for version in ("", "V2")),
}


def differences(session, y, x, point):
    units = np.eye(point[x].size).reshape(-1, *x.shape) * 1024
    rises = [session.run(y, point | {x: point[x] + unit}) - session.run(y, point) for unit in units]
    return np.reshape(rises, x.shape) / 1024


def gradients(case):
    with new_session() as session:
        inputs = {}

        def convert(x):
            if isinstance(x, list):
                return list(map(convert, x))
            if isinstance(x, EachStep):
                inputs[placeholder := tf.compat.v1.placeholder(x.array.dtype, x.array.shape[1:])] = x.array
                return placeholder
            return x

        function = PEERS.get(case.op) or getattr(tf.raw_ops, case.op)
        results = flattened(function(**{name: convert(x) for name, x in case.arguments.items()}))
        results = differentiated(case, results)
        if not any(x.dtype.is_floating or x.dtype.is_complex for x in results):
            return []
        points = [{x: values[step] for x, values in inputs.items()} for step in range(case.steps)]
        weights = [incoming(case, x) for x in session.run(results, points[0])]
        y = sum(
            tf.reduce_sum(tf.math.real(tf.cast(x, w.dtype) * w))
            for x, w in zip(results, weights, strict=True)
        )
        if case.op in LINEAR:
            return weights + [
                np.array([differences(session, y, x, point) for point in points]) for x in inputs
            ]
        found = map(tf.convert_to_tensor, tf.gradients(y, [*inputs], unconnected_gradients="zero"))
        return weights + [np.array([session.run(g, point) for point in points]) for g in found]


if __name__ == "__main__":
    save("special_points", {case.key: gradients(case) for case in CASES})
