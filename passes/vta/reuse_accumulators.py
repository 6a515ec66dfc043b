"""Let an element-wise stage overwrite its operand, since the ALU works in place."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import tir, vta
from stepwell.dialects.tir.memory import users_of
from stepwell.passes.rewriting import rewrite
from stepwell.passes.vta.nests import Nest, loads_behind, remember_stage
from stepwell.passes.vta.recognize_alu import running_operands
from stepwell.targets.vta.config import Memory


def _is_accumulator(value: SSAValue) -> bool:
    return isinstance(value.owner, vta.SramOp) and value.owner.memory is Memory.ACC


def _can_overwrite(store: tir.StoreOp, load: tir.LoadOp) -> bool:
    """Whether this is the last use of the operand, and the first of the result."""
    old, new, nest = load.accessed, store.accessed, Nest(store)
    if not _is_accumulator(old) or old is new or old.type != new.type:
        return False
    home = vta.sram_of(new).parent
    if home is None or vta.sram_of(old).parent is not home or load.indices != store.indices:
        return False
    if sum(other.accessed is old for other in loads_behind(store.value)) > 1:
        return False
    # Only branches may stand between, since a loop could come round to read the operand again.
    statement = nest.top
    while statement.parent is not home and isinstance(outer := statement.parent_op(), tir.IfOp):
        statement = outer
    if statement.parent is not home or any(0 in axis.strides for axis in nest.affine([store]).axes):
        return False

    def position(op: Operation) -> int:
        outermost = home.find_ancestor_op_in_block(op)
        assert outermost is not None
        return home.get_operation_index(outermost)

    here = position(statement)
    return all(op is load or position(op) < here for op in users_of(old)) and all(
        op is store or position(op) > here for op in users_of(new)
    )


class OverwriteOperand(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tir.StoreOp, rewriter: PatternRewriter) -> None:
        if not _is_accumulator(op.accessed):
            return
        for load in running_operands(op.value):
            if _can_overwrite(op, load):
                old, new = vta.sram_of(load.accessed), vta.sram_of(op.accessed)
                for user in users_of(old.result):
                    if isinstance(user, tir.StoreOp):
                        remember_stage(user, old)
                old.attributes |= new.attributes
                old.result.name_hint, old.location = new.result.name_hint, new.location
                rewriter.replace(new, [], [old.result])
                return


@dataclass(frozen=True)
class ReuseAccumulatorsPass(ModulePass):
    """Compute each element-wise stage in the accumulators of an operand that dies there."""

    name = "vta-reuse-accumulators"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, OverwriteOperand(), repeat=False)
