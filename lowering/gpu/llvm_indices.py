"""Index arithmetic in a kernel, where 64 bits take two registers and several instructions."""

from llvmlite import ir

from stepwell.lowering.llvm.indices import IndexEmitter
from stepwell.lowering.llvm.values import INT32, constant
from stepwell.support.index import Index
from stepwell.support.index.expr import Expr, FloorDiv, Mod, of_atom


def reciprocal(divisor: int, most: int) -> tuple[int, int] | None:
    """`(m, s)` with `x * m >> s == x // divisor` from 0 to `most`, if `x * m` fits in 32 bits."""
    for shift in range(32):
        multiplier = -(-(2**shift) // divisor)
        if (multiplier * divisor - 2**shift) * most < 2**shift:
            return (multiplier, shift) if multiplier * most < 2**32 else None
    return None


class KernelIndices(IndexEmitter):
    def offset(self, index: Index, lanes: int | None = None) -> ir.Value:
        """In 32 bits if it fits. An address extends its sign."""
        return self._sum(index, lanes, self._type_for([index], lanes))

    def _divide(
        self,
        atom: FloorDiv | Mod,
        dividend: ir.Value,
        divisor: ir.Value,
        element: ir.IntType,
        lanes: int | None,
    ) -> ir.Value:
        """LLVM would divide a small number in 16 bits, which a GPU has to imitate."""
        assert self._ranges is not None
        builder, size = self._builder, atom.operands[1]
        low, high = self._ranges.of(atom.operands[0], lanes)
        plain = low >= 0 and element == INT32
        found = plain and isinstance(size, int) and size.bit_count() > 1 and reciprocal(size, high)
        if not found:
            return super()._divide(atom, dividend, divisor, element, lanes)
        multiplier, shift = (constant(dividend.type, number) for number in found)
        quotient = builder.lshr(builder.mul(dividend, multiplier), shift)
        if isinstance(atom, FloorDiv):
            return quotient
        return builder.sub(dividend, builder.mul(quotient, divisor))

    def _sum_flags(self, index: Expr, lanes: int | None, element: ir.IntType) -> list[str]:
        """A sum that cannot wrap lets LLVM step an address, and not extend it each time."""
        assert self._ranges is not None
        most = abs(index.constant) + sum(
            abs(scale) * max(1, *map(abs, self._ranges.of(of_atom(atom), lanes)))
            for atom, scale in index.terms.items()
        )
        return ["nsw"] if most < 2**31 else super()._sum_flags(index, lanes, element)
