"""Compute 3 x 3 convolutions by Winograd's algorithm, where the target's cost model prefers it.

A tile of 4 x 4 outputs takes 36 multiplications for each pair of channels, instead of 144. The
price is two transforms, weights four times as large, and about ten times the rounding error.
"""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import relay
from stepwell.dialects.module import target_of
from stepwell.dialects.relay.builder import Tensor
from stepwell.passes.relay.matching import has_fixed_images
from stepwell.passes.relay.weight_only import WeightOnly
from stepwell.passes.rewriting import rewrite
from stepwell.support.errors import StepwellError
from stepwell.support.winograd import TAPS, TILE_SIZES, weight_transform
from stepwell.targets.target import CpuTarget
from stepwell.targets.winograd import Layer, choose_tile


def transformed_weight(weight: Tensor, tile: tuple[int, int]) -> Tensor:
    blocks, _, _, inputs, lanes = weight.dims
    both = weight.constant(weight_transform(tile))
    taps = weight.transpose([1, 2, 0, 3, 4]).reshape([TAPS * TAPS, blocks * inputs * lanes])
    points = (size + TAPS - 1 for size in tile)
    return both.apply(relay.MatmulOp, taps).reshape([*points, blocks, inputs, lanes])


def is_weight_transform(value: SSAValue, tile: tuple[int, int]) -> bool:
    matrix = weight_transform(tile).astype(np.float32)
    return isinstance(op := value.owner, relay.ConstantOp) and np.array_equal(op.array, matrix)


def suits_winograd(op: relay.PackedConvOp) -> bool:
    x, weight = op.input_types
    plain = [(w.kernel, w.stride, w.dilation) for w in op.windows] == [(TAPS, 1, 1)] * 2
    same_lanes = x.dtype == np.float32 and x.shape[-1] == weight.shape[-1]
    return plain and same_lanes and op.groups.data == 1 and has_fixed_images(op)


def layer_of(op: relay.PackedConvOp | relay.WinogradConvOp) -> Layer:
    """A symbolic batch counts as one image."""
    images = batch if isinstance(batch := op.type.shape[0], int) else 1
    blocks, height, width, _ = op.type.with_shape(op.type.shape[1:]).static_shape
    return Layer(images, op.input_types[1].static_shape[-2], blocks, height, width)


@dataclass
class UseWinograd(RewritePattern):
    target: CpuTarget
    tile: int | None
    weight_only: WeightOnly

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.PackedConvOp, rewriter: PatternRewriter) -> None:
        if not suits_winograd(op) or op.weight not in self.weight_only:
            return
        x, weight = (Tensor(rewriter, operand) for operand in op.operands)
        if tile := (self.tile, self.tile) if self.tile else choose_tile(layer_of(op), self.target):
            result = x.apply(relay.WinogradConvOp, transformed_weight(weight, tile), op.windows)
            rewriter.replace(op, [], [result.value])


@dataclass(frozen=True)
class UseWinogradPass(ModulePass):
    """Turn packed 3 x 3 convolutions into `relay.winograd_conv` where that is faster."""

    name = "relay-use-winograd"
    tile: int | None = None
    """2, 4 or 6 gives every such convolution this tile, whatever it costs."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.tile not in (None, *TILE_SIZES):
            raise StepwellError(f"{self.name}: tile must be one of {TILE_SIZES}, not {self.tile}")
        rewrite(op, UseWinograd(target_of(op), self.tile, WeightOnly()), repeat=False)
