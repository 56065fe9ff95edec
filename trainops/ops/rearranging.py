"""Ops that move the values of a tensor about, or replace some of them."""

import operator
from collections.abc import Callable

from trainops.compiler.graph import layout
from trainops.compiler.graph.control import update
from trainops.compiler.graph.elementwise import promote, widened
from trainops.compiler.graph.integers import exactly, held_in
from trainops.compiler.graph.nodes import Tensor, show
from trainops.compiler.graph.rows import as_integers, checked, flatten, gather
from trainops.compiler.graph.state import State
from trainops.compiler.scalar.algebra import maximum, remainder, where
from trainops.errors import InputError
from trainops.ops.indexing import Coordinates, GatherV2, ScatterNd, StridedSlice
from trainops.ops.registry import op
from trainops.ops.stitching import laid_over
from trainops.ops.values import Ints, distinct_axes


@op()
def ReverseSequence(input: Tensor, seq_lengths: Tensor, seq_dim: int, batch_dim: int = 0) -> Tensor:
    """Reverses the first `seq_lengths[i]` entries along `seq_dim` of each slice i along `batch_dim`."""
    axes = distinct_axes([batch_dim, seq_dim], input)
    order = [*axes, *(axis for axis in range(input.rank) if axis not in axes)]
    x = layout.transpose(input, order)
    lengths = layout.conform(seq_lengths, x.shape[:1], "'seq_lengths'")
    lengths = layout.expand(checked(lengths, layout.fixed(x.shape[1]) + 1, "length"), 1)
    times = layout.iota(x.shape[1])
    flipped = GatherV2(x, where(times < lengths, lengths - 1 - times, times), 1, 1)
    return layout.transpose(flipped, [order.index(axis) for axis in range(input.rank)])


@op()
def Roll(input: Tensor, shift: Tensor, axis: Ints) -> Tensor:
    """Moves the values along each axis by its `shift`; those that leave at one end enter at the other."""
    if shift.rank > 1 or shift.size != len(axis):
        raise InputError(f"'shift' has shape {show(shift.shape)}, but there are {len(axis)} axes")
    shifts = layout.reshape(as_integers(shift, "'shift'"), [len(axis)])
    for i, each in enumerate(axis):
        dim = input.shape[layout.axis_of(each, input.rank)]
        length = maximum(layout.length_tensor(dim), 1)
        back = length - remainder(layout.narrow(shifts, 0, i, 1), length)
        input = gather(input, remainder(layout.iota(dim) + back, length), each)
    return input


@op()
def TensorScatterUpdate(
    tensor: Tensor, indices: Tensor, updates: Tensor, bad_indices_policy: str = ""
) -> Tensor:
    """A copy with `updates` as the slices at some coordinates. The last of equal ones counts."""
    tensor, updates = promote(tensor, updates)
    at = Coordinates(tensor.shape, indices, bad_indices_policy)
    table = layout.reshape(tensor, [at.height, *at.row])
    return layout.reshape(laid_over(at.rows(updates), table), tensor.shape)


def _register_scatter(name: str, combine: Callable[[Tensor, Tensor], Tensor], action: str) -> None:
    @op(names=f"TensorScatter{name}", doc=f"A copy with `updates` {action} the slices at some coordinates.")
    def scatter(tensor: Tensor, indices: Tensor, updates: Tensor, bad_indices_policy: str = "") -> Tensor:
        return exactly(
            combine, tensor, ScatterNd(indices, widened(updates), [*tensor.shape], bad_indices_policy)
        )


def _register_slice_assignment(name: str, outputs: str) -> None:
    @op(outputs, names=name, doc="Sets the part of a variable that StridedSlice would read.", stateful=True)
    def assign_slice(
        ref: State,
        begin: Tensor,
        end: Tensor,
        strides: Ints,
        value: Tensor,
        begin_mask: int = 0,
        end_mask: int = 0,
        ellipsis_mask: int = 0,
        new_axis_mask: int = 0,
        shrink_axis_mask: int = 0,
    ) -> Tensor:
        if not ref.shape:
            raise InputError(f"'{ref.name}' is a scalar, and has no slices")
        masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
        places = StridedSlice(layout.iota(*ref.shape), begin, end, strides, *masks)
        _, (places, value) = layout.align(places, held_in(value, ref.dtype, "the value"))
        rows = flatten(checked(places, layout.total(ref.shape)), layout.broadcast(value, places.shape))
        return update(
            [ref], lambda _, new: [new], [rows.values], indices=rows.indices, indexed_axes=len(ref.shape)
        )


_register_scatter("Add", operator.add, "added to")
_register_scatter("Sub", operator.sub, "subtracted from")
_register_slice_assignment("StridedSliceAssign", "output_ref")
_register_slice_assignment("ResourceStridedSliceAssign", "")
