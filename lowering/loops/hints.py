"""Prefetching and automatic unrolling, which change no result."""

from collections.abc import Mapping

from xdsl.dialects.builtin import IndexType, StringAttr
from xdsl.ir import Block, SSAValue

from stepwell.dialects import te, tir
from stepwell.lowering.loops.bounds import needed
from stepwell.lowering.loops.replay import Loop
from stepwell.support.index import Index, Span, ceildiv, substitute, variable
from stepwell.support.memory import ALIGNMENT


def emit_prefetch(
    op: te.PrefetchOp, loop: Loop, buffer: SSAValue, counters: Mapping[Loop, Index], block: Block
) -> None:
    """Touch each cache line that the stage will read `offset` iterations from now."""
    type_, later = tir.buffer_type(buffer), {**counters, loop: counters[loop] + op.offset.data}
    reads = [read for read in loop.stage.op.reads if read.tensor is op.tensor]
    for spans in dict.fromkeys(tuple(needed(loop, loop.stage, read)) for read in reads):
        inner, point = block, []
        for axis, (span, size) in enumerate(zip(spans, type_.shape, strict=True)):
            start, extent = span or Span(0, size)
            step = ALIGNMENT // type_.dtype.itemsize if axis == type_.rank - 1 else 1
            body = Block(arg_types=[IndexType()])
            body.args[0].name_hint = "line"
            inner.add_op(
                tir.ForOp(0, substitute(ceildiv(extent, step), later), tir.LoopKind.SERIAL, body)
            )
            point.append(substitute(start, later) + variable(body.args[0]) * step)
            inner = body
        inner.add_op(tir.PrefetchOp(buffer, point))


def unroll_short_nests(body: Block, most_steps: int, *, with_own_loop: bool) -> None:
    own = body.parent_op()
    for op in [own] if with_own_loop and own is not None else body.ops:
        _unroll(op, most_steps)


def _unroll(op: object, most_steps: int) -> float:
    """Returns how many stores the op makes."""
    if not isinstance(op, tir.ForOp | tir.IfOp):
        return isinstance(op, tir.WritingOp)
    steps = sum(_unroll(inner, most_steps) for region in op.regions for inner in region.block.ops)
    if isinstance(op, tir.IfOp) or op.kind is tir.LoopKind.VECTORIZE:
        return steps
    count = op.indices[1] - op.indices[0]
    steps = max(steps, 1) * count if isinstance(count, int) else float("inf")
    if steps <= most_steps and op.kind is tir.LoopKind.SERIAL and op.thread is None:
        op.loop_kind = StringAttr(tir.LoopKind.UNROLL.value)
    return steps
