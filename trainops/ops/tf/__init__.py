"""The ops that only graphs imported from TensorFlow need."""
