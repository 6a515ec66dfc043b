"""Turn loops that accumulate products of input and weight tiles into GEMM instructions."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import tir, vta
from stepwell.passes.rewriting import rewrite
from stepwell.passes.vta.nests import Affine, Nest, loads_behind, memory_of
from stepwell.targets.vta.config import Memory


def _widened_load(value: SSAValue) -> tir.LoadOp | None:
    if isinstance(cast := value.owner, tir.CastOp) and not cast.unsigned:
        if isinstance(load := cast.input.owner, tir.LoadOp):
            return load
    return None


def _operands(store: tir.StoreOp) -> list[tir.LoadOp] | None:
    """The loads of `acc + i32(inp) * i32(wgt)`, in that order."""
    if not isinstance(add := store.value.owner, arith.AddiOp):
        return None
    for total, term in ((add.lhs.owner, add.rhs.owner), (add.rhs.owner, add.lhs.owner)):
        if isinstance(total, tir.LoadOp) and isinstance(term, arith.MuliOp):
            factors = {memory_of(x): x for x in map(_widened_load, term.operands) if x is not None}
            if factors.keys() == {Memory.INP, Memory.WGT}:
                return [total, factors[Memory.INP], factors[Memory.WGT]]
    return None


def _take_tile_product(nest: Nest, affine: Affine) -> None:
    """Take out the three axes of `acc[b, o] += inp[b, k] * wgt[o, k]`."""
    batch, block = nest.config.batch, nest.config.block
    for extent, strides in ((batch, (block, block, 0)), (block, (1, 0, block)), (block, (0, 1, 1))):
        found = [a for a in affine.axes if (a.extent, a.strides) == (extent, strides)]
        if extent > 1 and not found:
            nest.refuse(
                f"its loops do not include a whole product of a {batch} x {block} input tile and "
                f"a {block} x {block} weight tile, as out[b, o] += inp[b, k] * wgt[o, k]; "
                "tensorize those three loops with env.gemm"
            )
        if extent > 1:
            affine.axes.remove(found[-1])


class RecognizeProduct(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tir.StoreOp, rewriter: PatternRewriter) -> None:
        if not {Memory.INP, Memory.WGT} & set(map(memory_of, [op, *loads_behind(op.value)])):
            return
        nest, loads = Nest(op), _operands(op)
        if memory_of(op) is not Memory.ACC:
            nest.refuse("the input and weight buffers can only be filled by a copy from DRAM")
        if loads is None or nest.affine([op]) != nest.affine(loads[:1]):
            nest.refuse(
                "the input and weight buffers can only be read by a sum of "
                "inp.astype(acc_dtype) * wgt.astype(acc_dtype)"
            )
        affine, into = nest.affine(loads), nest.replace(rewriter)
        _take_tile_product(nest, affine)
        bases, levels = nest.kernel_levels(affine)
        nonempty = into.unless_empty(level.extent for level in levels)
        nonempty.add(vta.GemmOp.of(affine.buffers, bases, levels))
        into.finish()


@dataclass(frozen=True)
class RecognizeGemmPass(ModulePass):
    """Turn sums of products of tiles into `vta.gemm`."""

    name = "vta-recognize-gemm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, RecognizeProduct(), repeat=False)
