"""Te tensors from the definitions that lower a model's Relay ops.

A definition knows one layout and one element type. It is shown each tensor through a `View`, and
its stages are stored in the layout that was asked for, so neither costs a stage of its own.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from xdsl.builder import Builder
from xdsl.ir import Block, SSAValue
from xdsl.rewriter import InsertPoint

from stepwell._callers import caller_location
from stepwell.dialects import relay, te
from stepwell.dialects.locations import stamp
from stepwell.dialects.tir.builder import Scalar
from stepwell.dialects.types import DType
from stepwell.lowering import operators
from stepwell.lowering.operators.stages import Point
from stepwell.support.index import Index
from stepwell.te._expr import Operand, as_expr, const, dtype_of
from stepwell.te._tensor import ComputeOp, Tensor
from stepwell.topi._arguments import type_of

Item = TypeVar("Item")


@dataclass(frozen=True)
class View:
    """What a definition sees of `tensor`."""

    type: relay.TensorType
    read: Callable[[operators.Stages, Point], Scalar]
    tensor: Tensor | None = None


def reindexed(
    tensor: Tensor, shape: Iterable[Index], source: Callable[[Point], Point], dtype: object = None
) -> View:
    """The view whose element at a point is `tensor[source(point)]`, converted to `dtype`."""
    kind = dtype_of(dtype or tensor.dtype)

    def read(stages: operators.Stages, point: Point) -> Scalar:
        return operators.Tensor(stages, tensor._value)[source(point)].astype(kind)

    return View(relay.TensorType(shape, kind), read, tensor)


def view(tensor: Tensor, layout: Sequence[int] | None = None, dtype: object = None) -> View:
    """Axis `k` of `tensor` is axis `layout[k]` of the view."""
    stored = type_of(tensor).shape
    order = range(len(stored)) if layout is None else layout
    shape = [stored[order.index(axis)] for axis in range(len(stored))]
    return reindexed(tensor, shape, lambda point: [point[axis] for axis in order], dtype)


def scalar(number: Operand, dtype: DType) -> View:
    value = const(as_expr(number, dtype).value, dtype).value
    return View(relay.TensorType((), dtype), lambda stages, _: stages.constant(value, dtype))


def _value_of_type(type_: relay.TensorType) -> SSAValue:
    return Block(arg_types=[type_]).args[0]


@dataclass(frozen=True)
class _Seen(operators.Tensor):
    """`value` gives only the type; `read` gives the elements."""

    read: Callable[[operators.Stages, Point], Scalar]

    @property
    def is_computed(self) -> bool:
        """So that a convolution always has the padding stage that schedules look for."""
        return True

    def __getitem__(self, point: Iterable[Index]) -> Scalar:
        return self.read(self.stages, list(point))


class _LaidOut(operators.Stages):
    """Axis `k` of each stage is the definition's axis `layout[k]`. Any left out has length 1."""

    def __init__(self, builder: Builder, layout: Sequence[int]) -> None:
        super().__init__(builder)
        self.layout = layout

    def _stored(self, items: Sequence[Item]) -> list[Item]:
        return [items[axis] for axis in self.layout]

    def _names(self, axes: Sequence[str], rank: int) -> list[str]:
        return [*self._stored(axes), *axes[rank:]] if axes else []

    def _point(self, stored: Point, rank: int) -> Point:
        indices = dict(zip(self.layout, stored, strict=True))
        return [indices.get(axis, 0) for axis in range(rank)]

    def _seen(self, stored: operators.Tensor, shape: Sequence[Index]) -> operators.Tensor:
        value = _value_of_type(relay.TensorType(shape, stored.dtype))
        return _Seen(self, value, lambda _, point: stored[self._stored(point)])

    def compute(
        self,
        name: str,
        shape: Sequence[Index],
        body: Callable[[Point], Scalar],
        tag: str | None = None,
        axes: Sequence[str] = (),
    ) -> operators.Tensor:
        def element(at: Point) -> Scalar:
            return body(self._point(at, len(shape)))

        names = self._names(axes, len(shape))
        return self._seen(super().compute(name, self._stored(shape), element, tag, names), shape)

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
    ) -> list[operators.Tensor]:
        def terms(at: Point, reduced: Point) -> Sequence[Scalar]:
            return body(self._point(at, len(shape)), reduced)

        names = self._names(axes, len(shape))
        results = super().reduce_together(
            name, self._stored(shape), over, terms, identities, combine, tag, names
        )
        return [self._seen(result, shape) for result in results]


def define(
    name: str,
    tag: str,
    build: Callable[..., relay.RelayOp],
    *operands: Tensor | View,
    layout: Sequence[int] | None = None,
) -> Tensor:
    """The result of the op `build(*operand_values)`: the last output of its last stage."""
    views = [operand if isinstance(operand, View) else view(operand) for operand in operands]
    op, block = build(*(_value_of_type(v.type) for v in views)), Block()
    order = range(op.type.rank) if layout is None else layout
    stages = _LaidOut(Builder(InsertPoint.at_end(block)), order)
    seen = [_Seen(stages, value, v.read) for value, v in zip(op.operands, views, strict=True)]
    operators.DEFINITIONS[type(op)](stages, op, *seen)

    tensors: dict[Any, Tensor] = {v.tensor._value: v.tensor for v in views if v.tensor}
    for stage in list(block.ops):
        assert isinstance(stage, te.ComputeOp)
        last = stage is block.last_op
        block.detach_op(stage)
        stamp(stage, caller_location())
        inputs = list(dict.fromkeys(tensors[read.tensor] for read in stage.reads))
        label = name if last else f"{name}_{stage.results[0].name_hint}"
        outputs = ComputeOp(label, stage.results, inputs, tag=tag if last else "")._outputs
        tensors.update(zip(stage.results, outputs, strict=True))
    return outputs[-1]
