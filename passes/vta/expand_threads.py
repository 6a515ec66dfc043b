"""Give each virtual thread its own copy of the buffers that two modules share.

A thread's statements need no interleaving. They stay in program order, and successive tiles take
the copies in turn, so `vta-insert-tokens` can let each module run ahead of the next.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntAttr, ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import tir, vta
from stepwell.dialects.module import ancestors
from stepwell.dialects.tir.ranges import extremes
from stepwell.passes.rewriting import rewrite
from stepwell.passes.vta.nests import refuse


def _is_virtual(op: Operation) -> bool:
    return isinstance(op, tir.ForOp) and op.thread is not None and op.thread.data == "cthread"


@dataclass
class CopyBuffer(RewritePattern):
    most_copies: int

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: vta.SramOp, rewriter: PatternRewriter) -> None:
        loops = [outer for outer in ancestors(op) if isinstance(outer, tir.ForOp)]
        threads: float = 1
        for loop in filter(_is_virtual, loops):
            assert loop.parent is not None
            threads *= extremes(loop.indices[1] - loop.indices[0], loop.parent)[1]
        if op.attributes.pop(tir.DOUBLE_BUFFER, None) and loops:
            threads = max(threads, 2)
        users = (use.operation for use in op.result.uses)
        shared = len({user.queue for user in users if isinstance(user, vta.InstructionOp)}) > 1
        if shared and (copies := int(min(threads, self.most_copies))) > 1:
            if copies * op.elements > (depth := vta.config_of(op).depth(op.memory)):
                refuse(
                    op,
                    op.result,
                    f"its {copies} copies need {copies * op.elements} elements of "
                    f"{op.memory.name}, which has {depth}; use smaller tiles or fewer threads",
                )
            op.copies = IntAttr(copies)
            rewriter.notify_op_modified(op)


class SerializeThreads(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tir.ForOp, rewriter: PatternRewriter) -> None:
        if _is_virtual(op):
            op.thread = None
            rewriter.notify_op_modified(op)


@dataclass(frozen=True)
class ExpandThreadsPass(ModulePass):
    """Hide latency: copy the buffers of virtual threads, and those marked `double_buffer`."""

    name = "vta-expand-threads"
    most_copies: int = 4
    """Of any one buffer; 1 hides nothing."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, CopyBuffer(self.most_copies), repeat=False)
        rewrite(op, SerializeThreads(), repeat=False)
