"""Index arithmetic in a kernel, where 64 bits take two registers and several instructions."""

from llvmlite import ir

from stepwell.dialects import tir
from stepwell.lowering.llvm.indices import IndexEmitter
from stepwell.lowering.llvm.ranges import IndexRanges, Range
from stepwell.support.index import Index
from stepwell.support.index.expr import Expr, of_atom
from stepwell.targets.gpu import LONGEST_AXES


class GridRanges(IndexRanges):
    """No launch is longer than the hardware allows, even if its size is symbolic."""

    def of_loop(self, loop: tir.ForOp) -> Range:
        low, end = super().of_loop(loop)
        return Range(low, min(end, LONGEST_AXES.get(loop.axis or "", end)))


class KernelIndices(IndexEmitter):
    def offset(self, index: Index, lanes: int | None = None) -> ir.Value:
        """In 32 bits if it fits. An address extends its sign."""
        return self._sum(index, lanes, self._type_for([index], lanes))

    def _sum_flags(self, index: Expr, lanes: int | None, element: ir.IntType) -> list[str]:
        """A sum that cannot wrap lets LLVM step an address, and not extend it each time."""
        assert self._ranges is not None
        most = abs(index.constant) + sum(
            abs(scale) * max(1, *map(abs, self._ranges.of(of_atom(atom), lanes)))
            for atom, scale in index.terms.items()
        )
        return ["nsw"] if most < 2**31 else super()._sum_flags(index, lanes, element)
