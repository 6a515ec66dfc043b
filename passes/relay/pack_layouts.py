"""Move convolutions and matrix products to packed layouts, with one vector of outputs innermost.

Each op is wrapped in `relay.pack` and `relay.unpack`, so the rewrite is local and the rest of the
graph sees plain tensors. `relay-propagate-layouts` then removes most of the wrapping.
"""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import relay
from stepwell.dialects.module import target_of
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.transformer import BatchMatmulOp
from stepwell.dialects.types import Shape
from stepwell.passes.relay.matching import is_empty
from stepwell.passes.relay.weight_only import WeightOnly
from stepwell.passes.rewriting import rewrite
from stepwell.targets.target import CpuTarget

_CHANNELS = [1]


def _is_packable(op: relay.RelayOp) -> bool:
    weight = op.input_types[1]
    return not weight.symbols and weight.size != 0 and op.type.dtype.kind == "f"


@dataclass
class PackConv(RewritePattern):
    target: CpuTarget
    weight_only: WeightOnly

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.ConvOp, rewriter: PatternRewriter) -> None:
        if not _is_packable(op) or op.result in self.weight_only:
            return
        x, weight = (Tensor(rewriter, operand) for operand in op.operands)
        lanes, groups = self.target.lanes(x.dtype.itemsize), op.groups.data
        if groups > 1 and weight.dims[:2] == (groups, 1):
            filters = weight.reshape((groups, *weight.dims[2:])).pack([0], [lanes])
            y = x.pack(_CHANNELS, [lanes]).apply(relay.DepthwiseConvOp, filters, op.windows)
            result = y.unpack(_CHANNELS, op.type.shape)
        else:
            result = self._pack_dense(op, x, weight, lanes)
        rewriter.replace(op, [], [result.value])

    def _pack_dense(self, op: relay.ConvOp, x: Tensor, weight: Tensor, lanes: int) -> Tensor:
        groups, (outputs, inputs, *kernel) = op.groups.data, weight.dims
        per_group = outputs // groups
        # A block of outputs may not span two groups, so each group is rounded up to whole blocks.
        block = lanes if groups == 1 else min(lanes, 1 << (per_group - 1).bit_length())
        spare = -per_group % block if groups > 1 else 0
        if spare:
            grouped = weight.reshape((groups, per_group, inputs, *kernel)).pad({1: (0, spare)})
            weight = grouped.reshape((groups * (per_group + spare), inputs, *kernel))
        filters = weight.transpose([0, *range(2, weight.rank), 1]).pack([0], [block])

        # Inputs are read singly, so any block serves. An image's few planes stay as they are.
        aligned = inputs % lanes == 0 or (groups == 1 and inputs > lanes // 2)
        data = x.pack(_CHANNELS, [lanes if aligned else 1])
        y = data.apply(relay.PackedConvOp, filters, op.windows, groups)
        batch, _, *sizes = op.type.shape
        y = y.unpack(_CHANNELS, (batch, weight.dims[0], *sizes))
        if spare:
            y = y.reshape((batch, groups, per_group + spare, *sizes)).slice({2: range(per_group)})
        return y.reshape(op.type.shape)


def panel_width(matrix: Tensor, target: CpuTarget) -> int:
    """Whole vectors, as many as leave registers for about six rows of accumulators."""
    lanes = target.lanes(matrix.dtype.itemsize)
    most, columns = target.vector_registers // 8, matrix.shape[-1]
    vectors = math.ceil(columns / lanes) if isinstance(columns, int) else most
    panels = math.ceil(vectors / most)
    return math.ceil(vectors / panels) * lanes


def with_batch(matrices: Tensor, batch: Shape) -> Tensor:
    return matrices.with_rank(len(batch) + 2).broadcast_to([*batch, *matrices.shape[-2:]])


def batch_matmul(a: Tensor, b: Tensor, target: CpuTarget) -> Tensor:
    batch = relay.broadcast_shapes([a.shape[:-2], b.shape[:-2]])
    return with_batch(a, batch).apply(BatchMatmulOp, with_batch(b, batch), panel_width(b, target))


@dataclass
class PackMatmul(RewritePattern):
    target: CpuTarget
    weight_only: WeightOnly

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.MatmulOp, rewriter: PatternRewriter) -> None:
        a, b = (Tensor(rewriter, operand) for operand in op.operands)
        if b.type.size == 0 or b.dtype.kind != "f" or op.result in self.weight_only:
            return
        if b.rank == 2 and b.value in self.weight_only:
            columns = b.transpose([1, 0]).pack([0], [self.target.lanes(b.dtype.itemsize)])
            y = a.apply(relay.PackedMatmulOp, columns).unpack([a.rank - 1], op.type.shape)
            rewriter.replace(op, [], [y.value])
        elif not is_empty(op):
            rewriter.replace(op, [], [batch_matmul(a, b, self.target).value])


@dataclass(frozen=True)
class PackLayoutsPass(ModulePass):
    """Block the channels of convolutions and matrix products by the target's vector length."""

    name = "relay-pack-layouts"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target, weight_only = target_of(op), WeightOnly()
        rewrite(op, PackConv(target, weight_only), PackMatmul(target, weight_only), repeat=False)
