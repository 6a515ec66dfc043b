"""Writing `te.compute` ops as Python functions of their indices."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Region, SSAValue

from stepwell.dialects import relay, te
from stepwell.dialects.locations import hint_name
from stepwell.dialects.tir.builder import Scalar, ScalarBuilder, number_attribute
from stepwell.dialects.types import DType, Shape
from stepwell.support.index import Index, variable

Point: TypeAlias = list[Index]


class Tag(enum.StrEnum):
    """What a stage tells the default schedules. An untagged one that does not reduce is inlined."""

    STAGING = enum.auto()
    """A convolution's input, padded and stored so that the inner loop tests nothing."""
    SHARED = enum.auto()
    """Costly and read more than once, so stored."""
    CONV = enum.auto()
    """A packed convolution: `[N, O / o, *pixels, o]`, reduced over taps and then channels."""
    MATMUL = enum.auto()
    """A packed matrix product: `[..., M, N / n, n]`."""
    TILES = enum.auto()
    """A convolution of tiles: `[N, G, O, H, W, n, o]`, reduced over blocks, taps and then lanes."""
    WINDOW = enum.auto()
    """Reduces over the taps of a sliding window."""


@dataclass(frozen=True)
class Tensor:
    stages: Stages
    value: SSAValue

    @property
    def shape(self) -> Shape:
        return relay.tensor_type(self.value).shape

    @property
    def dtype(self) -> DType:
        return relay.tensor_type(self.value).dtype

    @property
    def is_computed(self) -> bool:
        """Whether the kernel makes this tensor, rather than receives it."""
        return isinstance(self.value.owner, te.ComputeOp)

    def __getitem__(self, point: Iterable[Index]) -> Scalar:
        return self.stages.emit(te.ReadOp(self.value, list(point)), self.dtype)

    def broadcast_at(self, point: Sequence[Index]) -> Scalar:
        """The element that broadcasting puts at `point`."""
        trailing = point[len(point) - len(self.shape) :]
        return self[(0 if e == 1 else i for e, i in zip(self.shape, trailing, strict=True))]


@dataclass(frozen=True)
class Reducer:
    identity: Callable[[DType], float]
    combine: Callable[[Scalar, Scalar], Scalar]


SUM = Reducer(lambda _: 0, Scalar.__add__)
PRODUCT = Reducer(lambda _: 1, Scalar.__mul__)
MAX = Reducer(lambda dtype: _limits(dtype)[0], Scalar.maximum)
MIN = Reducer(lambda dtype: _limits(dtype)[1], Scalar.minimum)


def _limits(dtype: DType) -> tuple[float, float]:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (-math.inf, math.inf) if dtype.kind == "f" else (False, True)


def _axes_block(names: Sequence[str]) -> tuple[Block, Point]:
    block = Block(arg_types=[IndexType()] * len(names))
    for axis, name in zip(block.args, names, strict=True):
        axis.name_hint = name
    return block, list(map(variable, block.args))


def _inherit_axis_names(block: Block, shape: Shape) -> None:
    """Name a stage's axes as those of a stage of the same shape that it reads."""
    for op in block.ops:
        if isinstance(op, te.ReadOp) and isinstance(source := op.tensor.owner, te.ComputeOp):
            if source.shape == shape:
                for axis, model in zip(block.args, source.axes, strict=False):
                    axis.name_hint = model.name_hint
                return


def _numbered(letter: str, count: int) -> list[str]:
    return [f"{letter}{number}" for number in range(count)]


class Stages(ScalarBuilder):
    """Inserts stages. `axes` are the names that their loops will have."""

    for_gpu = False

    def compute(
        self,
        name: str,
        shape: Sequence[Index],
        body: Callable[[Point], Scalar],
        tag: str | None = None,
        axes: Sequence[str] = (),
    ) -> Tensor:
        block, point = _axes_block(axes or _numbered("i", len(shape)))
        with self.inside(block):
            element = body(point)
            self.builder.insert(te.YieldOp(element.value))
        if not axes:
            _inherit_axis_names(block, tuple(shape))
        type_ = relay.TensorType(shape, element.dtype)
        return self._insert(name, te.ComputeOp([type_], Region(block), tag=tag and str(tag)))[0]

    def reduce(
        self,
        name: str,
        shape: Sequence[Index],
        over: Sequence[Index],
        body: Callable[[Point, Point], Scalar],
        reducer: Reducer = SUM,
        tag: str | None = None,
        axes: Sequence[str] = (),
    ) -> Tensor:
        return self.reduce_together(
            name,
            shape,
            over,
            lambda point, reduced: [body(point, reduced)],
            [reducer.identity],
            lambda old, new: [reducer.combine(old[0], new[0])],
            tag,
            axes,
        )[0]

    def reduce_together(
        self,
        name: str,
        shape: Sequence[Index],
        over: Sequence[Index],
        body: Callable[[Point, Point], Sequence[Scalar]],
        identities: Sequence[Callable[[DType], float]],
        combine: Callable[[Sequence[Scalar], Sequence[Scalar]], Sequence[Scalar]],
        tag: str | None = None,
        axes: Sequence[str] = (),
    ) -> list[Tensor]:
        """A reduction with several accumulators."""
        block, point = _axes_block(axes or _numbered("i", len(shape)) + _numbered("k", len(over)))
        with self.inside(block):
            terms = body(point[: len(shape)], point[len(shape) :])
            self.builder.insert(te.YieldOp(*(term.value for term in terms)))
        combiner = Block(arg_types=[term.value.type for term in terms] * 2)
        with self.inside(combiner):
            values = [
                Scalar(self, v, t.dtype) for v, t in zip(combiner.args, [*terms] * 2, strict=True)
            ]
            for position, value in enumerate(combiner.args):
                value.name_hint = "old" if position < len(terms) else "new"
            combined = combine(values[: len(terms)], values[len(terms) :])
            self.builder.insert(te.YieldOp(*(scalar.value for scalar in combined)))
        types = [relay.TensorType(shape, term.dtype) for term in terms]
        initial = [
            number_attribute(f(t.dtype), t.dtype) for f, t in zip(identities, terms, strict=True)
        ]
        op = te.ComputeOp(types, Region(block), over, initial, Region(combiner), tag and str(tag))
        return self._insert(name, op)

    def _insert(self, name: str, op: te.ComputeOp) -> list[Tensor]:
        for result in self.builder.insert(op).results:
            hint_name(result, name)
        return [Tensor(self, result) for result in op.results]

    def define(self, op: relay.RelayOp, body: Callable[[Point], Scalar]) -> Tensor:
        """The stage that gives `op`'s result."""
        return self.compute(op.name.removeprefix("relay."), op.type.shape, body)


Definition = TypeVar("Definition", bound=Callable[..., Tensor])
DEFINITIONS: dict[type[Any], Callable[..., Tensor]] = {}


def defines(*op_types: type[relay.RelayOp]) -> Callable[[Definition], Definition]:
    """Register `function(stages, op, *operand_tensors)` as the definition of these ops."""

    def register(function: Definition) -> Definition:
        DEFINITIONS.update(dict.fromkeys(op_types, function))
        return function

    return register


def replaced(point: Sequence[Index], axis: int, *indices: Index) -> Point:
    return [*point[:axis], *indices, *point[axis + 1 :]]
