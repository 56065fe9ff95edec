"""The deep networks in TensorFlow's graph mode, with its fused batch norm and its fused LSTM.

The batch norms keep no moving averages.
"""

from typing import Any

from benchmarks.workloads.peer_networks import Arrays, Trainer, tensorflow_trainer
from benchmarks.workloads.resnet import resnet


def _dense(w: Arrays, h: Any, name: str) -> Any:
    import tensorflow as tf

    kernel, bias = tf.reshape(w[f"{name}/kernel"], [h.shape[-1], -1]), tf.reshape(w[f"{name}/bias"], [-1])
    return tf.nn.bias_add(tf.reshape(h, [-1, h.shape[-1]]) @ kernel, bias)


def _resnet(w: Arrays, x: Any) -> Any:
    import tensorflow as tf

    def normed(h: Any, name: str, stride: int) -> Any:
        h = tf.nn.conv2d(h, w[f"{name}/conv/kernel"], stride, "SAME")
        return tf.compat.v1.nn.fused_batch_norm(h, w[f"{name}/norm/gamma"], w[f"{name}/norm/beta"])[0]

    return _dense(w, tf.reduce_mean(resnet(x, normed, tf.nn.relu), (1, 2)), "logits")


def _lstm(w: Arrays, x: Any) -> Any:
    import tensorflow as tf

    def reordered(gates: Any) -> Any:
        """BlockLSTMV2 takes Keras's order, but its gradient does not."""
        i, f, c, o = tf.split(gates, 4, -1)
        return tf.concat([i, c, f, o], -1)

    (rows, times, _), units = x.shape, w["memory/recurrent_kernel"].shape[0]
    *_, states = tf.raw_ops.BlockLSTM(
        forget_bias=0,
        cell_clip=-1,
        seq_len_max=tf.constant(times, tf.int64),
        x=tf.transpose(x, [1, 0, 2]),
        w=reordered(tf.concat([w["memory/kernel"], w["memory/recurrent_kernel"]], 0)),
        b=reordered(w["memory/bias"]),
        **dict.fromkeys(("cs_prev", "h_prev"), tf.zeros([rows, units])),
        **dict.fromkeys(("wci", "wcf", "wco"), tf.zeros([units])),
    )
    return tf.transpose(tf.reshape(_dense(w, states, "logits"), [times, rows, -1]), [1, 0, 2])


def _transformer(w: Arrays, x: Any) -> Any:
    import tensorflow as tf

    def norm(h: Any, name: str) -> Any:
        moments = tf.nn.moments(h, -1, keepdims=True)
        return tf.nn.batch_normalization(h, *moments, w[f"{name}/beta"], w[f"{name}/gamma"], 1e-3)

    def heads(h: Any, name: str) -> Any:
        return tf.transpose(tf.reshape(_dense(w, h, name), [*x.shape, 4, 64]), [0, 2, 1, 3])

    h = tf.reshape(tf.gather(w["tokens/embeddings"], x) + w["places"], [-1, 256])
    mask = (tf.linalg.band_part(tf.ones([x.shape[1]] * 2), -1, 0) - 1) * 1e9
    for name in (f"body/{i}" for i in range(4)):
        before = norm(h, f"{name}/before")
        q, k, v = (heads(before, f"{name}/seen/{each}") for each in ("query", "key", "value"))
        seen = tf.nn.softmax(tf.matmul(q / 8, k, transpose_b=True) + mask) @ v
        h += _dense(w, tf.reshape(tf.transpose(seen, [0, 2, 1, 3]), h.shape), f"{name}/seen/output")
        h += _dense(w, tf.nn.gelu(_dense(w, norm(h, f"{name}/between"), f"{name}/up")), f"{name}/down")
    return tf.reshape(_dense(w, norm(h, "norm"), "logits"), [*x.shape, -1])


def trainer(model: str, start: Arrays, data: Arrays) -> Trainer:
    import tensorflow as tf

    def loss(w: Arrays, x: Any, y: Any) -> Any:
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits(w, x)))

    logits = {"resnet": _resnet, "lstm": _lstm, "transformer": _transformer}[model]
    return tensorflow_trainer(loss, start, data, with_xla=model == "transformer")
