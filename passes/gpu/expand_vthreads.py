"""Have each real thread do the work of its virtual ones, interleaved.

The loop sinks to the statements that depend on it, and each buffer that does gets a copy for each
iteration. What does not, such as filling a shared tile, is then done once.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from stepwell.dialects import tir
from stepwell.dialects.locations import describe, stamp
from stepwell.dialects.tir.gpu import is_gpu_loop
from stepwell.passes.gpu.statements import (
    controls_of,
    detached,
    may_depend,
    new_loop,
    statements_of,
    walk,
)
from stepwell.support.errors import ScheduleError
from stepwell.support.index import variable

_MOST_VIRTUAL_THREADS = 64


def _copy_buffers(loop: tir.ForOp, count: int) -> None:
    plain = [op for op in loop.body.walk() if isinstance(op, tir.AllocOp)]
    while varying := [op for op in plain if _varies(op.result, loop.counter)]:
        for alloc in varying:
            plain.remove(alloc)
            for user in {use.operation for use in alloc.result.uses}:
                if not isinstance(user, tir.AccessOp):
                    raise ScheduleError(
                        f"{describe(user)}: cannot take a buffer that differs by virtual thread"
                    )
                user.set_indices([variable(loop.counter), *user.indices])
            type_ = alloc.result.type
            Rewriter.replace_value_with_new_type(
                alloc.result, type_.with_shape([count, *type_.shape])
            )


def _varies(buffer: SSAValue, counter: SSAValue) -> bool:
    writers = [use.operation for use in buffer.uses if not isinstance(use.operation, tir.ReadingOp)]
    return may_depend([v for op in writers for v in (*op.operands, *controls_of(op))], [counter])


def _is_worth_entering(op: Operation) -> bool:
    """Unless it holds something to share, a tile of straight-line code stays whole."""
    plain_loop = isinstance(op, tir.ForOp) and op.kind is tir.LoopKind.SERIAL
    shares = (isinstance(x, tir.AllocOp | tir.BarrierOp) or is_gpu_loop(x) for x in op.walk())
    return isinstance(op, tir.ForOp | tir.IfOp) and not op.results and (plain_loop or any(shares))


def _sink(block: Block, counter: SSAValue, count: int) -> None:
    for statement in statements_of(block):
        *header, last = statement
        if not any(counter in op.operands for op in walk(statement)):
            continue
        steered = counter in last.operands or any(counter in op.operands for op in walk(header))
        if _is_worth_entering(last) and not steered and all(op.results for op in header):
            for region in last.regions:
                _sink(region.block, counter, count)
            continue
        if isinstance(last, tir.ViewOp):
            raise ScheduleError(f"{describe(last)}: a view cannot depend on a virtual thread")
        _repeat(statement, counter, count)


def _repeat(statement: list[Operation], counter: SSAValue, count: int) -> None:
    loop = new_loop(counter.name_hint, count, tir.LoopKind.UNROLL)
    Rewriter.insert_op(loop, InsertPoint.before(statement[0]))
    loop.body.block.add_ops(detached(statement))
    stamp(loop, statement[-1].location)
    counter.replace_uses_with_if(loop.counter, lambda use: loop.is_ancestor(use.operation))


@dataclass(frozen=True)
class ExpandVthreadsPass(ModulePass):
    """Turn each loop bound to "vthread" into unrolled loops around the statements that need it."""

    name = "gpu-expand-vthreads"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for loop in reversed([inner for inner in op.walk() if isinstance(inner, tir.ForOp)]):
            if loop.axis not in tir.VIRTUAL_AXES:
                continue
            begin, count = loop.indices
            if begin != 0 or not isinstance(count, int) or not 0 < count <= _MOST_VIRTUAL_THREADS:
                raise ScheduleError(
                    f"{describe(loop)}: virtual threads must run from 0 to a constant of at most "
                    f"{_MOST_VIRTUAL_THREADS}, not from {begin} to {count}"
                )
            _copy_buffers(loop, count)
            _sink(loop.body.block, loop.counter, count)
            Rewriter.insert_op(detached(list(loop.body.block.ops)), InsertPoint.before(loop))
            Rewriter.erase_op(loop)
