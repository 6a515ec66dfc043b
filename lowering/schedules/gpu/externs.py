"""Binding the loops of a `te.extern` that was written for a CPU, as sorts and scatters are."""

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from stepwell.dialects import te, tir
from stepwell.dialects.locations import stamp
from stepwell.dialects.tir.copying import replace_variable
from stepwell.dialects.tir.gpu import gpu_loops_in
from stepwell.passes.gpu.statements import detached, guarded, new_loop, statements_of
from stepwell.support.index import Index, ceildiv, variable
from stepwell.support.memory import align

_THREADS = 64
_MOST_PRIVATE_BYTES = 256


def _move_large_buffers_out(work: Operation, task: Index, tasks: Index) -> None:
    """Each task gets its part of one buffer in the workspace."""
    for alloc in [op for op in work.walk() if isinstance(op, tir.AllocOp)]:
        if (size := align(alloc.result.type.static_bytes)) > _MOST_PRIVATE_BYTES:
            whole = tir.AllocOp(tir.BufferType([size * tasks], "uint8"))
            whole.result.name_hint, whole.location = alloc.result.name_hint, alloc.location
            Rewriter.insert_op(whole, InsertPoint.before(work))
            Rewriter.replace_op(alloc, tir.ViewOp(whole.result, task * size, alloc.result.type))


def _bind_tasks(loop: tir.ForOp) -> None:
    (begin, end), name = loop.indices, loop.counter.name_hint or "task"
    blocks = new_loop(f"{name}.o", ceildiv(end - begin, _THREADS), axis="blockIdx.x")
    blocks.body.block.add_op(threads := new_loop(f"{name}.i", _THREADS, axis="threadIdx.x"))
    task = variable(blocks.counter) * _THREADS + variable(threads.counter)
    replace_variable(loop.counter, begin + task)
    threads.body.block.add_ops(guarded([end - begin - 1 - task], detached(list(loop.body.ops))))
    stamp(blocks, loop.location)
    Rewriter.replace_op(loop, blocks)
    _move_large_buffers_out(blocks, task, end - begin)


def bind_extern(extern: te.ExternOp) -> None:
    """A parallel loop's iterations become threads. Any other statement is one thread's."""
    if gpu_loops_in(extern):
        return
    for statement in statements_of(extern.body.block):
        first = statement[0]
        if len(statement) == 1 and isinstance(first, tir.AllocOp | tir.ViewOp):
            continue
        if (
            len(statement) == 1
            and isinstance(first, tir.ForOp)
            and first.kind is tir.LoopKind.PARALLEL
        ):
            _bind_tasks(first)
        else:
            Rewriter.insert_op(
                alone := new_loop("alone", 1, axis="blockIdx.x"), InsertPoint.before(first)
            )
            alone.body.block.add_ops(detached(statement))
            stamp(alone, extern.location)
            _move_large_buffers_out(alone, 0, 1)
    for op in extern.walk():
        if isinstance(op, tir.ForOp) and op.kind is not tir.LoopKind.UNROLL:
            op.loop_kind = StringAttr(tir.LoopKind.SERIAL.value)
