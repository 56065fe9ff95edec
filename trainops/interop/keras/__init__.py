"""Keras models, from version 1 to 3, as specs."""
