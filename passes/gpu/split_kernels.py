"""Part the code that runs on the device from the host code that launches it."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Region
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from stepwell.dialects import tir
from stepwell.dialects.locations import describe
from stepwell.dialects.module import SYMBOLS, ancestors, fresh_name, functions, names_attribute
from stepwell.dialects.tir.gpu import GPU_KERNEL, Grid, is_gpu_loop
from stepwell.passes.rewriting import rewrite
from stepwell.passes.tir.capturing import capture
from stepwell.support.errors import IRError


@dataclass
class OutlineGrid(RewritePattern):
    names: set[str]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tir.ForOp, rewriter: PatternRewriter) -> None:
        *between, host, _ = (None, *ancestors(op))
        assert isinstance(host, func.FuncOp)
        if not is_gpu_loop(op) or any(map(is_gpu_loop, between)) or GPU_KERNEL in host.attributes:
            return
        if Grid.at(op) is None:
            raise IRError(f"{describe(op)}: must go through gpu-unify-threads first")
        body = op.body.detach_block(op.body.block)
        nest = op.assemble([], op.indices, (), op.properties, [Region(body)])
        region, grid = Region(Block([nest, func.ReturnOp()])), Grid.at(nest)
        assert grid is not None
        captured = capture(region, grid.body, remake_scalars=True)
        # A kernel is given every size, so that its buffers' types can be checked while it runs.
        symbols = names_attribute(host, SYMBOLS) or []
        for size in host.args[len(host.args) - len(symbols) :]:
            last = region.block.insert_arg(size.type, len(region.block.args))
            if size in captured:
                earlier = region.block.args[captured.index(size)]
                earlier.replace_all_uses_with(last)
                region.block.erase_arg(earlier)
                captured.remove(size)
            captured.append(size)
        for formal, actual in zip(region.block.args, captured, strict=True):
            formal.name_hint = actual.name_hint
        name = fresh_name(f"{host.sym_name.data}.kernel", self.names)
        kernel = func.FuncOp(name, (region.block.arg_types, []), region, "private")
        kernel.attributes[GPU_KERNEL] = UnitAttr()
        if symbols:
            kernel.attributes[SYMBOLS] = host.attributes[SYMBOLS]
        rewriter.insert(kernel, InsertPoint.before(host))
        rewriter.replace(op, tir.LaunchGridOp(name, captured))


@dataclass(frozen=True)
class SplitKernelsPass(ModulePass):
    """Turn each nest of bound loops into a kernel, and a `tir.launch_grid` of it."""

    name = "gpu-split-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, OutlineGrid({f.sym_name.data for f in functions(op)}), repeat=False)
