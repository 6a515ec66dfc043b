"""Switching a kernel's 3 x 3 convolution between the direct algorithm and Winograd's tiles.

Each wants its weights in another form. That form is made in `relay.prepare`, so a switch is
possible only if every call passes a parameter whose taps can still be found there.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.builder import Builder
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from stepwell.dialects import relay
from stepwell.dialects.module import fresh_name
from stepwell.dialects.relay.builder import Tensor
from stepwell.passes.relay.fuse_chains import can_pool_tiles
from stepwell.passes.relay.use_winograd import (
    is_weight_transform,
    layer_of,
    suits_winograd,
    transformed_weight,
)
from stepwell.support.winograd import TAPS
from stepwell.targets.target import CpuTarget
from stepwell.targets.winograd import ranked_tiles

Tile: TypeAlias = tuple[int, int] | None
"""None is the direct algorithm."""


@dataclass(frozen=True)
class Convolution:
    """The one convolution of a kernel, which either algorithm could compute."""

    kernel: FuncOp
    op: relay.PackedConvOp | relay.WinogradConvOp
    position: int
    """Of its weights, among the kernel's arguments."""
    followers: Sequence[relay.RelayOp]
    """The kernel's later anchors."""

    @staticmethod
    def of(kernel: FuncOp) -> "Convolution | None":
        ops = (op for op in kernel.body.ops if isinstance(op, relay.RelayOp))
        anchors = [op for op in ops if op.FUSION is relay.FusionKind.ANCHOR]
        if len(anchors) not in (1, 2):
            return None
        if not isinstance(op := anchors[0], relay.PackedConvOp | relay.WinogradConvOp):
            return None
        if isinstance(op, relay.PackedConvOp) and not suits_winograd(op):
            return None
        if not isinstance(weight := op.operands[1], BlockArgument) or not weight.has_one_use():
            return None
        return Convolution(kernel, op, weight.index, anchors[1:])

    @property
    def tile(self) -> Tile:
        if isinstance(self.op, relay.WinogradConvOp):
            return self.op.tile[0], self.op.tile[1]
        return None

    @property
    def direct_shape(self) -> list[int]:
        *_, inputs, lanes = self.op.input_types[1].static_shape
        return [layer_of(self.op).blocks, TAPS, TAPS, inputs, lanes]

    def choices(self, target: CpuTarget) -> list[Tile]:
        """The most promising first."""
        return [
            tile
            for tile in ranked_tiles(layer_of(self.op), target)
            if tile is None or all(can_pool_tiles(op, tile) for op in self.followers)
        ]

    def switch_kernel(self, tile: Tile) -> None:
        """Afterwards this object is out of date, and the calls need other weights."""
        blocks, _, _, inputs, lanes = shape = self.direct_shape
        if tile is not None:
            shape = [*(size + TAPS - 1 for size in tile), blocks, inputs, lanes]
        type_ = self.op.input_types[1].with_shape(shape)
        weight = Rewriter.replace_value_with_new_type(self.kernel.args[self.position], type_)
        if tile is None:
            new: relay.RelayOp = relay.PackedConvOp(self.op.operands[0], weight, self.op.windows)
        else:
            new = relay.WinogradConvOp(self.op.operands[0], weight, self.op.windows)
        new.location = self.op.location
        Rewriter.replace_op(self.op, new)
        self.kernel.update_function_type()

    def source_of(self, call: relay.CallOp, prepare: relay.PrepareOp | None) -> SSAValue | None:
        """This call's weights in `prepare`, before any transform; None if they are not there."""
        param = call.operands[self.position].owner
        if prepare is None or not isinstance(param, relay.ParamOp):
            return None
        (value,) = (op.value for op in prepare.definitions if op.key == param.key)
        if self.tile is None:
            return value
        if isinstance(reshape := value.owner, relay.ReshapeOp):
            if isinstance(product := reshape.input.owner, relay.MatmulOp):
                if is_weight_transform(product.operands[0], self.tile):
                    return product.operands[1]
        return None

    def switch(self, tile: Tile, calls: Sequence[relay.CallOp], prepare: relay.PrepareOp) -> None:
        """Change the kernel, and give each call its weights in the new form."""
        builder, (blocks, *_, inputs, lanes) = (
            Builder(InsertPoint.at_end(prepare.body.block)),
            self.direct_shape,
        )
        taken = {definition.key.data for definition in prepare.definitions}
        for call in calls:
            source, old = self.source_of(call, prepare), call.operands[self.position].owner
            assert source is not None and isinstance(old, relay.ParamOp)
            weight = Tensor(builder, source)
            if self.tile is not None:
                weight = weight.reshape([TAPS, TAPS, blocks, inputs, lanes])
                weight = weight.transpose([2, 0, 1, 3, 4])
            weight = weight if tile is None else transformed_weight(weight, tile)
            builder.insert(
                relay.DefineParamOp(key := fresh_name(old.key.data, taken), weight.value)
            )
            param = relay.ParamOp(key, weight.type)
            param.location = old.location
            Rewriter.insert_op(param, InsertPoint.before(call))
            call.operands[self.position] = param.result
        self.switch_kernel(tile)
