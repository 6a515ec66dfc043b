"""Writing statements with `with` blocks, for `te.extern` and tensor intrinsics."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block

from stepwell.dialects import tir
from stepwell.dialects.locations import hint_name
from stepwell.support.errors import IRError, suggest
from stepwell.support.index import product, variable
from stepwell.te._buffers import Buffer, Stmt, emit_statement
from stepwell.te._expr import Emitter, Operand, PrimExpr, as_expr
from stepwell.te._tensor import IterVar, shape_of

__all__ = ["IRBuilder", "create"]


def _emit_all(statements: Sequence[Any], emitter: Emitter, block: Block) -> Block:
    with emitter.inside(block):
        for statement in statements:
            emit_statement(statement, emitter)
    return block


class BufferVar:
    """A buffer that can be assigned to: `out[i] = value` adds a store."""

    def __init__(self, builder: IRBuilder, buffer: Buffer) -> None:
        self._builder, self._buffer, self.dtype = builder, buffer, buffer.dtype

    def asobject(self) -> Buffer:
        return self._buffer

    def __getitem__(self, index: Any) -> PrimExpr:
        return self._buffer.vload(index)

    __iter__ = None

    def __setitem__(self, index: Any, value: Operand) -> None:
        self._builder.emit(self._buffer.vstore(index, value))


class IRBuilder:
    """Collects statements; `get()` returns them as one."""

    def __init__(self) -> None:
        self._scopes: list[list[Any]] = [[]]
        self._open_else: tuple[Stmt, list[Any]] | None = None

    def emit(self, stmt: Stmt | PrimExpr) -> None:
        self._scopes[-1].append(stmt)

    @contextmanager
    def _collecting(self, body: list[Any]) -> Iterator[None]:
        self._scopes.append(body)
        try:
            yield
        finally:
            self._scopes.pop()

    @contextmanager
    def for_range(
        self,
        begin: Operand,
        end: Operand,
        name: str = "i",
        dtype: str = "int32",
        kind: str = "serial",
    ) -> Iterator[PrimExpr]:
        """`kind` is "serial", "parallel", "vectorize" or "unroll"."""
        if kind not in list(tir.LoopKind):
            raise IRError(f"there is no loop kind '{kind}'" + suggest(kind, map(str, tir.LoopKind)))
        counter, body, bounds = IterVar(name), list[Any](), [as_expr(begin), as_expr(end)]

        def emit(emitter: Emitter) -> None:
            (first, last), block = map(emitter.index, bounds), Block(arg_types=[IndexType()])
            hint_name(block.args[0], name)
            emitter.bound[counter._key] = variable(block.args[0])
            emitter.builder.insert(
                tir.ForOp(first, last, tir.LoopKind(kind), _emit_all(body, emitter, block))
            )
            del emitter.bound[counter._key]

        self.emit(Stmt(emit))
        with self._collecting(body):
            yield counter.astype(dtype)

    @contextmanager
    def if_scope(self, cond: Operand) -> Iterator[None]:
        condition, arms = as_expr(cond).astype("bool"), (list[Any](), list[Any]())

        def emit(emitter: Emitter) -> None:
            holds = emitter.value(condition).value
            then, otherwise = (_emit_all(arm, emitter, Block()) for arm in arms)
            emitter.builder.insert(tir.IfOp(holds, then, otherwise))

        self.emit(statement := Stmt(emit))
        with self._collecting(arms[0]):
            yield
        self._open_else = statement, arms[1]

    @contextmanager
    def else_scope(self) -> Iterator[None]:
        pending, self._open_else = self._open_else, None
        if pending is None or not self._scopes[-1] or self._scopes[-1][-1] is not pending[0]:
            raise IRError("else_scope must come straight after an if_scope")
        with self._collecting(pending[1]):
            yield
        self._open_else = None

    def allocate(self, dtype: str, shape: Any, name: str = "buf", scope: str = "") -> BufferVar:
        """Uninitialised memory, which lasts to the end of the current block."""
        buffer = Buffer(shape_of(shape), dtype, name)

        def emit(emitter: Emitter) -> None:
            alloc = tir.AllocOp(
                tir.BufferType([product(buffer._shape)], buffer._dtype), scope or None
            )
            hint_name(alloc.result, name)
            emitter.bound[buffer] = emitter.builder.insert(alloc).result

        self.emit(Stmt(emit))
        return BufferVar(self, buffer)

    def buffer_ptr(self, buf: Buffer) -> BufferVar:
        return BufferVar(self, buf)

    def get(self) -> Stmt:
        if len(self._scopes) > 1:
            raise IRError("get() must come after the end of every with block")
        statements = list(self._scopes[0])

        def emit(emitter: Emitter) -> None:
            for statement in statements:
                emit_statement(statement, emitter)

        return Stmt(emit)


def create() -> IRBuilder:
    return IRBuilder()
