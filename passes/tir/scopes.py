"""What loops and branches say about the index variables inside them."""

from xdsl.ir import Operation

from stepwell.dialects import tir
from stepwell.dialects.module import ancestors
from stepwell.support.index import Facts


def facts_in_loop(loop: tir.ForOp, outside: Facts) -> Facts:
    return outside.with_range(loop.counter, *loop.indices)


def is_checked(test: tir.TestOp) -> bool:
    return any(isinstance(use.operation, tir.CheckOp) for use in test.result.uses)


def facts_in_branches(branch: tir.IfOp, outside: Facts) -> tuple[Facts, Facts]:
    if not isinstance(test := branch.condition.owner, tir.TestOp) or is_checked(test):
        return outside, outside
    first, *others = test.indices
    return outside.assuming(first, *others), outside if others else outside.assuming(-1 - first)


def is_parallel_loop(op: Operation) -> bool:
    return isinstance(op, tir.ForOp) and op.kind is tir.LoopKind.PARALLEL


def is_in_parallel_loop(op: Operation) -> bool:
    return any(map(is_parallel_loop, ancestors(op)))


def is_in_sram(op: Operation) -> bool:
    """Whether the op allocates memory of an accelerator."""
    return isinstance(op, tir.AllocOp) and op.scope is not None and op.scope.data in tir.SRAM_SCOPES
