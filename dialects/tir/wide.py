"""Which vector loads and stores can be one wide instruction."""

import math

from stepwell.dialects.index_syntax import LANE
from stepwell.dialects.tir.memory import AccessOp, buffer_type, root_of
from stepwell.dialects.types import lanes_of
from stepwell.support.index import Index, substitute
from stepwell.support.index.expr import coefficient_of
from stepwell.targets.gpu import VECTOR_BYTES


def _divisor(index: Index) -> int:
    return index if isinstance(index, int) else math.gcd(index.constant, *index.terms.values())


def lanes_per_access(op: AccessOp) -> int:
    """How many lanes are adjacent in memory, and aligned to their total size; at least 1.

    A GPU faults on a misaligned access. Each argument of a kernel and each of its own buffers
    starts at a multiple of `VECTOR_BYTES`, which `gpu-verify-launches` and the launcher check.
    """
    (index,), lanes = op.indices, lanes_of(op.value_type) or 1
    gathers = any(lanes_of(value.type) for value in op.variables)
    if op.MASKED or gathers or coefficient_of(index, LANE) != 1:
        return 1
    size = buffer_type(op.accessed).dtype.itemsize
    first = substitute(index, {LANE: 0}) * size + root_of(op.accessed)[1]
    return max(math.gcd(VECTOR_BYTES, lanes * size, _divisor(first)) // size, 1)
