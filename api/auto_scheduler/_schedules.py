"""A sketch as an ordinary `te.Schedule`."""

from collections.abc import Sequence

from xdsl.rewriter import Rewriter

from stepwell.auto_scheduler._workloads import computed, plain_schedule
from stepwell.dialects import te
from stepwell.lowering.schedules.sketch import apply_sketch
from stepwell.lowering.schedules.sketch_nests import computes_of
from stepwell.targets.knobs import Knobs
from stepwell.te._schedule import Schedule
from stepwell.te._tensor import IterVar, Tensor


def sketched_schedule(tensors: Sequence[Tensor], knobs: Knobs) -> Schedule:
    schedule = plain_schedule(tensors)
    kernel, primitives = schedule._function, schedule._schedule.body.block
    stages, before = {stage._stage: stage for stage in schedule.stages}, computes_of(kernel)
    for axes in list(primitives.ops):
        Rewriter.erase_op(axes)
    # A schedule learns its results only when it is built, but a sketch must know them now.
    *_, ending = kernel.body.block.ops
    ending.operands = [schedule._value(tensor) for tensor in computed(tensors)]
    after = apply_sketch(kernel, knobs)
    ending.operands = []
    for old, new in zip(before, after, strict=True):
        stages[new] = stages.pop(old)
        stages[new]._stage = new
    for op in [op for op in kernel.body.block.ops if isinstance(op, te.StageOp)]:
        if op not in stages:
            assert isinstance(op, te.ComputeOp)
            stages[op] = schedule[schedule._wrap(op, op.label[1:])[0]]
        elif isinstance(op, te.ComputeOp) and op not in before:
            stages[op]._become(op, stages[op].op.axis, schedule._tensors_read(op))
        else:
            stages[op]._adopt(stages[op].op, op)
    for primitive in primitives.ops:
        for loop in primitive.results if isinstance(primitive, te.SplitOp | te.FuseOp) else ():
            stages[te.stage_of(loop)]._loops[IterVar(loop.name_hint or "i")] = loop
    return schedule
