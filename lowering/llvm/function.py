"""Emitting the body of one function. Every decision was made by a pass; this only translates."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from llvmlite import ir
from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Operation, SSAValue

from stepwell.dialects import tir
from stepwell.dialects.locations import describe
from stepwell.dialects.module import is_private
from stepwell.dialects.types import element_of, is_scalar_type, lanes_of, scalar_type
from stepwell.lowering.llvm.arithmetic import call_c, emit_arithmetic
from stepwell.lowering.llvm.indices import IndexEmitter
from stepwell.lowering.llvm.memory import emit_access, static_memory
from stepwell.lowering.llvm.parts import Part, split_calls
from stepwell.lowering.llvm.ranges import IndexRanges
from stepwell.lowering.llvm.runtime_calls import as_record, call_pool, callback, fail, trampoline
from stepwell.lowering.llvm.slots import allocate, move_bytes, reserve
from stepwell.lowering.llvm.values import (
    BIT,
    BYTE,
    INDEX,
    INT32,
    POINTER,
    call_external,
    call_intrinsic,
    constant,
    llvm_type,
    resized,
    stored_type,
)
from stepwell.support.errors import IRError
from stepwell.support.index import Index, ceildiv, maximum, variables_of
from stepwell.support.memory import ALIGNMENT


def check_types(op: Operation, values: Sequence[SSAValue]) -> None:
    for value in values:
        if not isinstance(value.type, tir.BufferType) and not is_scalar_type(
            element_of(value.type)
        ):
            raise IRError(
                f"{describe(op)}: cannot emit a value of type {value.type}; run to-low-tir first"
            )


def _check_bound(op: Operation, indices: Sequence[Index]) -> None:
    if symbols := [k for k in variables_of(*indices) if isinstance(k, str) and k != tir.LANE]:
        raise IRError(
            f"{describe(op)}: depends on {symbols[0]}, which nothing binds; run to-low-tir first"
        )


class FunctionEmitter:
    """Each function takes the thread pool after its own arguments."""

    def __init__(
        self,
        source: func.FuncOp,
        functions: Mapping[str, ir.Function],
        failures: list[str],
        ranges: IndexRanges | None,
        into: ir.Function | None = None,
    ) -> None:
        self._source, self._functions, self._ranges = source, functions, ranges
        self._function = into or functions[source.sym_name.data]
        self._pool, self._failures = self._function.args[-1], failures
        self._calls = itertools.count()
        self._allocas = ir.IRBuilder(self._function.append_basic_block("entry"))
        self._builder = ir.IRBuilder(self._function.append_basic_block("body"))
        self._values: dict[SSAValue, ir.Value] = {}
        self._heap: list[ir.Value] = []
        self._records: dict[str, ir.Value] = {}
        self._ages: dict[Any, int] = {}
        self._indices = IndexEmitter(self._builder, self._values.__getitem__, self._age, ranges)

    def emit(self) -> None:
        self._bind(self._source.args, self._function.args[:-1])
        if parts := split_calls(self._source):
            self._call_parts(parts)
        else:
            self._block(self._source.body.block)
        self._finish()

    def _finish(self) -> None:
        self._builder.ret_void()
        self._allocas.branch(self._function.blocks[1])

    def _call_parts(self, parts: Sequence[Part]) -> None:
        for op in self._source.body.block.ops:
            if isinstance(op, tir.AllocOp):
                self._bind(op.results, self._op(op))
        for number, part in enumerate(parts):
            arguments = [*(self._values[buffer] for buffer in part.buffers), self._pool]
            signature = ir.FunctionType(ir.VoidType(), [value.type for value in arguments])
            function = ir.Function(self._function.module, signature, f"stepwell_part{number}")
            function.linkage, function.attributes = "internal", self._function.attributes
            inner = FunctionEmitter(
                self._source, self._functions, self._failures, self._ranges, function
            )
            inner._calls = self._calls
            inner._bind(part.buffers, function.args[:-1])
            for op in part.ops:
                inner._bind(op.results, inner._op(op))
            inner._finish()
            self._builder.call(function, arguments)

    def _bind(self, sources: Sequence[SSAValue], values: Sequence[ir.Value]) -> None:
        for source, value in zip(sources, values, strict=True):
            self._values[source], self._ages[source] = value, len(self._ages)

    def _age(self, index: Index) -> int:
        return max(self._ages.get(key, len(self._ages)) for key in variables_of(index))

    def _block(self, block: Block) -> list[ir.Value]:
        """Returns what the block yields."""
        with ExitStack() as scopes:
            for op in block.ops:
                if isinstance(op, tir.YieldOp):
                    return [self._values[operand] for operand in op.operands]
                check_types(op, op.results)
                if isinstance(op, tir.HeapAllocOp):
                    if isinstance(block.last_op, tir.YieldOp):
                        raise IRError(f"{describe(op)}: cannot be in a branch that yields")
                    scopes.enter_context(self._heap_memory(op))
                elif not isinstance(op, func.ReturnOp):
                    self._bind(op.results, self._op(op))
        return []

    def _op(self, op: Operation) -> Sequence[ir.Value]:
        builder, operands = self._builder, [self._values[operand] for operand in op.operands]
        if isinstance(op, tir.IndexedOp):
            return self._indexed(op, operands[: len(op.plain_operands)])
        if (result := emit_arithmetic(builder, op, operands)) is not None:
            return [result]
        if isinstance(op, tir.IfOp):
            return self._branch(op, operands[0])
        if (
            isinstance(op, tir.AllocOp)
            and op.scope == StringAttr("stack")
            and not op.result.type.symbols
        ):
            element = stored_type(scalar_type(op.result.type.dtype))
            return [self._alloca(ir.ArrayType(element, op.result.type.size))]
        if isinstance(op, tir.StaticOp):
            return [static_memory(builder.module, op.result.type.static_bytes)]
        if isinstance(op, tir.CallbackOp):
            return [callback(self._functions[op.callee.string_value()])]
        if isinstance(op, func.CallOp) and op.callee.string_value() in self._functions:
            self._call(op, operands)
        elif isinstance(op, tir.WhileOp):
            self._while(op, operands[0])
        elif isinstance(op, tir.LaunchOp):
            self._launch(op, operands)
        elif isinstance(op, tir.CheckOp):
            self._check(op, operands[0])
        elif isinstance(op, tir.CallExternOp):
            result = llvm_type(op.result_types[0]) if op.results else ir.VoidType()
            return [call_c(builder, op, op.symbol.data, result, operands)][: len(op.results)]
        else:
            hint = "; run to-low-tir first" if op.dialect_name() in ("tir", "vta") else ""
            raise IRError(f"{describe(op)}: cannot be emitted as LLVM IR{hint}")
        return []

    def _indexed(self, op: tir.IndexedOp, operands: Sequence[ir.Value]) -> Sequence[ir.Value]:
        builder, indices = self._builder, op.indices
        _check_bound(op, indices)
        if isinstance(op, tir.ForOp) and op.thread is not None:
            raise IRError(
                f"{describe(op)}: a CPU has no thread axis {op.thread}; use parallel in place of "
                'bind, or on VTA "cthread"'
            )
        if isinstance(op, tir.ForOp) and op.kind is not tir.LoopKind.PARALLEL:
            self._loop(op, *map(self._indices.emit, indices))
            return []
        if isinstance(op, tir.AccessOp) and len(indices) == 1:
            loaded = emit_access(builder, self._indices, op, operands)
            return [] if loaded is None else [loaded]
        if isinstance(op, tir.ViewOp):
            return [
                builder.gep(
                    operands[0], [self._indices.offset(indices[0])], True, source_etype=BYTE
                )
            ]
        if isinstance(op, tir.CallOp) and op.callee.string_value() in self._functions:
            self._call(op, [*operands, *map(self._indices.emit, indices)])
            return []
        if isinstance(op, tir.CopyOp):
            move_bytes(builder, operands[1], operands[0], self._indices.emit(indices[0]))
            return []
        if isinstance(op, tir.ReserveOp):
            return [self._reserve(op, operands[0], *map(self._indices.emit, indices))]
        if isinstance(op, tir.IndexOp):
            return [self._indices.emit(indices[0], lanes_of(op.result.type))]
        if isinstance(op, tir.TestOp):
            holds = constant(llvm_type(op.result.type), 1)
            for condition in indices:
                value = self._indices.emit(condition, lanes_of(op.result.type))
                holds = builder.and_(
                    holds, builder.icmp_signed(">=", value, constant(value.type, 0))
                )
            return [holds]
        raise IRError(f"{describe(op)}: cannot be emitted as LLVM IR; run to-low-tir first")

    def _alloca(self, type_: ir.Type) -> ir.Value:
        memory = self._allocas.alloca(type_)
        memory.type, memory.align = POINTER, ALIGNMENT
        return memory

    def _loop(self, op: tir.ForOp, begin: ir.Value, end: ir.Value) -> None:
        builder, name = self._builder, op.counter.name_hint or "i"
        before, body = builder.block, builder.append_basic_block(f"for.{name}")
        after = ir.Block(self._function, f"end.{name}")
        type_ = self._indices.counter_type(op)
        first, limit = resized(builder, begin, type_), resized(builder, end, type_)
        builder.cbranch(builder.icmp_signed("<", begin, end), body, after)
        builder.position_at_end(body)
        counter = builder.phi(type_, name)
        counter.add_incoming(first, before)
        self._bind([op.counter], [resized(builder, counter, INDEX)])
        self._block(op.body.block)
        following = builder.add(counter, type_(1), flags=["nsw"])
        counter.add_incoming(following, builder.block)
        latch = builder.cbranch(builder.icmp_signed("<", following, limit), body, after)
        latch.set_metadata("llvm.loop", self._loop_id(op.kind is tir.LoopKind.UNROLL))
        self._function.blocks.append(after)
        builder.position_at_end(after)

    def _while(self, op: tir.WhileOp, flag: ir.Value) -> None:
        builder = self._builder
        test, body = builder.append_basic_block("while"), builder.append_basic_block("do")
        after = ir.Block(self._function, "done")
        builder.branch(test)
        builder.position_at_end(test)
        builder.cbranch(builder.trunc(builder.load(flag, typ=BYTE), BIT), body, after)
        builder.position_at_end(body)
        self._block(op.body.block)
        builder.branch(test).set_metadata("llvm.loop", self._loop_id(False))
        self._function.blocks.append(after)
        builder.position_at_end(after)

    def _loop_id(self, unroll: bool) -> ir.MDValue:
        module = self._function.module
        option = module.add_metadata([f"llvm.loop.unroll.{'full' if unroll else 'disable'}"])
        # A loop's node must refer to itself, which llvmlite can only be told after making it.
        node = module.add_metadata([f"loop {len(module.metadata)}"])
        node.operands = (node, option)
        return node

    def _branch(self, op: tir.IfOp, condition: ir.Value) -> Sequence[ir.Value]:
        builder, incoming = self._builder, []
        *arms, after = (ir.Block(self._function, name) for name in ("then", "else", "endif"))
        builder.cbranch(condition, *arms)
        for region, arm in zip(op.regions, arms, strict=True):
            self._function.blocks.append(arm)
            builder.position_at_end(arm)
            incoming.append((self._block(region.block), builder.block))
            builder.branch(after)
        self._function.blocks.append(after)
        builder.position_at_end(after)
        phis = [builder.phi(llvm_type(type_)) for type_ in op.result_types]
        for values, block in incoming:
            for phi, value in zip(phis, values, strict=True):
                phi.add_incoming(value, block)
        return phis

    def _stored(self, record: ir.Value) -> ir.Value:
        """A record is dead before the next is stored, and LLVM is slow with thousands of slots."""
        if (type_ := str(record.type)) not in self._records:
            self._records[type_] = self._alloca(record.type)
        self._builder.store(record, self._records[type_])
        return self._records[type_]

    def _launch(self, op: tir.LaunchOp, operands: Sequence[ir.Value]) -> None:
        begin, end, *captured = operands
        record = as_record(self._builder, captured)
        task = trampoline(self._functions[op.callee.string_value()], record.type)
        call_pool(self._builder, "launch", self._pool, task, self._stored(record), begin, end)

    def _call(self, op: func.CallOp | tir.CallOp, operands: Sequence[ir.Value]) -> None:
        """An entry tells the pool's observer before and after each of its calls."""
        builder, callee = self._builder, self._functions[op.callee.string_value()]
        if len(operands) + 1 != len(callee.args):
            raise IRError(f"{describe(op)}: must give each size that {op.callee} takes")
        if is_private(self._source):
            builder.call(callee, [*operands, self._pool])
            return
        arguments, number = self._stored(as_record(builder, operands)), next(self._calls)
        call_pool(builder, "notify", self._pool, INDEX(2 * number), arguments)
        builder.call(callee, [*operands, self._pool])
        call_pool(builder, "notify", self._pool, INDEX(2 * number + 1), arguments)

    def _check(self, op: tir.CheckOp, holds: ir.Value) -> None:
        if isinstance(holds.type, ir.VectorType):
            holds = call_intrinsic(self._builder, "vector.reduce.and", [holds], BIT)
        with self._builder.if_then(self._builder.not_(holds), likely=False):
            fail(self._builder, self._pool, self._failures, op.message.data)
        if op.stop is not None:
            status = call_pool(self._builder, "status", self._pool, result=INT32)
            with self._builder.if_then(self._builder.icmp_signed("!=", status, INT32(0)), False):
                self._leave()

    def _leave(self) -> None:
        for memory in self._heap:
            call_external(self._builder, "free", ir.VoidType(), [memory])
        self._builder.ret_void()

    def _reserve(
        self, op: tir.ReserveOp, slots: ir.Value, word: ir.Value, *shape: ir.Value
    ) -> ir.Value:
        builder = self._builder
        slot = builder.gep(slots, [word], source_etype=INDEX)
        memory = reserve(builder, slot, shape, op.result.type.dtype.itemsize)
        with builder.if_then(builder.icmp_unsigned("==", memory, POINTER(None)), likely=False):
            reason = "a size of its result is negative, or there is not enough memory for it"
            fail(builder, self._pool, self._failures, f"{describe(op)}: {reason}")
            self._leave()
        return memory

    @contextmanager
    def _heap_memory(self, op: tir.HeapAllocOp) -> Iterator[None]:
        builder = self._builder
        _check_bound(op, op.indices)
        size = ceildiv(maximum(op.indices[0], 1), ALIGNMENT) * ALIGNMENT
        memory = allocate(builder, self._indices.emit(size))
        self._bind([op.result], [memory])
        with builder.if_else(builder.icmp_unsigned("==", memory, POINTER(None))) as (
            missing,
            present,
        ):
            with missing:
                fail(builder, self._pool, self._failures, f"{describe(op)}: out of memory")
            with present:
                self._heap.append(memory)
                yield
                call_external(builder, "free", ir.VoidType(), [self._heap.pop()])
