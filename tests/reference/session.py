"""TensorFlow, set up to run each op's own kernel as written."""

import tensorflow as tf

tf.compat.v1.disable_eager_execution()


def new_session():
    # With more threads, sparse Adagrad loses updates to repeated rows.
    config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return tf.compat.v1.Session(graph=tf.Graph(), config=config)
