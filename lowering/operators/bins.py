"""The definition of pooling over bins, whose loops are as long as the data says."""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager

from stepwell.dialects.relay.bins import PoolBinsOp
from stepwell.dialects.tir.builder import Scalar
from stepwell.lowering.operators.statements import INT64, Buffer, Statements, defines_in_place
from stepwell.support.index import Index, maximum, minimum, product


def _clamped(position: Scalar, size: Index) -> Index:
    return minimum(maximum(position.astype(INT64).as_index(), 0), size - 1)


@contextmanager
def _samples(
    name: str, triple: Buffer, size: Index, bilinear: bool
) -> Iterator[tuple[Scalar, list[tuple[Index, Scalar]]]]:
    """A loop along one axis: whether the sample is near enough, and its positions and weights."""
    code = triple.code
    first, step, count = triple[0], triple[1], triple[2].astype(INT64).as_index()
    with code.loop(name, maximum(count, 0)) as number:
        point = first + code.index_value(number, first.dtype) * step
        near = (point >= -1) & (point <= code.index_value(size, first.dtype))
        point = point.maximum(0).minimum(code.index_value(size - 1, first.dtype))
        low = _clamped(point, size)
        if bilinear:
            share = point - code.index_value(low, first.dtype)
            yield near, [(low, 1 - share), (minimum(low + 1, size - 1), share)]
        else:
            yield near, [(low, point.like(1))]


@defines_in_place(PoolBinsOp)
def _pool_bins(
    code: Statements,
    op: PoolBinsOp,
    x: Buffer,
    images: Buffer,
    rows: Buffer,
    columns: Buffer,
    result: Buffer,
) -> None:
    (batch, height, width, channels), (regions, *sizes, _) = op.input_types[0].shape, op.type.shape
    sums, bilinear = op.kind.data == "sum", bool(op.bilinear)
    combine = Scalar.__add__ if sums else Scalar.maximum
    with code.tasks("region", regions, product(op.type.shape[1:])) as region:
        image = images[region].astype(INT64)
        code.check((image >= 0) & (image < code.integer(batch)), op.failure)
        pixels = x.part(_clamped(image, batch))
        with code.loop("i", sizes[0]) as i, code.loop("j", sizes[1]) as j:
            total, down, across = (
                result.part(region, i, j),
                rows.part(region, i),
                columns.part(region, j),
            )
            start = code.constant(0, x.dtype)
            if not sums:
                start = ((down[2] >= 1) & (across[2] >= 1)).select(start.like(-math.inf), start)
            with code.vectors("c", channels) as c:
                total[c] = start
            with (
                _samples("y", down, height, bilinear) as (near_y, ys),
                _samples("x", across, width, bilinear) as (near_x, xs),
            ):
                with code.provided(near_y & near_x), code.vectors("c", channels) as c:
                    value = total[c]
                    for (row, a), (column, b) in itertools.product(ys, xs):
                        value = combine(value, pixels[row, column, c] * (a * b))
                    total[c] = value
                if not sums:
                    with code.provided(~(near_y & near_x)), code.vectors("c", channels) as c:
                        total[c] = total[c].maximum(0)
