"""Outline each fusion group as a kernel."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from stepwell.dialects import relay
from stepwell.dialects.module import public_functions
from stepwell.dialects.relay.calls import obstacle_to_joining
from stepwell.dialects.relay.graphs import blocks_in, erase_unused
from stepwell.dialects.relay.views import borrowed_results
from stepwell.passes.relay.fusion_groups import find_groups
from stepwell.passes.relay.outlining import Outliner


def _copy_spoilt_joins(block: Block) -> None:
    """A graph that is optimised again may have had parts of its joins merged or folded."""
    for op in list(block.ops):
        if isinstance(op, relay.JoinOp) and obstacle_to_joining(op.parts, op.axis.data, op):
            concat = relay.ConcatOp(op.parts, op.axis.data)
            concat.location = op.location
            Rewriter.replace_op(op, concat)


def _shorten_views(block: Block) -> None:
    """Every later pass follows a view to its source, which in a long chain would be quadratic."""
    for op in block.ops:
        if isinstance(op, relay.ReshapeOp) and isinstance(inner := op.input.owner, relay.ReshapeOp):
            op.operands = [inner.input]


def _copy_borrowed_results(block: Block) -> None:
    for position in borrowed_results(block):
        terminator = block.last_op
        assert terminator is not None
        copy = relay.CopyOp(terminator.operands[position])
        block.insert_op_before(copy, terminator)
        terminator.operands[position] = copy.result


@dataclass(frozen=True)
class FuseOpsPass(ModulePass):
    """Group the ops of each graph into kernels."""

    name = "relay-fuse-ops"
    max_ops: int = 48
    """The most ops in one kernel; 1 fuses nothing."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        outliner = Outliner(op)
        for function in public_functions(op):
            for block in blocks_in(function.body.block):
                _shorten_views(block)
            erase_unused(function.body.block)
            _copy_borrowed_results(function.body.block)
            for block in blocks_in(function.body.block):
                _copy_spoilt_joins(block)
                for group in find_groups(block, self.max_ops):
                    outliner.outline(group.ops, function)
            erase_unused(function.body.block)
