"""Writing Relay with Python's operators, for importers and rewrites."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.builder import Builder
from xdsl.ir import SSAValue

from stepwell.dialects import relay
from stepwell.dialects.types import DType, Shape
from stepwell.support.index import Index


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
        return other if isinstance(other, Tensor) else self.constant(other)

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

    def slice(self, ranges: dict[int, range]) -> Tensor:
        """Keep these positions along these axes."""
        starts, steps, shape = [0] * self.rank, [1] * self.rank, list(self.shape)
        for axis, kept in ranges.items():
            shape[axis] = len(kept)
            starts[axis], steps[axis] = kept.start if kept else 0, kept.step if len(kept) > 1 else 1
        if tuple(shape) == self.shape and set(steps) <= {1}:
            return self
        return self.apply(relay.SliceOp, starts, steps, shape)

    def pad(
        self, widths: dict[int, tuple[int, int]], value: Operand = 0, mode: str = "constant"
    ) -> Tensor:
        """Add (before, after) elements along these axes."""
        if not any(map(any, widths.values())):
            return self
        before, after = zip(*(widths.get(axis, (0, 0)) for axis in range(self.rank)), strict=True)
        return self.apply(relay.PadOp, self.like(value), before, after, mode)

    def reduce(self, kind: str, axes: Sequence[int]) -> Tensor:
        return self.apply(relay.ReduceOp, kind, sorted(axes)) if axes else self

    def mean(self, axes: Sequence[int]) -> Tensor:
        return self.reduce("sum", axes) / int(np.prod([self.dims[axis] for axis in axes]))

    def pack(self, axes: Sequence[int], blocks: Sequence[int]) -> Tensor:
        return self.apply(relay.PackOp, axes, blocks)

    def unpack(self, axes: Sequence[int], shape: Iterable[Index]) -> Tensor:
        return self.apply(relay.UnpackOp, axes, shape)


Operand: TypeAlias = Tensor | float
