"""Make every buffer one-dimensional. An entry keeps its signature, and views its arguments flat."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from stepwell.dialects import tir
from stepwell.dialects.module import is_private
from stepwell.passes.rewriting import rewrite
from stepwell.support.index import ravel


def _flat_type(value: SSAValue) -> tir.BufferType | None:
    """The flat type of a buffer that is not flat yet."""
    if isinstance(value.type, tir.BufferType) and value.type.rank != 1:
        return value.type.with_shape([value.type.size])
    return None


class FlattenAccess(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tir.AccessOp, rewriter: PatternRewriter) -> None:
        if _flat_type(op.accessed):
            op.set_indices([ravel(op.indices, tir.buffer_type(op.accessed).shape)])
            rewriter.notify_op_modified(op)


class FlattenBuffer(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: tir.AllocOp | tir.ViewOp | tir.ParamOp | tir.ReserveOp, rewriter: PatternRewriter
    ) -> None:
        if flat := _flat_type(op.result):
            rewriter.replace_value_with_new_type(op.result, flat)


class FlattenArguments(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: func.FuncOp, rewriter: PatternRewriter) -> None:
        for argument in () if op.is_declaration else op.args:
            if not (flat := _flat_type(argument)):
                continue
            if is_private(op):
                op.replace_argument_type(argument, flat, rewriter)
            else:
                view = tir.ViewOp(argument, 0, flat)
                rewriter.replace_all_uses_with(argument, view.result)
                view.operands[0] = argument
                rewriter.insert(view, InsertPoint.at_start(op.body.block))


class ComposeViews(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tir.ViewOp, rewriter: PatternRewriter) -> None:
        if isinstance(inner := op.source.owner, tir.ViewOp):
            offset = inner.indices[0] + op.indices[0]
            rewriter.replace(op, tir.ViewOp(inner.source, offset, op.result.type))


@dataclass(frozen=True)
class FlattenPass(ModulePass):
    """Turn multi-dimensional indices into row-major offsets."""

    name = "tir-flatten"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, FlattenAccess(), repeat=False)  # first, while the types still give the strides
        rewrite(op, FlattenBuffer(), FlattenArguments(), repeat=False)
        rewrite(op, ComposeViews(), repeat=False)
