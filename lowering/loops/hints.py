"""Prefetching, padding and automatic unrolling, which change no result."""

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import IndexType, StringAttr
from xdsl.ir import Block, Operation, SSAValue

from stepwell.dialects import te, tir
from stepwell.dialects.locations import describe
from stepwell.dialects.te.schedule import MOST_UNROLLED_COPIES
from stepwell.lowering.loops.bounds import needed
from stepwell.lowering.loops.replay import Loop
from stepwell.support.errors import ScheduleError
from stepwell.support.index import (
    Index,
    Span,
    ceildiv,
    product,
    ravel,
    substitute,
    variable,
    variables_of,
)
from stepwell.support.memory import ALIGNMENT

_MOST_UNROLLED_LINES = 8


def _repeats(
    loop: Loop, spans: Sequence[Span], counters: Mapping[Loop, Index]
) -> tuple[Index, int]:
    """Which run of the stage this is, among those in a row that read the same, and their count."""
    used, run, count = variables_of(*(span.start for span in spans)), list[Loop](), 1
    for outer in reversed(loop.stage.enclosing_loops()):
        if outer in used or not isinstance(outer.extent, int):
            break
        run, count = [outer, *run], count * outer.extent
    return ravel([counters[outer] for outer in run], [outer.extent for outer in run]), count


def emit_prefetch(
    op: te.PrefetchOp, loop: Loop, buffer: SSAValue, counters: Mapping[Loop, Index], block: Block
) -> None:
    """Touch each cache line that the stage will read `offset` iterations from now.

    Runs of the stage that read the same lines share them out, so that memory is never idle.
    """
    type_, later = tir.buffer_type(buffer), {**counters, loop: counters[loop] + op.offset.data}
    reads = [read for read in loop.stage.op.reads if read.tensor is op.tensor]
    step = ALIGNMENT // type_.dtype.itemsize
    for found in dict.fromkeys(tuple(needed(loop, loop.stage, read)) for read in reads):
        spans = [span or Span(0, size) for span, size in zip(found, type_.shape, strict=True)]
        if not spans:
            continue
        # The last axes that are read whole, and the one before them, are one stretch of memory.
        whole = len(spans) - 1
        while whole and spans[whole] == Span(0, type_.shape[whole]):
            whole -= 1
        lines = ceildiv(product(span.extent for span in spans[whole:]), step)
        first: Index = 0
        turn, turns = _repeats(loop, spans, counters)
        if isinstance(lines, int) and lines > 1 and turns > 1:
            share = -(-lines // turns)
            first, lines = turn % -(-lines // share) * share, share
        inner, moves = block, list[Index]()
        for extent in [*(span.extent for span in spans[:whole]), lines]:
            body = Block(arg_types=[IndexType()])
            body.args[0].name_hint = "line"
            short = isinstance(extent, int) and extent <= _MOST_UNROLLED_LINES
            kind = tir.LoopKind.UNROLL if short else tir.LoopKind.SERIAL
            inner.add_op(tir.ForOp(0, substitute(extent, later), kind, body))
            inner, moves = body, [*moves, variable(body.args[0])]
        moves[whole:] = [*[0] * (len(spans) - whole - 1), (first + moves[whole]) * step]
        point = [substitute(span.start, later) + m for span, m in zip(spans, moves, strict=True)]
        inner.add_op(tir.PrefetchOp(buffer, point))


def padded_shape(
    shape: Sequence[Index], alignments: Mapping[int, te.StorageAlignOp]
) -> list[Index]:
    """The stride of an axis grows with the length of the next."""
    padded = list(shape)
    for axis, op in sorted(alignments.items(), reverse=True):
        length, rest = padded[axis + 1], product(padded[axis + 2 :])
        if not isinstance(length, int) or not isinstance(rest, int):
            raise ScheduleError(f"{describe(op)}: the stride of axis {axis} is not a constant")
        lengths = range(length, length + op.factor.data)
        fitting = [n for n in lengths if n * rest % op.factor.data == op.offset.data]
        if not fitting:
            raise ScheduleError(
                f"{describe(op)}: the stride of axis {axis} is a multiple of {rest}, so it cannot "
                "have that offset; align the last axis but one"
            )
        padded[axis + 1] = fitting[0]
    return padded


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
        if steps * _copies_of(op) <= MOST_UNROLLED_COPIES:
            op.loop_kind = StringAttr(tir.LoopKind.UNROLL.value)
    return steps


def _copies_of(op: Operation) -> int:
    """How many the unrolled loops around it make."""
    copies, outer = 1, op.parent_op()
    while outer is not None:
        if isinstance(outer, tir.ForOp) and outer.kind is tir.LoopKind.UNROLL:
            count = outer.indices[1] - outer.indices[0]
            copies *= count if isinstance(count, int) else 1
        outer = outer.parent_op()
    return copies
