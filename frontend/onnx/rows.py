"""Tensors as sequences of rows along their first axis, which loops go through."""

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor


def row_at(tensor: Tensor, position: Tensor) -> Tensor:
    if tensor.shape[0] == 0:  # a loop over it never runs, but its body must still have types
        return tensor.constant(0).broadcast_to(tensor.shape[1:])
    return tensor.apply(relay.TakeOp, position, 0)


def to_first_axis(tensor: Tensor, axis: int) -> Tensor:
    return tensor.transpose([axis, *(other for other in range(tensor.rank) if other != axis)])


def from_first_axis(tensor: Tensor, axis: int) -> Tensor:
    return tensor.transpose([*range(1, axis + 1), 0, *range(axis + 1, tensor.rank)])
