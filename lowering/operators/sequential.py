"""Definitions of running totals and determinants."""

import numpy as np
from xdsl.dialects import math

from stepwell.dialects.relay.sequential import CumulativeOp, DeterminantOp
from stepwell.lowering.operators.stages import PRODUCT, SUM
from stepwell.lowering.operators.statements import Buffer, Statements, defines_in_place
from stepwell.support.index import product

_FLOAT64 = np.dtype("float64")


@defines_in_place(CumulativeOp)
def _cumulative(code: Statements, op: CumulativeOp, x: Buffer, result: Buffer) -> None:
    shape, axis = op.type.shape, op.axis.data
    outer, size, inner = product(shape[:axis]), shape[axis], product(shape[axis + 1 :])
    x, result = (whole.viewed(outer, size, inner) for whole in (x, result))
    reducer = SUM if op.kind.data == "sum" else PRODUCT
    # In float32, the error of a long sum would grow with every term.
    wide = _FLOAT64 if x.dtype.kind == "f" else x.dtype
    with code.tasks("i", outer, size * inner) as i:
        totals = code.allocate("totals", [inner], wide)
        with code.vectors("j", inner) as j:
            totals[j] = reducer.identity(wide)
        with code.loop("k", size) as k, code.vectors("j", inner) as j:
            at = i, size - 1 - k if op.reverse else k, j
            earlier = totals[j]
            totals[j] = total = reducer.combine(earlier, x[at].astype(wide))
            result[at] = (earlier if op.exclusive else total).astype(x.dtype)


@defines_in_place(DeterminantOp)
def _determinant(code: Statements, op: DeterminantOp, x: Buffer, result: Buffer) -> None:
    """Gaussian elimination with partial pivoting, in float64."""
    count, size = op.type.size, op.input_types[0].shape[-1]
    x, result = x.viewed(count, size, size), result.viewed(count)
    with code.tasks("m", count, size * size * size) as m:
        matrix = code.allocate("matrix", [size, size], _FLOAT64)
        with code.loop("i", size) as i, code.vectors("j", size) as j:
            matrix[i, j] = x[m, i, j].astype(_FLOAT64)
        total = code.cell("total", code.constant(1, _FLOAT64))
        with code.loop("k", size) as k:
            best = code.cell("best", code.integer(k))
            with code.loop("i", size, k + 1) as i:
                old, new = (matrix[row, k].apply(math.AbsFOp) for row in (best[()], i))
                best[()] = ((old < new) | new.differs(new)).select(code.integer(i), best[()])
            with code.provided((chosen := best[()]).differs(code.integer(k))):
                total[()] = -total[()]
                with code.loop("j", size, k) as j:
                    matrix[k, j], matrix[chosen, j] = matrix[chosen, j], matrix[k, j]
            pivot = matrix[k, k]
            total[()] *= pivot
            with code.provided(pivot.differs(0)), code.loop("i", size, k + 1) as i:
                factor = matrix[i, k] / pivot
                with code.vectors("j", size - 1 - k) as j:
                    matrix[i, k + 1 + j] -= factor * matrix[k, k + 1 + j]
        result[m] = total[()].astype(x.dtype)
