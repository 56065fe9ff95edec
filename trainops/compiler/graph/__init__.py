"""The typed dataflow graph of one step, made of a few primitives.

A graph is built for concrete feed shapes, so shape arithmetic folds to constants. It is purely
functional: an update takes one version of a state and yields the next.
"""
