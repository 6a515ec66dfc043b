"""The definition of Winograd's convolution: two transforms of the data, products, and two more.

Each transform is a small constant matrix, written out row by row behind tests on the row's index.
Once that loop is unrolled, the tests fold, and rows share their common terms.
"""

import enum
import functools
from collections.abc import Callable, Sequence

from stepwell.dialects import relay, tir
from stepwell.dialects.tir.builder import Scalar
from stepwell.lowering.operators.stages import Point, Stages, Tensor, defines
from stepwell.support.index import Index, ceildiv, within
from stepwell.support.winograd import TAPS, transforms


class WinogradTag(enum.StrEnum):
    """The stages, in order."""

    PADDED = "winograd_padded"
    ROWS = "winograd_rows"
    DATA = "winograd_data"
    SUM = "winograd_sum"
    PRODUCTS = "winograd_products"
    COLUMNS = "winograd_columns"


def _dot(coefficients: Sequence[float], term: Callable[[int], Scalar]) -> Scalar:
    """A sum that multiplies only where it must, and then in multiply-adds."""
    used = sorted((k for k, c in enumerate(coefficients) if c), key=lambda k: coefficients[k] != 1)

    def add(total: Scalar, k: int) -> Scalar:
        if abs(c := float(coefficients[k])) == 1:
            return total + term(k) if c > 0 else total - term(k)
        return term(k).apply(tir.MulAddOp, c, total)

    leading = float(coefficients[used[0]])
    return functools.reduce(
        add, used[1:], term(used[0]) if leading == 1 else term(used[0]) * leading
    )


def _row_of(stages: Stages, index: Index, count: int, row: Callable[[int], Scalar]) -> Scalar:
    if count == 1:
        return row(0)
    last = count - 1
    return stages.when([index - last], lambda: row(last), lambda: _row_of(stages, index, last, row))


def _transform_data(
    stages: Stages, size: int, index: Index, read: Callable[[int], Scalar]
) -> Scalar:
    """The rows of two opposite points are the sum and the difference of the same two halves."""
    matrix = transforms(size).data

    def row(k: int) -> Scalar:
        if k in (0, len(matrix) - 1):
            return _dot(list(matrix[k]), read)
        first = matrix[k - 1 + k % 2]
        even, odd = ([c * (j % 2 == parity) for j, c in enumerate(first)] for parity in (0, 1))
        scale = odd[-3]
        halves = _dot(even, read), _dot([c / scale for c in odd], read)
        return _dot([1, scale if k % 2 else -scale], halves.__getitem__)

    return _row_of(stages, index, len(matrix), row)


def _transform_output(
    stages: Stages, size: int, index: Index, read: Callable[[int], Scalar]
) -> Scalar:
    """Even rows take the sum at two opposite points, and odd rows the difference."""
    matrix = transforms(size).output

    def row(k: int) -> Scalar:
        def term(j: int) -> Scalar:
            if j in (0, size + 1):
                return read(j)
            return read(j) - read(j + 1) if k % 2 else read(j) + read(j + 1)

        return _dot([c * (j == 0 or j % 2) for j, c in enumerate(matrix[k])], term)

    return _row_of(stages, index, size, row)


@defines(relay.WinogradConvOp)
def _winograd_conv(stages: Stages, op: relay.WinogradConvOp, x: Tensor, weight: Tensor) -> Tensor:
    (rows, columns), (batch, blocks, height, width, lanes) = op.tile, op.type.shape
    down, across, block = ceildiv(height, rows), ceildiv(width, columns), x.shape[-1]
    points, tiles = weight.shape[:2], down * across
    reach = [down * rows + TAPS - 1, across * columns + TAPS - 1]

    def pad(at: Point) -> Scalar:
        pixel = [index - w.before for index, w in zip(at[2:4], op.windows, strict=True)]
        inside = within(pixel, x.shape[2:4])
        return stages.when(
            inside, lambda: x[*at[:2], *pixel, at[4]], lambda: stages.constant(0, x.dtype)
        )

    def along_rows(at: Point) -> Scalar:
        n, c, h, a, w, v = at
        return _transform_data(stages, rows, a, lambda k: padded[n, c, h * rows + k, w, v])

    def along_columns(at: Point) -> Scalar:
        n, c, a, b, t, v = at
        h, w = t // across, t % across * columns
        return _transform_data(stages, columns, b, lambda k: halfway[n, c, h, a, w + k, v])

    def term(at: Point, reduced: Point) -> Scalar:
        (n, c, a, b, t, v), (k,) = at, reduced
        return data[n, k // block, a, b, t, k % block] * weight[a, b, c, k, v]

    def back_along_rows(at: Point) -> Scalar:
        n, c, t, i, b, v = at
        return _transform_output(stages, rows, i, lambda k: products[n, c, k, b, t, v])

    def back_along_columns(at: Point) -> Scalar:
        n, c, h, w, v = at
        t = h // rows * across + w // columns
        return _transform_output(
            stages, columns, w % columns, lambda k: nearly[n, c, t, h % rows, k, v]
        )

    tag, planes, names = WinogradTag, x.shape[:2], list("ncabtv")
    padded = stages.compute("padded", [*planes, *reach, block], pad, tag.PADDED, list("nchwv"))
    shape = [*planes, down, points[0], reach[1], block]
    halfway = stages.compute("rows", shape, along_rows, tag.ROWS, list("nchawv"))
    data = stages.compute("data", [*planes, *points, tiles, block], along_columns, tag.DATA, names)
    shape = [batch, blocks, *points, tiles, lanes]
    total = stages.reduce("sum", shape, weight.shape[3:4], term, tag=tag.SUM, axes=[*names, "kc"])
    products = stages.compute("products", shape, total.__getitem__, tag.PRODUCTS)
    shape = [batch, blocks, tiles, rows, points[1], lanes]
    nearly = stages.compute("columns", shape, back_along_rows, tag.COLUMNS, list("nctibv"))
    return stages.compute("conv", op.type.shape, back_along_columns, axes=list("nchwv"))
