"""Schedules for batched matrix products and attention.

A task is one matrix of the batch: it copies what all its panels share, and then works through them.
For attention a panel is a few queries, whose scores are made, normalised and used without leaving
the cache.
"""

import math
from collections.abc import Sequence

from xdsl.dialects import func

from stepwell.dialects import te
from stepwell.lowering.operators.panels import PanelTag
from stepwell.lowering.schedules.builder import Loop, Stage
from stepwell.lowering.schedules.generic import parallelize, schedule_alone, task_count, work_of
from stepwell.lowering.schedules.kernel import (
    choose_tile,
    inline_the_rest,
    keep_in_registers,
    lanes_of,
    shares_evenly,
    stored_ops,
    tag_of,
    vectorize_in_steps,
)
from stepwell.lowering.schedules.knobs import choose
from stepwell.lowering.schedules.registry import schedules
from stepwell.support.index import variables_of
from stepwell.targets.target import CpuTarget

_PRODUCT = [PanelTag.PANELS, PanelTag.PANEL_PRODUCT]
_SOFTMAX = [PanelTag.PANELS, None, PanelTag.PANELS, None, PanelTag.PANELS]
_ATTEND = [*_SOFTMAX, PanelTag.WEIGHTED_VALUES, PanelTag.PANELS]


def _tags(ops: Sequence[te.ComputeOp]) -> list[str | None]:
    """Of the stages before the result that are computed for each panel."""
    return [tag for tag in map(tag_of, ops[:-1]) if tag != PanelTag.MATRIX]


def _share_out(
    stages: Sequence[Stage], batch: Sequence[Loop], panels: Loop, target: CpuTarget
) -> tuple[Loop, list[Stage]]:
    """Place the copies of matrices. Returns the loop over panels, and the stages still to place."""
    *inner, output = stages
    whole = batch and shares_evenly(task_count(batch), target)
    tasks = output.fuse(batch if whole else [*batch, panels])
    parallelize(output, [tasks], sum(map(work_of, inner)), target)
    for stage in inner:
        if stage.tag == PanelTag.MATRIX:
            schedule_alone(stage, target, threaded=not whole)
            if whole:
                stage.compute_at(tasks)
    return panels if whole else tasks, [s for s in inner if s.tag != PanelTag.MATRIX]


def _schedule_product(
    panel: Stage, product: Stage, reader: Stage, loops: tuple[Loop, Loop, Loop], target: CpuTarget
) -> None:
    """`loops` are the one over panels, and the rows and columns that `reader` has within one."""
    site, rows, columns = loops
    lanes = lanes_of(product, target)
    panel.compute_at(site)
    keep_in_registers(panel, [], panel.spatial[-1], lanes)

    vectors = math.ceil(product.spatial[-1].size / lanes)
    # Besides the accumulators, registers hold a row of the panel, a broadcast, and any product.
    most = max(target.tile_registers // vectors - 1, 1)
    even = math.ceil(rows.size / math.ceil(rows.size / most))
    tiles, tile_rows = reader.split(rows, choose("rows", even, range(min(most, rows.size), 1, -1)))
    keep_in_registers(reader, [tile_rows], columns, lanes)
    product.compute_at(tiles)
    keep_in_registers(product, [product.spatial[-2]], product.spatial[-1], lanes)


@schedules(PanelTag.PANEL_PRODUCT)
def schedule_batch_matmul(kernel: func.FuncOp, schedule: te.ScheduleOp, target: CpuTarget) -> bool:
    ops = stored_ops(kernel)
    if _tags(ops) != _PRODUCT or len(ops[-1].shape) != len(ops[-2].shape) - 1 or _is_empty(ops):
        return False
    *_, product, output = stages = inline_the_rest(kernel, schedule, ops)
    *batch, rows, columns = output.spatial
    panels, within = output.split(columns, product.spatial[-1].size)
    output.make_innermost(rows, within)
    site, (panel, _) = _share_out(stages, batch, panels, target)
    _schedule_product(panel, product, output, (site, rows, within), target)
    return True


def _is_empty(ops: Sequence[te.ComputeOp]) -> bool:
    return any(0 in op.extents for op in ops)


def _query_axis(averages: te.ComputeOp) -> int:
    """Which axis of the result chooses the panel."""
    read = next(use.operation for use in averages.results[0].uses)
    reader = read.parent_op()
    assert isinstance(read, te.ReadOp) and isinstance(reader, te.ComputeOp)
    return list(reader.axes).index(next(iter(variables_of(read.indices[-3]))))


@schedules(PanelTag.WEIGHTED_VALUES)
def schedule_attention(kernel: func.FuncOp, schedule: te.ScheduleOp, target: CpuTarget) -> bool:
    ops = stored_ops(kernel)
    if _tags(ops) not in (_ATTEND, _PRODUCT + _ATTEND) or _is_empty(ops):
        return False
    axis = _query_axis(ops[-2])
    *_, scale, weighted, averages, output = stages = inline_the_rest(kernel, schedule, ops)
    *batch, columns = output.spatial
    lanes = lanes_of(weighted, target)
    panels, queries = output.split(batch.pop(axis), scale.spatial[-1].size)
    output.make_innermost(panels, queries, columns)
    vectorize_in_steps(output, columns, lanes)
    site, placed = _share_out(stages, batch, panels, target)
    *first_product, scores, peak, powers, total = placed[:-3]

    for stage in (scores, peak, powers, total, scale, averages):
        stage.compute_at(site)
    for stage in (peak, powers, total, scale):
        keep_in_registers(stage, [], stage.spatial[-1], lanes)
    if first_product:
        (panel, product), (*_, keys, within) = first_product, scores.spatial
        _schedule_product(panel, product, scores, (site, keys, within), target)
    else:
        vectorize_in_steps(scores, scores.spatial[-1], lanes)
    _schedule_second_product(weighted, averages, target)
    return True


def _schedule_second_product(weighted: Stage, averages: Stage, target: CpuTarget) -> None:
    (*_, rows, columns), lanes = averages.spatial, lanes_of(weighted, target)
    tile = choose_tile(rows.size, math.ceil(columns.size / lanes), target)
    across, tile_columns = averages.split(columns, tile.vectors * lanes)
    down, tile_rows = averages.split(rows, tile.rows)
    averages.make_innermost(across, down, tile_rows, tile_columns)
    keep_in_registers(averages, [tile_rows], tile_columns, lanes)
    weighted.compute_at(down)
    keep_in_registers(weighted, [weighted.spatial[-2]], weighted.spatial[-1], lanes)
