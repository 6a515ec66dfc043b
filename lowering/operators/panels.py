"""Definitions of the products of two activations: batched matrix products and attention.

Columns are cut into panels, `[..., columns / width, rows, width]`. The last panel is filled out
with zeros, so no loop over accumulators has a tail.
"""

import enum

from xdsl.dialects import math

from stepwell.dialects.relay.transformer import AttendOp, BatchMatmulOp
from stepwell.dialects.tir.builder import Scalar
from stepwell.lowering.operators.rows import PEAK
from stepwell.lowering.operators.stages import SUM, Point, Reducer, Stages, Tensor, defines
from stepwell.support.index import ceildiv

_LEAST_EXPONENT = -64
"""A smaller weight is 0. That is far below rounding, and subnormals are slow on many CPUs."""


class PanelTag(enum.StrEnum):
    MATRIX = enum.auto()
    """A contiguous copy of an operand, which every panel is multiplied with."""
    PANELS = enum.auto()
    """An operand cut into panels, or a pass over those."""
    PANEL_PRODUCT = enum.auto()
    """A matrix times panels, in panels."""
    WEIGHTED_VALUES = enum.auto()
    """Attention's second product: `[..., queries / width, width, D]`."""


def _in_panels(stages: Stages, name: str, x: Tensor, width: int) -> Tensor:
    *batch, rows, columns = x.shape

    def element(at: Point) -> Scalar:
        column = at[-3] * width + at[-1]
        return stages.when(
            [] if columns % width == 0 else [columns - 1 - column],
            lambda: x[*at[:-3], at[-2], column],
            lambda: stages.constant(0, x.dtype),
        )

    shape = [*batch, ceildiv(columns, width), rows, width]
    return stages.compute(name, shape, element, PanelTag.PANELS)


@defines(BatchMatmulOp)
def _batch_matmul(stages: Stages, op: BatchMatmulOp, a: Tensor, b: Tensor) -> Tensor:
    width = op.width.data
    if a.is_computed:
        a = stages.compute("matrix", a.shape, a.__getitem__, PanelTag.MATRIX)
    panels = _in_panels(stages, "panel", b, width)

    def term(at: Point, k: Point) -> Scalar:
        *batch, panel, row, lane = at
        return a[*batch, row, *k] * panels[*batch, panel, *k, lane]

    shape = [*panels.shape[:-2], a.shape[-2], width]
    product = stages.reduce("product", shape, a.shape[-1:], term, tag=PanelTag.PANEL_PRODUCT)
    return stages.define(op, lambda at: product[*at[:-2], at[-1] // width, at[-2], at[-1] % width])


def _over_keys(stages: Stages, name: str, x: Tensor, reducer: Reducer) -> Tensor:
    *outer, keys, width = x.shape
    return stages.reduce(
        name, [*outer, 1, width], [keys], lambda at, k: x[*at[:-2], *k, at[-1]], reducer
    )


@defines(AttendOp)
def _attend(stages: Stages, op: AttendOp, scores: Tensor, values: Tensor) -> Tensor:
    """Each lane of a panel is a query, so the softmax never reduces across a vector."""
    width = op.width.data
    values = stages.compute("values", values.shape, values.__getitem__, PanelTag.MATRIX)
    panels = _in_panels(stages, "scores", scores, width)
    peak = _over_keys(stages, "peak", panels, PEAK)

    def power(at: Point) -> Scalar:
        shifted = panels[at] - peak.broadcast_at(at)
        negligible, zero = shifted < _LEAST_EXPONENT, shifted.like(0)
        return negligible.select(zero, negligible.select(zero, shifted).apply(math.ExpOp))

    powers = stages.compute("exp", panels.shape, power, PanelTag.PANELS)
    total = _over_keys(stages, "total", powers, SUM)
    keys, queries = scores.shape[-2:]

    def inverse(at: Point) -> Scalar:
        """Without keys, every average is 0."""
        return stages.when([keys - 1], lambda: 1 / total[at], lambda: total[at])

    scale = stages.compute("scale", total.shape, inverse, PanelTag.PANELS)

    def term(at: Point, key: Point) -> Scalar:
        *batch, panel, lane, column = at
        return powers[*batch, panel, *key, lane] * values[*batch, *key, column]

    def average(at: Point) -> Scalar:
        factor = scale[*at[:-2], 0, at[-2]]
        result = weighted[at] * factor
        return factor.equals(factor).select(result, result.like(0)) if op.nan_to_zero else result

    def element(at: Point) -> Scalar:
        *batch, query, column = (at[op.axes.data.index(axis)] for axis in range(len(at)))
        return averages[*batch, query // width, query % width, column]

    rows = min(width, queries) if isinstance(queries, int) else width
    shape = [*panels.shape[:-2], rows, values.shape[-1]]
    weighted = stages.reduce("weighted", shape, [keys], term, tag=PanelTag.WEIGHTED_VALUES)
    averages = stages.compute("average", shape, average, PanelTag.PANELS)
    return stages.define(op, element)
