"""The definition of `relay.scatter`: a copy, and then each update in turn."""

from stepwell.dialects.relay.scatter import ScatterOp
from stepwell.lowering.operators.stages import MAX, MIN, PRODUCT, SUM
from stepwell.lowering.operators.statements import INT64, Buffer, Statements, defines_in_place
from stepwell.support.index import product

_REDUCERS = {"sum": SUM, "prod": PRODUCT, "max": MAX, "min": MIN}


@defines_in_place(ScatterOp)
def _scatter(
    code: Statements, op: ScatterOp, x: Buffer, indices: Buffer, updates: Buffer, result: Buffer
) -> None:
    shape, axis, count = op.type.shape, op.axis.data, op.input_types[1].size
    outer, size, inner = product(shape[:axis]), shape[axis], product(shape[axis + 1 :])
    x, result = (whole.viewed(outer, size * inner) for whole in (x, result))
    indices, updates = indices.viewed(count), updates.viewed(outer, count, inner)
    if op.checked:
        with code.loop("k", count) as k:
            index = indices[k].astype(INT64)
            code.check((index >= code.integer(-size)) & (index < code.integer(size)), op.failure)
    with code.tasks("i", outer, (size + count) * inner) as i:
        with code.vectors("j", size * inner) as j:
            result[i, j] = x[i, j]
        with code.provided(code.holds(size - 1)), code.loop("k", count) as k:
            index = indices[k].astype(INT64)
            if op.checked:
                index = (index < 0).select(index + code.integer(size), index)
            start = index.maximum(0).minimum(code.integer(size - 1)).as_index() * inner
            with code.vectors("j", inner) as j:
                update = updates[i, k, j]
                if reducer := _REDUCERS.get(op.kind.data):
                    update = reducer.combine(result[i, start + j], update)
                result[i, start + j] = update
