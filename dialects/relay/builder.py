"""Writing Relay with Python's operators, for importers and rewrites."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.builder import Builder
from xdsl.ir import SSAValue

from stepwell.dialects import relay
from stepwell.dialects.relay.sizes import IotaOp, SizesOp
from stepwell.dialects.types import DType, Shape
from stepwell.support.index import Expr, Index, product

_LONGEST_LISTED_IOTA = 1 << 16
"""A longer one stays an op, so that its size is checked before it takes any memory."""


class Positions(NamedTuple):
    """Like a `range`, but it may depend on symbols."""

    start: Index
    length: Index
    step: int = 1


@dataclass(frozen=True, eq=False)
class Tensor:
    """A Relay value, and the builder that inserts ops on it. Steps that do nothing add no op."""

    builder: Builder
    value: SSAValue

    @staticmethod
    def of(builder: Builder, op: relay.RelayOp) -> Tensor:
        return Tensor(builder, builder.insert(op).result)

    @property
    def type(self) -> relay.TensorType:
        return relay.tensor_type(self.value)

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dims(self) -> tuple[int, ...]:
        """The shape, which must be static."""
        return self.type.static_shape

    @property
    def rank(self) -> int:
        return self.type.rank

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    def apply(
        self, build: Callable[..., relay.RelayOp], *arguments: Any, **settings: Any
    ) -> Tensor:
        """The op `build(self, *arguments, **settings)`."""
        values = [a.value if isinstance(a, Tensor) else a for a in arguments]
        return Tensor.of(self.builder, build(self.value, *values, **settings))

    def constant(self, content: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        """A constant, of this tensor's element type unless another is given."""
        with np.errstate(all="ignore"):
            array = np.asarray(content).astype(self.dtype if dtype is None else dtype)
        return Tensor.of(self.builder, relay.ConstantOp(array))

    def like(self, other: Operand) -> Tensor:
        if isinstance(other, Expr):
            return self.scalar(other).astype(self.dtype)
        return other if isinstance(other, Tensor) else self.constant(other)

    def scalar(self, size: Index) -> Tensor:
        """A size as an i64 tensor of rank 0."""
        if isinstance(size, int):
            return self.constant(size, np.int64)
        return Tensor.of(self.builder, SizesOp([size], []))

    def iota(self, count: Index) -> Tensor:
        """The i64 numbers from 0 to `count - 1`."""
        if isinstance(count, int) and count <= _LONGEST_LISTED_IOTA:
            return self.constant(np.arange(count), np.int64)
        return Tensor.of(self.builder, IotaOp(count))

    def __add__(self, other: Operand) -> Tensor:
        return self.apply(relay.AddOp, self.like(other))

    def __sub__(self, other: Operand) -> Tensor:
        return self.apply(relay.SubtractOp, self.like(other))

    def __mul__(self, other: Operand) -> Tensor:
        return self.apply(relay.MultiplyOp, self.like(other))

    def __truediv__(self, other: Operand) -> Tensor:
        return self.apply(relay.DivideOp, self.like(other))

    def __neg__(self) -> Tensor:
        return self.apply(relay.NegativeOp)

    def __lt__(self, other: Operand) -> Tensor:
        return self.apply(relay.LessOp, self.like(other))

    def __gt__(self, other: Operand) -> Tensor:
        return self.like(other) < self

    def maximum(self, other: Operand) -> Tensor:
        return self.apply(relay.MaximumOp, self.like(other))

    def minimum(self, other: Operand) -> Tensor:
        return self.apply(relay.MinimumOp, self.like(other))

    def where(self, if_true: Tensor, if_false: Operand) -> Tensor:
        return self.apply(relay.WhereOp, if_true, if_true.like(if_false))

    def astype(self, dtype: DTypeLike) -> Tensor:
        return self if np.dtype(dtype) == self.dtype else self.apply(relay.CastOp, dtype)

    def reshape(self, shape: Iterable[Index]) -> Tensor:
        shape = tuple(shape)
        return self if shape == self.shape else self.apply(relay.ReshapeOp, shape)

    def with_rank(self, rank: int) -> Tensor:
        """Add the leading axes that broadcasting would."""
        return self.reshape((1,) * (rank - self.rank) + self.shape)

    def along_channels(self, rank: int) -> Tensor:
        """Add trailing axes, so that this lines up from axis 1 of a tensor of `rank`."""
        return self.reshape(self.shape + (1,) * (rank - 1 - self.rank))

    def broadcast_to(self, shape: Iterable[Index]) -> Tensor:
        shape = tuple(shape)
        return self if shape == self.shape else self.apply(relay.BroadcastToOp, shape)

    def transpose(self, axes: Sequence[int]) -> Tensor:
        unmoved = list(axes) == list(range(self.rank))
        return self if unmoved else self.apply(relay.TransposeOp, axes)

    def slice(self, ranges: Mapping[int, range | Positions]) -> Tensor:
        """Keep these positions along these axes."""
        starts, steps, shape = list[Index]([0] * self.rank), [1] * self.rank, list(self.shape)
        for axis, kept in ranges.items():
            shape[axis] = length = len(kept) if isinstance(kept, range) else kept.length
            starts[axis] = 0 if length == 0 else kept.start
            steps[axis] = 1 if length in (0, 1) else kept.step
        if tuple(shape) == self.shape and set(steps) <= {1}:
            return self
        return self.apply(relay.SliceOp, starts, steps, shape)

    def flip(self, axis: int) -> Tensor:
        return self.slice({axis: Positions(self.shape[axis] - 1, self.shape[axis], -1)})

    def pad(
        self, widths: Mapping[int, tuple[Index, Index]], value: Operand = 0, mode: str = "constant"
    ) -> Tensor:
        """Add (before, after) elements along these axes."""
        if not any(map(any, widths.values())):
            return self
        before, after = zip(*(widths.get(axis, (0, 0)) for axis in range(self.rank)), strict=True)
        return self.apply(relay.PadOp, self.like(value), before, after, mode)

    def reduce(self, kind: str, axes: Sequence[int]) -> Tensor:
        return self.apply(relay.ReduceOp, kind, sorted(axes)) if axes else self

    def mean(self, axes: Sequence[int]) -> Tensor:
        return self.reduce("sum", axes) / product(self.shape[axis] for axis in axes)

    def pack(self, axes: Sequence[int], blocks: Sequence[int]) -> Tensor:
        return self.apply(relay.PackOp, axes, blocks)

    def unpack(self, axes: Sequence[int], shape: Iterable[Index]) -> Tensor:
        return self.apply(relay.UnpackOp, axes, shape)


Operand: TypeAlias = Tensor | float | Expr


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    return Tensor.of(parts[0].builder, relay.ConcatOp([part.value for part in parts], axis))
