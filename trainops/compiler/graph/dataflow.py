"""The graph that callers create."""

from trainops.compiler.graph.builder import Builder
from trainops.compiler.graph.elementwise import cast, elementwise


class Graph(Builder):
    """A builder whose tensors have operators, which add nodes by the rules of `elementwise`."""

    elementwise = staticmethod(elementwise)
    cast = staticmethod(cast)
