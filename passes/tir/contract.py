"""Let a multiplication and the addition of its result share one instruction."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import tir
from stepwell.passes.rewriting import rewrite


class ContractMulAdd(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.AddfOp, rewriter: PatternRewriter) -> None:
        for term, addend in ((op.rhs, op.lhs), (op.lhs, op.rhs)):
            if isinstance(product := term.owner, arith.MulfOp) and term.has_one_use():
                rewriter.replace(op, tir.MulAddOp(product.lhs, product.rhs, addend))
                rewriter.erase(product)
                return


@dataclass(frozen=True)
class ContractPass(ModulePass):
    """Form `tir.muladd` from `a * b + c`."""

    name = "tir-contract"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, ContractMulAdd(), repeat=False)
