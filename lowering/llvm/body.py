"""What the code of any function has: loops, branches, arithmetic and accesses.

Every decision was made by a pass; this only translates.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from llvmlite import ir
from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Operation, SSAValue

from stepwell.dialects import tir
from stepwell.dialects.locations import describe
from stepwell.dialects.types import element_of, is_scalar_type, lanes_of, scalar_type
from stepwell.lowering.llvm.arithmetic import call_c, emit_arithmetic
from stepwell.lowering.llvm.indices import IndexEmitter
from stepwell.lowering.llvm.memory import emit_access
from stepwell.lowering.llvm.ranges import IndexRanges
from stepwell.lowering.llvm.values import (
    BIT,
    BYTE,
    INDEX,
    POINTER,
    call_intrinsic,
    constant,
    llvm_type,
    resized,
    stored_type,
)
from stepwell.support.errors import IRError
from stepwell.support.index import Index, variables_of
from stepwell.support.memory import ALIGNMENT


def check_types(op: Operation, values: Sequence[SSAValue]) -> None:
    for value in values:
        if not isinstance(value.type, tir.BufferType) and not is_scalar_type(
            element_of(value.type)
        ):
            raise IRError(
                f"{describe(op)}: cannot emit a value of type {value.type}; run to-low-tir first"
            )


def check_bound(op: Operation, indices: Sequence[Index]) -> None:
    if symbols := [k for k in variables_of(*indices) if isinstance(k, str) and k != tir.LANE]:
        raise IRError(
            f"{describe(op)}: depends on {symbols[0]}, which nothing binds; run to-low-tir first"
        )


class BodyEmitter(ABC):
    """A CPU's functions and a GPU's kernels each add the ops that only they have."""

    def __init__(
        self,
        function: ir.Function,
        ranges: IndexRanges | None,
        indices: type[IndexEmitter] = IndexEmitter,
    ) -> None:
        self._function = function
        self._allocas = ir.IRBuilder(function.append_basic_block("entry"))
        self._builder = ir.IRBuilder(function.append_basic_block("body"))
        self._values: dict[SSAValue, ir.Value] = {}
        self._ages: dict[Any, int] = {}
        self._indices = indices(self._builder, self._values.__getitem__, self._age, ranges)

    @abstractmethod
    def _check(self, op: tir.CheckOp, holds: ir.Value) -> None:
        """`holds` is one bit, for all the lanes."""

    def _finish(self) -> None:
        self._builder.ret_void()
        self._allocas.branch(self._function.blocks[1])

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
                if not isinstance(op, func.ReturnOp):
                    self._statement(op, scopes)
        return []

    def _statement(self, op: Operation, scopes: ExitStack) -> None:
        """`scopes` closes at the end of the op's block."""
        self._bind(op.results, self._op(op))

    def _op(self, op: Operation) -> Sequence[ir.Value]:
        operands = [self._values[operand] for operand in op.operands]
        if not isinstance(op, tir.IndexedOp):
            return self._plain(op, operands)
        check_bound(op, op.indices)
        return self._indexed(op, operands[: len(op.plain_operands)])

    def _plain(self, op: Operation, operands: Sequence[ir.Value]) -> Sequence[ir.Value]:
        builder = self._builder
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
        if isinstance(op, tir.WhileOp):
            self._while(op, operands[0])
        elif isinstance(op, tir.CheckOp):
            holds = operands[0]
            if isinstance(holds.type, ir.VectorType):
                holds = call_intrinsic(builder, "vector.reduce.and", [holds], BIT)
            self._check(op, holds)
        elif isinstance(op, tir.CallExternOp):
            result = llvm_type(op.result_types[0]) if op.results else ir.VoidType()
            return [call_c(builder, op, op.symbol.data, result, operands)][: len(op.results)]
        else:
            raise self._refusal(op)
        return []

    def _indexed(self, op: tir.IndexedOp, operands: Sequence[ir.Value]) -> Sequence[ir.Value]:
        builder, indices = self._builder, op.indices
        if isinstance(op, tir.ForOp) and op.thread is None and op.kind is not tir.LoopKind.PARALLEL:
            self._loop(op, *map(self._indices.emit, indices))
            return []
        if isinstance(op, tir.AccessOp) and len(indices) == 1:
            loaded = self._access(op, operands)
            return [] if loaded is None else [loaded]
        if isinstance(op, tir.ViewOp):
            offset = self._indices.offset(indices[0])
            return [builder.gep(operands[0], [offset], True, source_etype=BYTE)]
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
        raise self._refusal(op)

    def _refusal(self, op: Operation) -> IRError:
        hint = "; run to-low-tir first" if op.dialect_name() in ("tir", "vta") else ""
        return IRError(f"{describe(op)}: cannot be emitted as LLVM IR{hint}")

    def _access(self, op: tir.AccessOp, operands: Sequence[ir.Value]) -> ir.Value | None:
        return emit_access(self._builder, self._indices, op, operands)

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
        self._iteration(op)
        following = builder.add(counter, type_(1), flags=["nsw"])
        counter.add_incoming(following, builder.block)
        latch = builder.cbranch(builder.icmp_signed("<", following, limit), body, after)
        if unrolling := self._unrolling(op):
            latch.set_metadata("llvm.loop", self._loop_id(unrolling))
        self._function.blocks.append(after)
        builder.position_at_end(after)

    def _iteration(self, op: tir.ForOp) -> None:
        self._block(op.body.block)

    def _unrolling(self, op: tir.ForOp) -> str | None:
        """None leaves it to LLVM."""
        return "full" if op.kind is tir.LoopKind.UNROLL else "disable"

    def _while(self, op: tir.WhileOp, flag: ir.Value) -> None:
        builder = self._builder
        test, body = builder.append_basic_block("while"), builder.append_basic_block("do")
        after = ir.Block(self._function, "done")
        builder.branch(test)
        builder.position_at_end(test)
        builder.cbranch(builder.trunc(builder.load(flag, typ=BYTE), BIT), body, after)
        builder.position_at_end(body)
        self._block(op.body.block)
        builder.branch(test).set_metadata("llvm.loop", self._loop_id("disable"))
        self._function.blocks.append(after)
        builder.position_at_end(after)

    def _loop_id(self, unrolling: str) -> ir.MDValue:
        module = self._function.module
        option = module.add_metadata([f"llvm.loop.unroll.{unrolling}"])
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
