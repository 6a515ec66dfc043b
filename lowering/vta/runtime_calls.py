"""Replace VTA's ops with calls of its C runtime API.

The runtime records a kernel's micro-ops by calling back into the module, once for each value of a
small signature. Ours numbers the combinations of what the micro-ops depend on: which copy of each
buffer is in use, and the counters of any loops that move through one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import IndexType, ModuleOp, i32
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from stepwell.dialects import tir, vta
from stepwell.dialects.locations import describe, hint_name
from stepwell.dialects.module import HANDLES, ancestors, fresh_name, functions
from stepwell.dialects.tir.builder import Scalar, ScalarBuilder
from stepwell.dialects.vta.kernels import AluKernelOp
from stepwell.passes.rewriting import rewrite
from stepwell.support.errors import IRError
from stepwell.support.index import Index, ravel, substitute, unravel, variable
from stepwell.targets.vta.config import Memory
from stepwell.targets.vta.tiling import SIGNATURES

_INT32 = np.dtype("int32")
_POINTER = tir.byte_buffer(0)
_WAIT_CYCLES = 1 << 31


def _call(
    builder: Builder, name: str, *arguments: SSAValue | Index, result: Sequence[Attribute] = ()
) -> Operation:
    """Indices are passed as 32-bit integers."""
    ops = ScalarBuilder(builder)
    values = [a if isinstance(a, SSAValue) else ops.index_value(a, _INT32).value for a in arguments]
    return builder.insert(tir.CallExternOp(name, values, result))


def _function_of(op: Operation) -> func.FuncOp:
    return next(outer for outer in ancestors(op) if isinstance(outer, func.FuncOp))


@dataclass
class _State:
    """What the patterns share."""

    names: set[str]
    commands: dict[func.FuncOp, SSAValue] = field(default_factory=dict)
    turns: dict[vta.SramOp, SSAValue] = field(default_factory=dict)
    """For each buffer with copies, which of them is in use."""

    def command(self, op: Operation) -> SSAValue:
        if (function := _function_of(op)) not in self.commands:
            start = Builder(InsertPoint.at_start(function.body.block))
            (handle,) = _call(start, "VTATLSCommandHandle", result=[_POINTER]).results
            self.commands[function], handle.name_hint = handle, "command"
        return self.commands[function]

    def address(self, buffer: SSAValue, index: Index) -> Index:
        sram = vta.sram_of(buffer)
        if sram.at is None:
            raise IRError(f"{describe(sram)}: has no place yet; run vta-allocate-sram first")
        turn = variable(self.turns[sram]) if sram in self.turns else 0
        start: int = sram.at.data
        return start + turn * sram.elements + index


@dataclass
class TakeTurns(RewritePattern):
    state: _State

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: vta.SramOp, rewriter: PatternRewriter) -> None:
        if op.count == 1:
            return
        start = ScalarBuilder(Builder(InsertPoint.at_start(_function_of(op).body.block)))
        counter = start.builder.insert(tir.AllocOp(tir.BufferType([1], _INT32), "stack")).result
        start.builder.insert(tir.StoreOp(start.constant(0, _INT32).value, counter, [0]))
        ops = ScalarBuilder(rewriter)
        current = ops.emit(tir.LoadOp(counter, [0]), _INT32).value
        turn = self.state.turns[op] = rewriter.insert(tir.CastOp(current, IndexType())).result
        following = ops.index_value((variable(turn) + 1) % op.count, _INT32)
        rewriter.insert(tir.StoreOp(following.value, counter, [0]))
        hint_name(counter, f"{op.label}.next")
        hint_name(turn, f"{op.label}.copy")


@dataclass
class LowerSimpleOp(RewritePattern):
    state: _State

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self,
        op: vta.TransferOp | vta.TokenOp | vta.SyncOp | vta.CpuPointerOp,
        rewriter: PatternRewriter,
    ) -> None:
        if HANDLES not in _function_of(op).attributes:
            raise IRError(f"{describe(op)}: must go through vta-bind-handles first")
        command = self.state.command(op)
        if isinstance(op, vta.CpuPointerOp):
            call = _call(rewriter, "VTABufferCPUPtr", command, op.handle, result=op.result_types)
        elif isinstance(op, vta.SyncOp):
            call = _call(rewriter, "VTASynchronize", command, _WAIT_CYCLES)
        elif isinstance(op, vta.TokenOp):
            name = "VTADepPush" if isinstance(op, vta.PushOp) else "VTADepPop"
            call = _call(rewriter, name, command, *map(int, op.ends), result=[i32])
        else:
            b = op.block
            dram = op.dram, b.dram_index, b.columns, b.rows, b.stride
            sram = self.state.address(op.sram, b.sram_index), int(op.memory)
            if op.memory is Memory.OUT:
                call = _call(rewriter, "VTAStoreBuffer2D", command, *sram, *dram)
            else:
                pads = b.left, b.top, b.right, b.bottom
                call = _call(rewriter, "VTALoadBuffer2D", command, *dram, *pads, *sram)
        rewriter.replace(op, [], call.results[: len(op.results)])


def _record(op: vta.KernelOp, bases: list[Index], builder: Builder) -> None:
    """The calls that tell the runtime a kernel's loops and micro-ops."""
    levels, unused = op.levels, [0] * (3 - len(bases))
    for loop in levels[: op.loop_count]:
        _call(builder, "VTAUopLoopBegin", loop.extent, *loop.strides, *unused)
    inner = builder
    for level in levels[op.loop_count :]:
        body = Block(arg_types=[IndexType()])
        inner.insert(tir.ForOp(0, level.extent, tir.LoopKind.SERIAL, body))
        inner, step = Builder(InsertPoint.at_end(body)), variable(body.args[0])
        bases = [base + step * stride for base, stride in zip(bases, level.strides, strict=True)]
    mode, opcode = (1, int(op.opcode)) if isinstance(op, AluKernelOp) else (0, 0)
    immediate = (1, op.immediate.data) if isinstance(op, vta.AluImmediateOp) else (0, 0)
    reset = int(isinstance(op, vta.ResetOp))
    _call(inner, "VTAUopPush", mode, reset, *bases, *unused, opcode, *immediate)
    for _ in range(op.loop_count):
        _call(builder, "VTAUopLoopEnd")


@dataclass
class LowerKernel(RewritePattern):
    state: _State

    def _ranges(self, op: vta.KernelOp) -> dict[Any, range]:
        """The values of each variable that the micro-ops depend on."""
        turns, buffers = self.state.turns, map(vta.sram_of, op.plain_operands)
        ranges = op.counter_ranges() | {turns[b]: range(b.count) for b in buffers if b in turns}
        if math.prod(map(len, ranges.values())) > SIGNATURES:
            raise IRError(
                f"{describe(op)}: works on more than the {SIGNATURES} places in SRAM that the "
                "runtime can record; run vta-specialize-kernels first"
            )
        return ranges

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: vta.KernelOp, rewriter: PatternRewriter) -> None:
        if not op.is_folded:
            raise IRError(f"{describe(op)}: must go through vta-fold-loops first")
        bases = list(map(self.state.address, op.plain_operands, op.bases))
        ranges, type_ = self._ranges(op), tir.BufferType([1], _INT32)
        sizes = list(map(len, ranges.values()))

        body = Block(arg_types=[type_])
        body.args[0].name_hint, inside = (
            "signature",
            ScalarBuilder(Builder(InsertPoint.at_end(body))),
        )
        if ranges:
            digits = unravel(inside.emit(tir.LoadOp(body.args[0], [0]), _INT32).as_index(), sizes)
            values = {key: d + r.start for (key, r), d in zip(ranges.items(), digits, strict=True)}
            bases = [substitute(base, values) for base in bases]
        _record(op, bases, inside.builder)
        body.add_op(func.ReturnOp())
        parent = _function_of(op)
        name = fresh_name(f"{parent.sym_name.data}.{op.name.partition('.')[2]}", self.state.names)
        recorder = func.FuncOp(name, ([type_], []), Region(body), "private")
        rewriter.insert(recorder, InsertPoint.before(parent))

        signature = rewriter.insert(tir.AllocOp(type_, "stack")).result
        code = ravel([variable(key) - r.start for key, r in ranges.items()], sizes)
        number: Scalar = ScalarBuilder(rewriter).index_value(code, _INT32)
        rewriter.insert(tir.StoreOp(number.value, signature, [0]))
        slot = rewriter.insert(tir.StaticOp(tir.BufferType([1], "int64"))).result
        callback = rewriter.insert(tir.CallbackOp(name)).result
        push = "VTAPushALUOp" if isinstance(op, AluKernelOp) else "VTAPushGEMMOp"
        _call(
            rewriter, push, slot, callback, signature, _INT32.itemsize * bool(ranges), result=[i32]
        )
        rewriter.erase(op)


class EraseBuffer(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: vta.SramOp, rewriter: PatternRewriter) -> None:
        rewriter.erase(op)


@dataclass(frozen=True)
class RuntimeCallsPass(ModulePass):
    """Lower VTA's ops to calls of its C runtime API, with a function that records each kernel."""

    name = "vta-to-runtime-calls"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        state = _State({function.sym_name.data for function in functions(op)})
        rewrite(op, TakeTurns(state), LowerSimpleOp(state), LowerKernel(state), repeat=False)
        rewrite(op, EraseBuffer(), repeat=False)
