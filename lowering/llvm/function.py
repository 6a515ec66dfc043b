"""Emitting the body of one function. Every decision was made by a pass; this only translates."""

from collections.abc import Mapping, Sequence
from typing import Any

from llvmlite import ir
from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue

from stepwell.dialects import tir
from stepwell.dialects.locations import describe
from stepwell.dialects.types import element_of, is_scalar_type, lanes_of, scalar_type
from stepwell.lowering.llvm.arithmetic import emit_arithmetic
from stepwell.lowering.llvm.memory import emit_access
from stepwell.lowering.llvm.values import (
    BYTE,
    INDEX,
    POINTER,
    IndexEmitter,
    call_external,
    constant,
    llvm_type,
    stored_type,
)
from stepwell.support.errors import IRError
from stepwell.support.index import Index, variables_of
from stepwell.support.memory import ALIGNMENT

LAUNCH = "stepwell_pool_launch"


def check_types(op: Operation, values: Sequence[SSAValue]) -> None:
    for value in values:
        if not isinstance(value.type, tir.BufferType) and not is_scalar_type(
            element_of(value.type)
        ):
            raise IRError(
                f"{describe(op)}: cannot emit a value of type {value.type}; run to-low-tir first"
            )


class FunctionEmitter:
    """Each function takes the thread pool after its own arguments."""

    def __init__(self, source: func.FuncOp, functions: Mapping[str, ir.Function]) -> None:
        self._source, self._functions = source, functions
        self._function = functions[source.sym_name.data]
        self._allocas = ir.IRBuilder(self._function.append_basic_block("entry"))
        self._builder = ir.IRBuilder(self._function.append_basic_block("body"))
        self._values: dict[SSAValue, ir.Value] = {}
        self._ages: dict[Any, int] = {}
        self._indices = IndexEmitter(self._builder, self._values.__getitem__, self._age)

    def emit(self) -> None:
        self._bind(self._source.args, self._function.args[:-1])
        self._block(self._source.body.block)
        self._allocas.branch(self._function.blocks[1])

    def _bind(self, sources: Sequence[SSAValue], values: Sequence[ir.Value]) -> None:
        for source, value in zip(sources, values, strict=True):
            self._values[source], self._ages[source] = value, len(self._ages)

    def _age(self, index: Index) -> int:
        return max(self._ages.get(key, len(self._ages)) for key in variables_of(index))

    def _block(self, block: Block) -> list[ir.Value]:
        """Returns what the block yields."""
        for op in block.ops:
            if isinstance(op, tir.YieldOp):
                return [self._values[operand] for operand in op.operands]
            check_types(op, op.results)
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
        if isinstance(op, tir.AllocOp) and op.scope is not None and not op.result.type.symbols:
            element = stored_type(scalar_type(op.result.type.dtype))
            return [self._alloca(ir.ArrayType(element, op.result.type.size))]
        if isinstance(op, func.CallOp) and op.callee.string_value() in self._functions:
            builder.call(
                self._functions[op.callee.string_value()], [*operands, self._function.args[-1]]
            )
        elif isinstance(op, tir.LaunchOp):
            self._launch(op, operands)
        elif isinstance(op, func.ReturnOp):
            builder.ret_void()
        else:
            hint = "; run to-low-tir first" if op.dialect_name() == "tir" else ""
            raise IRError(f"{describe(op)}: cannot be emitted as LLVM IR{hint}")
        return []

    def _indexed(self, op: tir.IndexedOp, operands: Sequence[ir.Value]) -> Sequence[ir.Value]:
        builder, indices = self._builder, op.indices
        if symbols := [k for k in variables_of(*indices) if isinstance(k, str) and k != tir.LANE]:
            raise IRError(
                f"{describe(op)}: depends on {symbols[0]}, and only fixed sizes can be compiled"
            )
        if isinstance(op, tir.ForOp) and op.kind is not tir.LoopKind.PARALLEL:
            self._loop(op, *map(self._indices.emit, indices))
            return []
        if isinstance(op, tir.AccessOp) and len(indices) == 1:
            loaded = emit_access(builder, self._indices, op, operands)
            return [] if loaded is None else [loaded]
        if isinstance(op, tir.ViewOp):
            return [
                builder.gep(operands[0], [self._indices.emit(indices[0])], True, source_etype=BYTE)
            ]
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
        builder.cbranch(builder.icmp_signed("<", begin, end), body, after)
        builder.position_at_end(body)
        counter = builder.phi(INDEX, name)
        counter.add_incoming(begin, before)
        self._bind([op.counter], [counter])
        self._block(op.body.block)
        following = builder.add(counter, INDEX(1), flags=["nsw"])
        counter.add_incoming(following, builder.block)
        latch = builder.cbranch(builder.icmp_signed("<", following, end), body, after)
        latch.set_metadata("llvm.loop", self._loop_id(op.kind is tir.LoopKind.UNROLL))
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

    def _launch(self, op: tir.LaunchOp, operands: Sequence[ir.Value]) -> None:
        builder, (begin, end, *captured) = self._builder, operands
        record = ir.Constant(ir.LiteralStructType([value.type for value in captured]), ir.Undefined)
        for position, value in enumerate(captured):
            record = builder.insert_value(record, value, position)
        builder.store(record, memory := self._alloca(record.type))
        trampoline = _trampoline(self._functions[op.callee.string_value()], record.type)
        call_external(
            builder,
            LAUNCH,
            ir.VoidType(),
            [self._function.args[-1], trampoline, memory, begin, end],
        )


def _trampoline(task: ir.Function, record_type: ir.LiteralStructType) -> ir.Value:
    """The task under the one signature that the pool calls: `(begin, end, scratch, record)`."""
    name = f"{task.name}.unpack"
    if name not in task.module.globals:
        function = ir.Function(
            task.module, ir.FunctionType(ir.VoidType(), [INDEX, INDEX, POINTER, POINTER]), name
        )
        function.linkage = "internal"
        builder = ir.IRBuilder(function.append_basic_block())
        record = builder.load(function.args[3], typ=record_type)
        captured = [builder.extract_value(record, k) for k in range(len(record_type.elements))]
        builder.call(task, [*function.args[:3], *captured, ir.Constant(POINTER, None)])
        builder.ret_void()
    return ir.FormattedConstant(POINTER, task.module.globals[name].get_reference())
