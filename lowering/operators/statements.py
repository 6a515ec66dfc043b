"""Writing the body of a `te.extern` as Python statements, for algorithms that work in place."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

import numpy as np
from xdsl.builder import Builder
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Region, SSAValue
from xdsl.rewriter import InsertPoint

from stepwell.dialects import relay, te, tir
from stepwell.dialects.locations import hint_name, stamp
from stepwell.dialects.tir.builder import BOOL, Operand, Scalar, ScalarBuilder
from stepwell.dialects.types import DType
from stepwell.lowering.operators.stages import Stages, Tensor, defines
from stepwell.support.index import Index, ceildiv, variable

INT64 = np.dtype("int64")
LANES = 16
"""LLVM cuts a vector of this length into the target's."""
_LEAST_PARALLEL_WORK = 1 << 15

Position: TypeAlias = Index | Scalar
Body = TypeVar("Body", bound=Callable[..., None])


def _indices(point: Position | tuple[Position, ...]) -> list[Index]:
    positions = point if isinstance(point, tuple) else (point,)
    return [p.as_index() if isinstance(p, Scalar) else p for p in positions]


@dataclass(frozen=True)
class Buffer:
    """Memory, or the part of it whose indices begin with `prefix`."""

    code: Statements
    value: SSAValue
    prefix: tuple[Index, ...] = ()

    @property
    def dtype(self) -> DType:
        return tir.buffer_type(self.value).dtype

    def viewed(self, *shape: Index) -> Buffer:
        view = tir.ViewOp(self.value, 0, tir.BufferType(shape, self.dtype))
        return Buffer(self.code, self.code.builder.insert(view).result)

    def part(self, *point: Position) -> Buffer:
        return replace(self, prefix=(*self.prefix, *_indices(point)))

    def __getitem__(self, point: Position | tuple[Position, ...]) -> Scalar:
        return self.code.emit(tir.LoadOp(self.value, [*self.prefix, *_indices(point)]), self.dtype)

    def __setitem__(self, point: Position | tuple[Position, ...], element: Operand) -> None:
        if not isinstance(element, Scalar):
            element = self.code.constant(element, self.dtype)
        store = tir.StoreOp(element.value, self.value, [*self.prefix, *_indices(point)])
        self.code.builder.insert(store)


class Statements(ScalarBuilder):
    def integer(self, index: Index) -> Scalar:
        return self.index_value(index, INT64)

    def allocate(self, name: str, shape: Sequence[Index], dtype: DType) -> Buffer:
        memory = self.builder.insert(tir.AllocOp(tir.BufferType(shape, dtype))).result
        memory.name_hint = name
        return Buffer(self, memory)

    def cell(self, name: str, initial: Scalar) -> Buffer:
        """A variable, read and written as `cell[()]`."""
        cell = self.allocate(name, [], initial.dtype)
        cell[()] = initial
        return cell

    def holds(self, *conditions: Index) -> Scalar:
        """Whether none of these is negative."""
        return self.emit(tir.TestOp(conditions), BOOL)

    def check(self, condition: Scalar, failure: str) -> None:
        """The run carries on after a failure, so whatever that makes unsafe needs a guard too."""
        self.builder.insert(tir.CheckOp(condition.value, failure))

    @contextmanager
    def provided(self, condition: Scalar) -> Iterator[None]:
        self.builder.insert(tir.IfOp(condition.value, body := Block()))
        with self.inside(body):
            yield

    @contextmanager
    def loop(
        self, name: str, end: Index, begin: Index = 0, kind: tir.LoopKind = tir.LoopKind.SERIAL
    ) -> Iterator[Index]:
        body = Block(arg_types=[IndexType()])
        body.args[0].name_hint = name
        self.builder.insert(tir.ForOp(begin, end, kind, body))
        with self.inside(body):
            yield variable(body.args[0])

    @contextmanager
    def tasks(self, name: str, count: Index, work_each: Index) -> Iterator[Index]:
        """Independent iterations, shared among threads unless they are known to be little work."""
        work = count * work_each
        small = count == 1 or (isinstance(work, int) and work < _LEAST_PARALLEL_WORK)
        kind = tir.LoopKind.SERIAL if small else tir.LoopKind.PARALLEL
        with self.loop(name, count, kind=kind) as task:
            yield task

    @contextmanager
    def vectors(self, name: str, count: Index) -> Iterator[Index]:
        """Iterations that are independent within each run of `LANES`."""
        if isinstance(count, int) and count <= LANES:
            kind = tir.LoopKind.VECTORIZE if count > 1 else tir.LoopKind.SERIAL
            with self.loop(name, count, kind=kind) as lane:
                yield lane
            return
        with (
            self.loop(f"{name}.o", ceildiv(count, LANES)) as step,
            self.loop(f"{name}.i", LANES, kind=tir.LoopKind.VECTORIZE) as lane,
            self.provided(self.holds(count - 1 - step * LANES - lane)),
        ):
            yield step * LANES + lane


def defines_in_place(op_type: type[relay.RelayOp]) -> Callable[[Body], Body]:
    """Register `function(code, op, *operand_buffers, result_buffer)` as the op's definition."""

    def register(write_body: Body) -> Body:
        @defines(op_type)
        def definition(stages: Stages, op: relay.RelayOp, *inputs: Tensor) -> Tensor:
            types = [*(relay.tensor_type(x.value) for x in inputs), op.type]
            body = Block(arg_types=[tir.BufferType(t.shape, t.dtype) for t in types])
            code = Statements(Builder(InsertPoint.at_end(body)))
            write_body(code, op, *(Buffer(code, argument) for argument in body.args))
            stage = te.ExternOp([x.value for x in inputs], [op.type], Region(body))
            stamp(stage, op.location)
            hint_name(stages.builder.insert(stage).results[0], op.name.removeprefix("relay."))
            return Tensor(stages, stage.results[0])

        return write_body

    return register
