"""Give every kernel that has no schedule its default one."""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from stepwell.dialects import te
from stepwell.dialects.module import DEVICE, functions, target_of
from stepwell.dialects.relay.views import results_of
from stepwell.lowering.operators.stages import Tag
from stepwell.lowering.schedules import dense, integer, panels, rows  # noqa: F401
from stepwell.lowering.schedules.builder import Stage
from stepwell.lowering.schedules.chains import band_of, ends_a_layer, layers_of, schedule_chain
from stepwell.lowering.schedules.generic import schedule_alone, schedule_tiled
from stepwell.lowering.schedules.gpu.kernel import schedule_for_gpu
from stepwell.lowering.schedules.kernel import tag_of
from stepwell.lowering.schedules.knobs import choosing, knobs_of
from stepwell.lowering.schedules.products import schedule_conv
from stepwell.lowering.schedules.registry import KERNEL_SCHEDULES
from stepwell.lowering.schedules.sketch import apply_sketch
from stepwell.lowering.schedules.sketch_knobs import SKETCH
from stepwell.lowering.schedules.vta import schedule_for_vta
from stepwell.lowering.schedules.winograd import schedule_winograd
from stepwell.lowering.signatures import holds_stages
from stepwell.passes.rewriting import rewrite
from stepwell.support.index import ravel, variable
from stepwell.targets.target import CpuTarget

REGISTERED_SCHEDULES: dict[str, Callable[[func.FuncOp, te.ComputeOp], func.FuncOp]] = {}
"""By tag, from outside the package: given a kernel and that stage, the kernel with a schedule."""


def _follows(output: te.ComputeOp, anchor: te.ComputeOp) -> bool:
    """Whether the stages from `anchor` to `output` are element-wise, and so can share tiles."""
    assert anchor.parent is not None
    reached = {anchor}
    for stage in anchor.parent.ops:
        if not isinstance(stage, te.ComputeOp):
            continue
        for read in stage.reads:
            if isinstance(source := read.tensor.owner, te.ComputeOp) and source in reached:
                if stage.is_reduction:
                    return False
                own = ravel([variable(axis) for axis in stage.axes], stage.shape)
                if stage.axis_facts().simplify(ravel(read.indices, source.shape) - own) != 0:
                    return False
                reached.add(stage)
    return output in reached


def _only_reader(stage: Stage, reader: Stage) -> bool:
    users = [use.operation for use in stage.op.results[0].uses]
    return all(reader.op.is_ancestor(user) for user in users if isinstance(user, te.ReadOp))


def _needs_schedule(op: func.FuncOp) -> bool:
    return holds_stages(op) and not any(isinstance(inner, te.ScheduleOp) for inner in op.body.ops)


def _registered(kernel: func.FuncOp) -> te.ComputeOp | None:
    """The last stage whose tag has a schedule from outside the package."""
    computes = (op for op in reversed(kernel.body.ops) if isinstance(op, te.ComputeOp))
    return next((op for op in computes if tag_of(op) in REGISTERED_SCHEDULES), None)


@dataclass
class ScheduleKernel(RewritePattern):
    target: CpuTarget

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: func.FuncOp, rewriter: PatternRewriter) -> None:
        if _needs_schedule(op):
            with choosing(op):
                self._schedule(op, rewriter)

    def _schedule(self, op: func.FuncOp, rewriter: PatternRewriter) -> None:
        ops = list(op.body.block.ops)
        computes = [inner for inner in ops if isinstance(inner, te.ComputeOp)]
        if (tagged := _registered(op)) is not None:
            rewriter.replace(op, REGISTERED_SCHEDULES[tag_of(tagged) or ""](op, tagged))
            return
        schedule = rewriter.insert(te.ScheduleOp(), InsertPoint.before(ops[-1]))
        if len(computes) != len(ops) - 1:
            return  # beside a scan or an extern, stages keep their plain loops
        if DEVICE in op.attributes and self.target.vta is not None:
            schedule_for_vta(op, schedule, self.target.vta)
            return
        for tag in dict.fromkeys(op.tag.data for op in reversed(computes) if op.tag is not None):
            if tag in KERNEL_SCHEDULES and KERNEL_SCHEDULES[tag](op, schedule, self.target):
                return
        returned = {value.owner for value in results_of(op.body.block)}
        stored, band = [], band_of(op)
        for compute in computes:
            boundary = band is not None and ends_a_layer(compute)
            if compute in returned or compute.is_reduction or compute.tag is not None or boundary:
                stored.append(compute)
            else:
                schedule.body.block.add_op(te.ComputeInlineOp(compute.results[0]))
        stages = [Stage(compute, schedule) for compute in stored]
        if len(returned) == 1 and len(stages) > 1 and stages[-1].op in returned:
            if band is not None and (layers := layers_of(stages)):
                schedule_chain(layers, band, self.target)
                return
            stages = self._schedule_anchor(stages)
        for stage in stages:
            schedule_alone(stage, self.target)

    def _schedule_anchor(self, stages: list[Stage]) -> list[Stage]:
        """Schedule the last reduction with the output, if it can be. Returns the other stages."""
        *others, anchor, output = stages
        if (rest := schedule_winograd(stages, self.target)) is not None:
            return rest
        if not anchor.op.is_reduction or not _follows(output.op, anchor.op):
            return stages
        shape, final, reads = anchor.op.shape, output.op.shape, anchor.op.reads
        packed = len(reads) == 2 and len(shape) >= 3 and isinstance(shape[-1], int)
        flat = len(shape) == 4 and (shape[:2], shape[-1]) == (final[:2], final[-1])
        if anchor.tag == Tag.CONV and packed and len(shape) >= 4 and (shape == final or flat):
            staged = others and others[-1].tag == Tag.STAGING and _only_reader(others[-1], anchor)
            schedule_conv(output, anchor, others.pop() if staged else None, self.target)
        elif shape != final:
            return stages
        else:
            schedule_tiled(output, anchor, self.target)
        return others


@dataclass(frozen=True)
class DefaultSchedulePass(ModulePass):
    """Add a `te.schedule` to each kernel that has none."""

    name = "te-default-schedule"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in filter(_needs_schedule, functions(op)):
            if SKETCH in (knobs := knobs_of(kernel)):
                apply_sketch(kernel, knobs)  # it replaces stages, which a walker would still visit
            elif (gpu := target_of(op).gpu) and not _registered(kernel):
                with choosing(kernel):
                    schedule_for_gpu(kernel, gpu)  # and so does this
        rewrite(op, ScheduleKernel(target_of(op)), repeat=False)
