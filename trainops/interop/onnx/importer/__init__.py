"""Turning an ONNX model into a spec and a checkpoint.

translation walks the graph, and the entry of `rules` for each node builds expressions in `algebra`, which
knows their shapes and simplifies them. weights says what is trained, blocks finds what repeats, and
drafting prints the result.
"""
