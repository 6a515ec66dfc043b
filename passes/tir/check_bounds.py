"""Test every load and store against its buffer's shape while the code runs.

An access that fails touches no memory, and fails the run with a message that names it.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import tir
from stepwell.dialects.locations import describe
from stepwell.dialects.tir.builder import ScalarBuilder
from stepwell.dialects.types import format_shape, lanes_of
from stepwell.passes.rewriting import rewrite
from stepwell.support.errors import IRError
from stepwell.support.index import format_index, substitute, within
from stepwell.support.index.expr import coefficient_of


class CheckAccess(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: tir.ReadingOp | tir.WritingOp, rewriter: PatternRewriter
    ) -> None:
        lanes = lanes_of(op.value_type)
        # A tensor intrinsic's vectors are plain runs of elements, which their two ends bound.
        gathers = any(lanes_of(value.type) for value in op.variables)
        if op.MASKED or gathers or None in (coefficient_of(i, tir.LANE) for i in op.indices):
            raise IRError(f"{describe(op)}: bounds must be checked before tir-vectorize")
        if not (buffer := tir.buffer_type(op.accessed)).rank:
            return
        indices = [
            format_index(i, lambda k: k if isinstance(k, str) else f"%{k.name_hint or '_'}")
            for i in op.indices
        ]
        message = (
            f"{describe(op)}: %{op.accessed.name_hint or 'buffer'}[{', '.join(indices)}] "
            f"is outside its shape {format_shape(buffer.shape)}"
        )
        ends = [[substitute(i, {tir.LANE: k}) for i in op.indices] for k in {0, (lanes or 1) - 1}]
        test = rewriter.insert(tir.TestOp([c for end in ends for c in within(end, buffer.shape)]))
        rewriter.insert(tir.CheckOp(test.result, message))
        inside, outside = Block([access := op.clone()]), Block()
        if op.results:
            inside.add_op(tir.YieldOp(*access.results))
            with (ops := ScalarBuilder(rewriter)).inside(outside):
                rewriter.insert(tir.YieldOp(ops.constant(0, buffer.dtype, lanes).value))
        rewriter.replace(op, tir.IfOp(test.result, inside, outside, op.result_types))


@dataclass(frozen=True)
class CheckBoundsPass(ModulePass):
    """Make an access outside its buffer fail the run, instead of touching memory."""

    name = "tir-check-bounds"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, CheckAccess(), repeat=False)
