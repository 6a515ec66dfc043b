"""Writing statements with `with` blocks, for `te.extern` and tensor intrinsics."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from xdsl.dialects.builtin import IndexType, StringAttr
from xdsl.ir import Block

from stepwell.dialects import tir
from stepwell.dialects.locations import hint_name
from stepwell.support.errors import IRError, suggest
from stepwell.support.index import product, variable
from stepwell.te._buffers import Buffer, Stmt, emit_statement
from stepwell.te._expr import Emitter, Operand, PrimExpr, as_expr, size_of
from stepwell.te._tensor import IterVar, shape_of

__all__ = ["IRBuilder", "create"]


def _emit_all(statements: Sequence[Any], emitter: Emitter, block: Block) -> Block:
    with emitter.inside(block):
        for statement in statements:
            emit_statement(statement, emitter)
    return block


def _sequence(statements: Sequence[Any]) -> Stmt:
    def emit(emitter: Emitter) -> None:
        for statement in statements:
            emit_statement(statement, emitter)

    return Stmt(emit)


def _loop(
    counter: IterVar, begin: Operand, end: Operand, kind: tir.LoopKind, body: Sequence[Any]
) -> Stmt:
    bounds = [as_expr(begin), as_expr(end)]

    def emit(emitter: Emitter) -> None:
        (first, last), block = map(emitter.index, bounds), Block(arg_types=[IndexType()])
        hint_name(block.args[0], counter.name)
        outer = emitter.bound.get(counter._key)
        emitter.bound[counter._key] = variable(block.args[0])
        loop = tir.ForOp(first, last, kind, _emit_all(body, emitter, block))
        loop.thread = StringAttr(counter.thread_tag) if counter.thread_tag else None
        emitter.builder.insert(loop)
        if outer is None:
            del emitter.bound[counter._key]
        else:
            emitter.bound[counter._key] = outer

    return Stmt(emit)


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
        self._statements: list[Any] = []
        self._scopes = [self._statements]
        self._in_launch = False
        self._on_chip: dict[Stmt, str] = {}
        """The names of the shared and local buffers that no thread axis is around yet."""
        self._open_else: tuple[Stmt, list[Any]] | None = None

    def emit(self, stmt: Stmt | PrimExpr) -> None:
        self._scopes[-1].append(stmt)

    @contextmanager
    def _collecting(self, body: list[Any]) -> Iterator[None]:
        self._scopes.append(body)
        in_launch, on_chip = self._in_launch, dict(self._on_chip)
        try:
            yield
        finally:
            self._scopes.pop()
            self._in_launch, self._on_chip = in_launch, on_chip

    def new_scope(self) -> AbstractContextManager[None]:
        """A block of its own, at whose end its buffers and thread axes end."""
        body: list[Any] = []
        self.emit(_sequence(body))
        return self._collecting(body)

    def scope_attr(self, node: IterVar, attr_key: str, value: Operand) -> None:
        """The rest of the block runs once for each of `value` threads on a `te.thread_axis`."""
        if attr_key not in ("thread_extent", "virtual_thread"):
            raise IRError(f"attribute '{attr_key}' is not supported; use 'thread_extent'")
        axes = (*tir.GPU_AXES, *tir.VIRTUAL_AXES)
        if not isinstance(node, IterVar) or node.thread_tag not in axes:
            raise IRError(f"{attr_key} needs a te.thread_axis of {', '.join(axes)}, not {node!r}")
        if node._extent is not None and (node._start, node._extent) != (0, size_of(value)):
            raise IRError(f"{node.name} was declared with {node._extent} threads, not {value}")
        # Memory that is declared just before a kernel's axes is the kernel's.
        statements = self._scopes[-1]
        body = [own for own in self._on_chip if any(own is other for other in statements)]
        for own, name in self._on_chip.items():
            if own not in body:
                raise IRError(f"{name} is outside the kernel; allocate it after scope_attr")
        statements[:] = [other for other in statements if not any(own is other for own in body)]
        self.emit(_loop(node, 0, value, tir.LoopKind.SERIAL, body))
        self._scopes[-1], self._in_launch, self._on_chip = body, True, {}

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
        counter, body = IterVar(name), list[Any]()
        self.emit(_loop(counter, begin, end, tir.LoopKind(kind), body))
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

        self.emit(statement := Stmt(emit))
        if scope in ("shared", "local") and not self._in_launch:
            self._on_chip[statement] = f"{scope} buffer {name}"
        return BufferVar(self, buffer)

    def buffer_ptr(self, buf: Buffer) -> BufferVar:
        return BufferVar(self, buf)

    def get(self) -> Stmt:
        if len(self._scopes) > 1:
            raise IRError("get() must come after the end of every with block")
        return _sequence(list(self._statements))


def create() -> IRBuilder:
    return IRBuilder()
