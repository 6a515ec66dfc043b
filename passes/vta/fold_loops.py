"""Choose which levels of a kernel are the hardware's two loops, and order the rest.

The choice lists the fewest micro-ops, among the orders in which no step writes the accumulator of
one of the two before it. Where there is none, the kernel is cut into several instructions.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import vta
from stepwell.dialects.locations import describe
from stepwell.dialects.vta.kernels import HARDWARE_LOOPS, has_hazard
from stepwell.passes.rewriting import rewrite
from stepwell.support.errors import IRError
from stepwell.targets.vta.config import Memory
from stepwell.targets.vta.encoding import MAX_ITERATIONS


def _merged(levels: Sequence[vta.Level]) -> list[vta.Level]:
    """With one level for any two of which one carries on where the other ends."""
    levels = [level for level in levels if level.steps > 1]
    for (i, outer), (j, inner) in itertools.permutations(enumerate(levels), 2):
        count = outer.steps * inner.steps
        if (
            outer.strides == tuple(s * inner.steps for s in inner.strides)
            and count <= MAX_ITERATIONS
        ):
            others = [level for k, level in enumerate(levels) if k not in (i, j)]
            return _merged([*others, vta.Level(count, inner.strides)])
    return levels


def _foldings(levels: list[vta.Level]) -> Iterator[tuple[list[vta.Level], list[vta.Level]]]:
    """Each choice of loops, with the levels left to list. Those that reduce go outside."""
    levels = sorted(levels, key=lambda x: (x.strides[0] != 0, -abs(x.strides[0])))
    able = [k for k, x in enumerate(levels) if min(x.strides) >= 0 and x.steps <= MAX_ITERATIONS]
    for count in range(HARDWARE_LOOPS, -1, -1):
        for chosen in itertools.combinations(able, count):
            yield [levels[k] for k in chosen], [x for k, x in enumerate(levels) if k not in chosen]


def _micro_ops(listed: Sequence[vta.Level]) -> int:
    return math.prod(level.steps for level in listed)


class FoldKernel(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: vta.KernelOp, rewriter: PatternRewriter) -> None:
        if op.is_folded:
            return
        if not all(isinstance(level.extent, int) for level in op.levels):
            raise IRError(f"{describe(op)}: its extents vary; run vta-specialize-kernels first")
        levels, most = _merged(op.levels), vta.config_of(op).depth(Memory.UOP)
        for loops, listed in sorted(_foldings(levels), key=lambda f: _micro_ops(f[1])):
            if _micro_ops(listed) <= most and not has_hazard(loops + listed):
                rewriter.replace(op, op.with_levels(loops + listed, len(loops) if levels else None))
                return
        cut = min(levels, key=lambda level: (level.strides[0] != 0, level.steps))
        levels.remove(cut)
        starts = (
            [base + step * stride for base, stride in zip(op.bases, cut.strides, strict=True)]
            for step in range(cut.steps)
        )
        rewriter.replace(op, [op.with_levels(levels, bases=bases) for bases in starts], [])


@dataclass(frozen=True)
class FoldLoopsPass(ModulePass):
    """Fold each kernel into two hardware loops around a few micro-ops, free of hazards."""

    name = "vta-fold-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, FoldKernel())
