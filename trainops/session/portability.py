"""Finding the work whose last bits depend on the CPU, even on the native engine."""

from collections.abc import Iterable

from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.nodes import Node
from trainops.compiler.graph.routines import running_product
from trainops.ops import lapack

# NumPy does these to each part of a complex number by itself.
_PART_BY_PART = {"add", "sub", "neg", "cast", "where", "eq", "ne"}


def cpu_dependent(nodes: Iterable[Node]) -> list[str]:
    """Each place in the spec, and why."""
    causes = ((node.site._replace(backward=False), _cause(node)) for node in nodes)
    return list({f"{site}: {cause}": None for site, cause in causes if cause})


def _cause(node: Node) -> str | None:
    is_complex = any(x.dtype.kind == "c" for x in node.outputs)
    match node.primitive:
        case p.Routine(function) if function.__module__ == lapack.__name__:
            return "LAPACK computes it"
        case p.Routine(function):
            multiplies = function is running_product
        case p.Map(op) | p.Reduce(op):
            multiplies = op not in _PART_BY_PART
        case p.Update(formula):
            multiplies = any(term.args and term.op not in _PART_BY_PART for term in formula.terms)
        case primitive:
            multiplies = isinstance(primitive, p.Product)
    return "NumPy does its complex arithmetic" if is_complex and multiplies else None
