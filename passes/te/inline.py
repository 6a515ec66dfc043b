"""Apply `te.compute_inline`: replace each read of the stage with the stage's body."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import te, tir
from stepwell.dialects.locations import describe
from stepwell.dialects.tir.copying import Copier
from stepwell.passes.rewriting import rewrite
from stepwell.support.errors import ScheduleError
from stepwell.support.index import Facts, Index

Element = tuple[te.ComputeOp, tuple[Index, ...]]


def _is_inlined(op: object) -> bool:
    return isinstance(op, te.ComputeOp) and any(
        isinstance(use.operation, te.ComputeInlineOp)
        for result in op.results
        for use in result.uses
    )


class _Inliner(Copier):
    """Copies a body, expanding reads. An element is computed only once within a block."""

    def __init__(self, facts: Facts, computed: dict[Element, list[SSAValue]]) -> None:
        super().__init__()
        self._facts, self._computed = facts, computed

    def indices_of(self, op: tir.IndexedOp) -> list[Index]:
        # Simplifying as we go keeps a chain of reshapes from growing exponentially.
        return [self._facts.simplify(index) for index in super().indices_of(op)]

    def copy_op(self, op: Operation, into: Block) -> Sequence[SSAValue]:
        if not isinstance(op, te.ReadOp) or not _is_inlined(stage := op.tensor.owner):
            return super().copy_op(op, into)
        assert isinstance(stage, te.ComputeOp) and isinstance(op.tensor, OpResult)
        indices = tuple(self.indices_of(op))
        if (stage, indices) not in self._computed:
            inner = _Inliner(self._facts, self._computed)
            inner.indices = dict(zip(stage.axes, indices, strict=True))
            self._computed[stage, indices] = inner.copy_yielding(stage.body.block, into)
        return [self._computed[stage, indices][op.tensor.index]]

    def copy_block(self, block: Block) -> Block:
        outside = self._computed
        self._computed = dict(outside)
        copy = super().copy_block(block)
        self._computed = outside
        return copy


class InlineReads(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: te.ComputeOp, rewriter: PatternRewriter) -> None:
        if _is_inlined(op) or not any(_is_inlined(read.tensor.owner) for read in op.reads):
            return
        block, old = op.body.block, list(op.body.block.ops)
        _Inliner(op.axis_facts(), {}).copy(old, block)
        for inner in reversed(old):
            rewriter.erase(inner)


def _erase_inlined(module: ModuleOp) -> None:
    for stage in reversed([op for op in module.walk() if _is_inlined(op)]):
        for user in {use.operation for result in stage.results for use in result.uses}:
            for use in (use for loop in user.results for use in loop.uses):
                raise ScheduleError(
                    f"{describe(use.operation)}: an inlined stage has no loops to schedule, so "
                    f"{te.describe_loop(use.operation.operands[use.index])} does not exist; "
                    "schedule its consumer, or use compute_at"
                )
            user.detach()
            user.erase()
        stage.detach()
        stage.erase()


@dataclass(frozen=True)
class InlinePass(ModulePass):
    """Substitute the stages that the schedule inlines into their consumers."""

    name = "te-inline"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, InlineReads(), repeat=False)
        _erase_inlined(op)
