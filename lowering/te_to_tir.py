"""Apply each kernel's schedule, and write out the loops."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import relay, te, tir
from stepwell.dialects.locations import describe
from stepwell.lowering.host import lower_graphs
from stepwell.lowering.loops.bounds import infer_bounds
from stepwell.lowering.loops.nests import NestBuilder
from stepwell.lowering.loops.replay import replay
from stepwell.lowering.signatures import BufferFunction, holds_stages
from stepwell.passes.compiled import Compiled
from stepwell.passes.rewriting import rewrite
from stepwell.support.errors import IRError, ScheduleError

_EARLIER_PASSES: dict[type[Operation], str] = {
    te.ComputeInlineOp: "te-inline",
    **dict.fromkeys((te.CacheReadOp, te.CacheWriteOp, te.RfactorOp), "te-add-stages"),
}


def _declaration(kernel: func.FuncOp, compiled: Compiled) -> func.FuncOp:
    """With the signature that its code has, which calls will have too once they are low TIR."""
    tensors = (*kernel.function_type.inputs, *kernel.function_type.outputs)
    types: list[Attribute] = [
        tir.BufferType([t.size], t.dtype) for t in tensors if isinstance(t, relay.TensorType)
    ]
    if compiled.workspace:
        types.append(tir.byte_buffer(compiled.workspace))
    types += [IndexType()] * len(compiled.symbols)
    declaration = func.FuncOp.external(kernel.sym_name.data, types, [])
    declaration.attributes = dict(kernel.attributes)
    return declaration


class LowerKernel(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: func.FuncOp, rewriter: PatternRewriter) -> None:
        if compiled := Compiled.of(op):
            rewriter.replace(op, _declaration(op, compiled))
            return
        if not holds_stages(op):
            return
        for inner in op.body.block.ops:
            if not isinstance(inner, te.StageOp | te.StateOp | te.ScheduleOp | func.ReturnOp):
                raise IRError(f"{describe(inner)}: a kernel can hold only stages and a schedule")
            for primitive in inner.body.ops if isinstance(inner, te.ScheduleOp) else ():
                if needed := _EARLIER_PASSES.get(type(primitive)):
                    raise ScheduleError(f"{describe(primitive)}: must be applied by {needed} first")
        lowered = BufferFunction(op)
        buffers = lowered.inputs | dict(zip(lowered.results, lowered.outputs, strict=True))
        if len(buffers) != len(lowered.block.args):
            raise IRError(f"{describe(op)}: each result must come from a stage of its own")
        stages = replay(op.body.block)
        infer_bounds(stages)
        nests = NestBuilder(stages, buffers)
        for stage in stages:
            if stage.site is None:
                nests.emit_stage(stage, lowered.block)
        rewriter.replace(op, lowered.finished())


@dataclass(frozen=True)
class TeToTirPass(ModulePass):
    """Lower each kernel from tensor expressions to loops, and each graph to calls on buffers."""

    name = "te-to-tir"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        lower_graphs(op)  # first, while its calls can see tensor kernels
        rewrite(op, LowerKernel(), repeat=False)
