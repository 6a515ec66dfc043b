"""Steps that the schedules of whole kernels share."""

import math

from xdsl.dialects import func

from stepwell.dialects import relay, te
from stepwell.dialects.relay.views import results_of
from stepwell.lowering.schedules.builder import Loop, Stage
from stepwell.lowering.schedules.knobs import choose
from stepwell.targets.register_tile import RegisterTile, ranked_register_tiles
from stepwell.targets.target import CpuTarget

_LEAST_BALANCE = 0.85
OFFERED_TILES = 10
BAND_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 28, 56)


def tag_of(op: te.ComputeOp) -> str | None:
    return None if op.tag is None else op.tag.data


def stored_ops(kernel: func.FuncOp) -> list[te.ComputeOp]:
    """The stages that need memory, ending in the result. Empty unless there is just one result."""
    block = kernel.body.block
    computes = [op for op in block.ops if isinstance(op, te.ComputeOp)]
    if [value.owner for value in results_of(block)] != computes[-1:]:
        return []
    return [op for op in computes if op.is_reduction or op.tag is not None or op is computes[-1]]


def inline_the_rest(
    kernel: func.FuncOp, schedule: te.ScheduleOp, stored: list[te.ComputeOp]
) -> list[Stage]:
    """Inline every stage but these, and return their handles."""
    for op in kernel.body.block.ops:
        if isinstance(op, te.ComputeOp) and op not in stored:
            schedule.body.block.add_op(te.ComputeInlineOp(op.results[0]))
    return [Stage(op, schedule) for op in stored]


def shares_evenly(tasks: int, target: CpuTarget) -> bool:
    """Whether so many equal tasks keep all the cores busy for most of the time."""
    return tasks >= _LEAST_BALANCE * math.ceil(tasks / target.cores) * target.cores


def choose_tile(rows: int, vectors: int, target: CpuTarget) -> RegisterTile:
    """The knob `tile`."""
    ranked = ranked_register_tiles(rows, vectors, target)
    return choose("tile", ranked[0], ranked[:OFFERED_TILES])


def lanes_of(stage: Stage, target: CpuTarget) -> int:
    return target.lanes(relay.tensor_type(stage.op.results[0]).dtype.itemsize)


def vectorize_in_steps(stage: Stage, loop: Loop, lanes: int) -> Loop:
    """Returns the loop over whole vectors."""
    steps, vector = stage.split(loop, lanes)
    stage.vectorize(vector)
    return steps


def keep_in_registers(stage: Stage, rows: list[Loop], columns: Loop, lanes: int) -> None:
    """Make these loops the innermost, as straight-line code on vectors."""
    stage.make_innermost(*rows, columns)
    stage.unroll(*rows, vectorize_in_steps(stage, columns, lanes))
