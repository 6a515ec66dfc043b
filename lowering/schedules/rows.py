"""The schedule for normalisation and softmax: all the passes over a row, while it is in L1."""

from xdsl.dialects import func

from stepwell.dialects import te
from stepwell.lowering.operators.rows import RowTag
from stepwell.lowering.schedules.generic import parallelize, work_of
from stepwell.lowering.schedules.kernel import (
    inline_the_rest,
    keep_in_registers,
    lanes_of,
    stored_ops,
    tag_of,
    vectorize_in_steps,
)
from stepwell.lowering.schedules.registry import schedules
from stepwell.targets.target import CpuTarget


@schedules(RowTag.STRANDS)
def schedule_rows(kernel: func.FuncOp, schedule: te.ScheduleOp, target: CpuTarget) -> bool:
    ops = stored_ops(kernel)
    if not ops or any(tag_of(op) not in set(RowTag) for op in ops[:-1]):
        return False
    if len({op.shape[:-1] for op in ops}) != 1:
        return False
    *passes, output = inline_the_rest(kernel, schedule, ops)
    *rows, columns = output.spatial
    lanes = lanes_of(passes[-1], target)
    vectorize_in_steps(output, columns, lanes)
    rows = parallelize(output, rows, sum(map(work_of, [*passes, output])), target)
    for stage in passes:
        if rows:
            stage.compute_at(rows[-1])
        if stage.reduced:
            keep_in_registers(stage, [], stage.spatial[-1], min(lanes, stage.spatial[-1].size))
            if stage.tag == RowTag.ROW:
                stage.unroll(*stage.reduced)
        elif stage.spatial[-1].extent != 1:
            vectorize_in_steps(stage, stage.spatial[-1], lanes)
    return True
