"""Place each buffer in its SRAM. Two share a place only if a `vta.sync` lies between them."""

import itertools
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import IntAttr, ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import vta
from stepwell.passes.rewriting import rewrite
from stepwell.passes.vta.nests import refuse
from stepwell.support.memory import lowest_gap
from stepwell.targets.vta.config import Memory


def _streams(function: func.FuncOp) -> dict[Operation, int]:
    """For each op, how many of the function's outermost syncs come before it."""
    statements = list(function.body.block.ops)
    numbers = itertools.accumulate(isinstance(op, vta.SyncOp) for op in statements)
    return {
        op: n for statement, n in zip(statements, numbers, strict=True) for op in statement.walk()
    }


def _describe(buffer: vta.SramOp) -> str:
    return f"{buffer.label} ({f'{buffer.count} x ' * (buffer.count > 1)}{buffer.elements})"


def _is_alu_source(buffer: vta.SramOp) -> bool:
    users = (use.operation for use in buffer.result.uses)
    return any(isinstance(op, vta.AluOp) and op.source is buffer.result for op in users)


class PlaceBuffers(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: func.FuncOp, rewriter: PatternRewriter) -> None:
        if not (buffers := [inner for inner in op.walk() if isinstance(inner, vta.SramOp)]):
            return
        config = vta.config_of(op)
        if config.depth(Memory.ACC) > config.depth(Memory.INP):
            # The hardware's micro-ops then cannot name every accumulator as a source.
            buffers.sort(key=lambda b: (not _is_alu_source(b), _is_alu_source(b) * b.elements))
        streams, lives = _streams(op), dict[vta.SramOp, set[int]]()
        places: dict[vta.SramOp, range] = {}
        for buffer in buffers:
            users = [use.operation for use in buffer.result.uses]
            for user in users:
                if not isinstance(user, vta.InstructionOp):
                    refuse(user, buffer.result, f"{user.name} runs on the CPU, which has no SRAM")
            numbers = [streams[user] for user in users or [buffer]]
            lives[buffer] = set(range(min(numbers), max(numbers) + 1))
            rivals = [b for b in places if b.memory is buffer.memory and lives[b] & lives[buffer]]
            size, depth = buffer.elements * buffer.count, config.depth(buffer.memory)
            start = lowest_gap(map(places.__getitem__, rivals), size)
            if start + size > depth:
                refuse(
                    buffer,
                    buffer.result,
                    f"{buffer.memory.name} has {depth} elements, too few for "
                    f"{', '.join(map(_describe, [*rivals, buffer]))}; use smaller tiles",
                )
            places[buffer], buffer.at = range(start, start + size), IntAttr(start)
            rewriter.notify_op_modified(buffer)


@dataclass(frozen=True)
class AllocateSramPass(ModulePass):
    """Give each `vta.sram` its place."""

    name = "vta-allocate-sram"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, PlaceBuffers(), repeat=False)
