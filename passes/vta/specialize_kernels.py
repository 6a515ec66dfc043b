"""Copy kernels until each can be recorded once and then replayed.

Each size of a tile needs a kernel of its own. So does each range of places in SRAM, if one kernel
would have more places than the runtime can tell apart.
"""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import tir, vta
from stepwell.dialects.tir.ranges import possible_values
from stepwell.passes.rewriting import rewrite
from stepwell.passes.vta.nests import refuse
from stepwell.support.index import variable
from stepwell.targets.vta.tiling import SIGNATURES

_MOST_KERNELS = 64


class SpecializeExtent(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: vta.KernelOp, rewriter: PatternRewriter) -> None:
        extent = next((x.extent for x in op.levels if not isinstance(x.extent, int)), None)
        if extent is None or op.parent is None:
            return
        sizes = possible_values(extent, op.parent)
        if sizes is None or len(sizes) > _MOST_KERNELS:
            refuse(op, op.written, f"its tiles have more than {_MOST_KERNELS} different sizes")
        cases: list[Operation] = []
        for size in sorted(sizes):
            levels = [x._replace(extent=size) if x.extent == extent else x for x in op.levels]
            kernel = op.with_levels(levels)
            if cases:
                test = tir.TestOp([extent - size])
                cases = [test, tir.IfOp(test.result, Block([kernel]), Block(cases))]
            else:
                cases = [kernel]
        rewriter.replace(op, cases, [])


class SpecializePlaces(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: vta.KernelOp, rewriter: PatternRewriter) -> None:
        if not (ranges := op.counter_ranges()):
            return
        copies = math.prod(vta.sram_of(buffer).count for buffer in set(op.plain_operands))
        if (places := copies * math.prod(map(len, ranges.values()))) > SIGNATURES * _MOST_KERNELS:
            refuse(op, op.written, f"it works on {places} places in SRAM; use larger tiles")
        counter, values = max(ranges.items(), key=lambda item: len(item[1]))
        if places > SIGNATURES and len(values) > 1:
            test = tir.TestOp([variable(counter) - values[len(values) // 2]])
            halves = Block([op.clone()]), Block([op.clone()])
            rewriter.replace(op, [test, tir.IfOp(test.result, *halves)], [])


@dataclass(frozen=True)
class SpecializeKernelsPass(ModulePass):
    """Replace a kernel whose extents vary, as the last tile's do, with a branch for each size."""

    name = "vta-specialize-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, SpecializeExtent(), SpecializePlaces())
