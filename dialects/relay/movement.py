"""Ops that move elements and compute nothing."""

from abc import ABC
from collections.abc import Iterable, Sequence
from typing import ClassVar, cast

from xdsl.dialects.builtin import IntAttr, StringAttr, UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, var_operand_def

from stepwell.dialects.locations import describe
from stepwell.dialects.relay.base import (
    FusionKind,
    RelayOp,
    TensorType,
    broadcast_shapes,
    require,
    require_axes,
    require_kind,
    require_one_of,
    require_same_dtype,
    tensor_type,
)
from stepwell.dialects.settings import IntsAttr, Sizes
from stepwell.dialects.types import format_shape
from stepwell.support.index import Facts, Index, ceildiv


class MovementOp(RelayOp, ABC):
    FUSION: ClassVar[FusionKind] = FusionKind.MOVEMENT


@irdl_op_definition
class ReshapeOp(MovementOp):
    """The same elements, in row-major order, under the result's shape."""

    name = "relay.reshape"
    input = operand_def(TensorType)

    def __init__(self, input: SSAValue, shape: Iterable[Index]) -> None:
        self._build([input], tensor_type(input).with_shape(shape))

    def infer_type(self) -> TensorType:
        (source,) = self.input_types
        require(
            source.size == self.type.size,
            f"cannot reshape {format_shape(source.shape)} ({source.size} elements) "
            f"to {format_shape(self.type.shape)} ({self.type.size} elements)",
        )
        return source.with_shape(self.type.shape)


@irdl_op_definition
class BroadcastToOp(MovementOp):
    """Repeat the input to fill the result's shape."""

    name = "relay.broadcast_to"
    input = operand_def(TensorType)

    def __init__(self, input: SSAValue, shape: Iterable[Index]) -> None:
        self._build([input], tensor_type(input).with_shape(shape))

    def infer_type(self) -> TensorType:
        (source,) = self.input_types
        return source.with_shape(broadcast_shapes([source.shape, self.type.shape]))


@irdl_op_definition
class TransposeOp(MovementOp):
    """Axis `i` of the result is axis `axes[i]` of the input."""

    name = "relay.transpose"
    input = operand_def(TensorType)
    axes = prop_def(IntsAttr)

    def __init__(self, input: SSAValue, axes: Sequence[int]) -> None:
        self._build([input], axes=axes)

    def infer_type(self) -> TensorType:
        (source,), axes = self.input_types, self.axes.data
        require(
            sorted(axes) == list(range(source.rank)),
            f"axes {list(axes)} must name each axis of {format_shape(source.shape)} once",
        )
        return source.with_shape(source.shape[axis] for axis in axes)


@irdl_op_definition
class SliceOp(MovementOp):
    """Element `i` along an axis is element `start + i * step` of the input.

    With symbols, the graph must see to it that this is inside the input, as by `relay.require`.
    """

    name = "relay.slice"
    input = operand_def(TensorType)
    starts = cast(Sizes, prop_def(Sizes))
    steps = prop_def(IntsAttr)

    def __init__(
        self, input: SSAValue, starts: Sequence[Index], steps: Sequence[int], shape: Iterable[Index]
    ) -> None:
        self._build([input], tensor_type(input).with_shape(shape), starts=starts, steps=steps)

    def infer_type(self) -> TensorType:
        (source,), starts, steps = self.input_types, self.starts.data, self.steps.data
        require(
            len(starts) == len(steps) == self.type.rank == source.rank,
            f"starts, steps and the result must each have the input's {source.rank} axes",
        )
        for axis, (size, count) in enumerate(zip(source.shape, self.type.shape, strict=True)):
            ends = (starts[axis], starts[axis] + (count - 1) * steps[axis])
            outside = any(Facts().proves(c) for end in ends for c in (-1 - end, end - size))
            require(count == 0 or not outside, f"reads outside the {size} elements of axis {axis}")
        return source.with_shape(self.type.shape)


@irdl_op_definition
class ConcatOp(MovementOp):
    """Join the inputs along `axis`."""

    name = "relay.concat"
    inputs = var_operand_def(TensorType)
    axis = prop_def(IntAttr)

    def __init__(self, inputs: Sequence[SSAValue], axis: int) -> None:
        self._build(inputs, axis=axis)

    def infer_type(self) -> TensorType:
        types, axis = self.input_types, self.axis.data
        require(bool(types), "needs at least one operand")
        require_same_dtype(types)
        require_axes([axis], types[0])
        before, after = types[0].shape[:axis], types[0].shape[axis + 1 :]
        for other in types:
            require(
                other.rank == types[0].rank
                and (other.shape[:axis], other.shape[axis + 1 :]) == (before, after),
                f"shapes {format_shape(types[0].shape)} and {format_shape(other.shape)} "
                f"may differ only along axis {axis}",
            )
        return types[0].with_shape([*before, sum(t.shape[axis] for t in types), *after])


@irdl_op_definition
class PadOp(MovementOp):
    """Extend each axis, with NumPy's modes. Only mode "constant" reads the scalar `value`."""

    name = "relay.pad"
    input = operand_def(TensorType)
    value = operand_def(TensorType)
    before = cast(Sizes, prop_def(Sizes))
    after = cast(Sizes, prop_def(Sizes))
    mode = prop_def(StringAttr)

    def __init__(
        self,
        input: SSAValue,
        value: SSAValue,
        before: Sequence[Index],
        after: Sequence[Index],
        mode: str = "constant",
    ) -> None:
        self._build([input, value], before=before, after=after, mode=mode)

    def infer_type(self) -> TensorType:
        (source, value), before, after = self.input_types, self.before.data, self.after.data
        require_one_of("mode", self.mode, ("constant", "edge", "reflect", "wrap"))
        require_same_dtype([source, value])
        require(value.rank == 0, f"the value must be a scalar, not {format_shape(value.shape)}")
        negative = any(Facts().proves(-1 - amount) for amount in (*before, *after))
        require(
            len(before) == len(after) == source.rank and not negative,
            f"before and after must each hold {source.rank} amounts, none negative",
        )
        sizes = list(zip(source.shape, before, after, strict=True))
        require(
            self.mode.data == "constant" or all(size != 0 or b + a == 0 for size, b, a in sizes),
            f"mode {self.mode} cannot extend an empty axis",
        )
        return source.with_shape(size + b + a for size, b, a in sizes)


def index_failure(op: RelayOp, indexed: TensorType, axis: int) -> str:
    return f"{describe(op)}: an index is outside axis {axis} of {indexed.shape[axis]} elements"


@irdl_op_definition
class TakeOp(MovementOp):
    """Pick positions along `axis`, as `numpy.take` with `mode="clip"`.

    With `checked`, a negative index counts from the end, and one outside the axis fails the run.
    """

    name = "relay.take"
    input = operand_def(TensorType)
    indices = operand_def(TensorType)
    axis = prop_def(IntAttr)
    checked = opt_prop_def(UnitAttr)

    def __init__(
        self, input: SSAValue, indices: SSAValue, axis: int, checked: bool = False
    ) -> None:
        self._build([input, indices], axis=axis, checked=checked)

    @property
    def failure(self) -> str:
        """What a run reports when the check fails."""
        return index_failure(self, self.input_types[0], self.axis.data)

    def infer_type(self) -> TensorType:
        (source, indices), axis = self.input_types, self.axis.data
        require_kind(indices, "i")
        require_axes([axis], source)
        require(source.shape[axis] != 0 or indices.size == 0, "cannot take from an empty axis")
        return source.with_shape(source.shape[:axis] + indices.shape + source.shape[axis + 1 :])


def packed_type(plain: TensorType, axes: Sequence[int], blocks: Sequence[int]) -> TensorType:
    require_axes(axes, plain)
    require(
        len(blocks) == len(axes) and all(block > 0 for block in blocks),
        f"needs one positive block size for each of the axes {list(axes)}",
    )
    outer = list(plain.shape)
    for axis, block in zip(axes, blocks, strict=True):
        outer[axis] = ceildiv(outer[axis], block)
    return plain.with_shape([*outer, *blocks])


@irdl_op_definition
class PackOp(MovementOp):
    """Cut each of `axes` into blocks, whose lanes become new last axes: NCHW to NCHW16c.

    A last block may have spare lanes. Their values are unspecified, so an op that works on
    packed tensors must never let them reach a real lane.
    """

    name = "relay.pack"
    input = operand_def(TensorType)
    axes = prop_def(IntsAttr)
    blocks = prop_def(IntsAttr)

    def __init__(self, input: SSAValue, axes: Sequence[int], blocks: Sequence[int]) -> None:
        self._build([input], axes=axes, blocks=blocks)

    def infer_type(self) -> TensorType:
        return packed_type(self.input_types[0], self.axes.data, self.blocks.data)


@irdl_op_definition
class UnpackOp(MovementOp):
    """The inverse of `relay.pack`, which drops the spare lanes."""

    name = "relay.unpack"
    input = operand_def(TensorType)
    axes = prop_def(IntsAttr)

    def __init__(self, input: SSAValue, axes: Sequence[int], shape: Iterable[Index]) -> None:
        self._build([input], tensor_type(input).with_shape(shape), axes=axes)

    @property
    def blocks(self) -> tuple[int, ...]:
        (source,) = self.input_types
        return source.with_shape(source.shape[self.type.rank :]).static_shape

    def infer_type(self) -> TensorType:
        (source,) = self.input_types
        require(
            packed_type(self.type, self.axes.data, self.blocks).shape == source.shape,
            f"{format_shape(source.shape)} is not {format_shape(self.type.shape)} "
            f"packed along axes {list(self.axes.data)}",
        )
        return source.with_shape(self.type.shape)
