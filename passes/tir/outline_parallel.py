"""Turn each outermost parallel loop into a task function and a `tir.launch` of it."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import IndexType, ModuleOp, StringAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint
from xdsl.traits import SymbolTable

from stepwell.dialects import tir
from stepwell.dialects.locations import describe
from stepwell.dialects.module import ancestors, fresh_name, functions
from stepwell.passes.rewriting import rewrite
from stepwell.passes.tir.capturing import capture
from stepwell.passes.tir.scopes import is_in_parallel_loop, is_parallel_loop
from stepwell.support.errors import IRError
from stepwell.support.index import variable


def _starts_threads(op: Operation) -> bool:
    if isinstance(op, func.CallOp) and (callee := SymbolTable.lookup_symbol(op, op.callee)):
        return any(is_parallel_loop(inner) or _starts_threads(inner) for inner in callee.walk())
    return isinstance(op, tir.LaunchOp)


@dataclass
class OutlineLoop(RewritePattern):
    names: set[str]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tir.ForOp, rewriter: PatternRewriter) -> None:
        if not is_parallel_loop(op) or is_in_parallel_loop(op):
            return
        for inner in op.body.walk():
            if _starts_threads(inner):
                raise IRError(f"{describe(inner)}: cannot start threads inside a parallel loop")
            if isinstance(inner, tir.ForOp) and is_parallel_loop(inner):
                inner.loop_kind = StringAttr(tir.LoopKind.SERIAL.value)
        parent = next(outer for outer in ancestors(op) if isinstance(outer, func.FuncOp))
        name = fresh_name(f"{parent.sym_name.data}.task", self.names)
        task, captured = _task(name, op, rewriter)
        rewriter.insert(task, InsertPoint.before(parent))
        begin, end = (rewriter.insert(tir.IndexOp(bound)).result for bound in op.indices)
        rewriter.replace(op, tir.LaunchOp(name, begin, end, captured))


def _task(
    name: str, loop: tir.ForOp, rewriter: PatternRewriter
) -> tuple[func.FuncOp, list[SSAValue]]:
    scratches = [op for op in loop.body.walk() if isinstance(op, tir.ScratchOp)]
    scratch_bytes = max((op.result.type.static_bytes for op in scratches), default=0)
    block = Block(arg_types=[IndexType(), IndexType(), tir.byte_buffer(scratch_bytes)])
    begin, end, scratch = block.args
    begin.name_hint, end.name_hint, scratch.name_hint = "begin", "end", "scratch"
    for op in scratches:
        rewriter.replace(op, [], [scratch])
    body = loop.body.detach_block(loop.body.block)
    block.add_ops(
        [tir.ForOp(variable(begin), variable(end), tir.LoopKind.SERIAL, body), func.ReturnOp()]
    )
    region = Region(block)
    captured = capture(region, block)
    return func.FuncOp(name, (block.arg_types, []), region, "private"), captured


@dataclass(frozen=True)
class OutlineParallelPass(ModulePass):
    """Hand parallel loops to the thread pool. One inside another runs serially."""

    name = "tir-outline-parallel"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, OutlineLoop({f.sym_name.data for f in functions(op)}), repeat=False)
