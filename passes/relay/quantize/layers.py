"""Recognising a layer: an op that can run in integers, with the bias and clipping that follow."""

import math
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, SSAValue

from stepwell.dialects import relay
from stepwell.dialects.locations import fused, node_names
from stepwell.passes.relay.fold_scales import is_per_channel
from stepwell.passes.relay.weight_only import WeightOnly

Anchor: TypeAlias = relay.ConvOp | relay.MatmulOp | relay.AddOp


@dataclass(frozen=True, eq=False)
class Layer:
    """`clip(anchor + bias, low, high)`, where only the result is used elsewhere."""

    anchor: Anchor
    epilogue: tuple[relay.RelayOp, ...]
    bias: SSAValue | None
    low: float
    high: float

    @property
    def kind(self) -> str:
        return {relay.ConvOp: "conv", relay.MatmulOp: "dense", relay.AddOp: "add"}[
            type(self.anchor)
        ]

    @property
    def weight(self) -> SSAValue | None:
        return None if isinstance(self.anchor, relay.AddOp) else self.anchor.operands[1]

    @property
    def inputs(self) -> tuple[SSAValue, ...]:
        """The activations, which are the anchor's first operands."""
        return tuple(self.anchor.operands[: 2 if self.weight is None else 1])

    @property
    def result(self) -> SSAValue:
        return (self.anchor, *self.epilogue)[-1].result

    @property
    def terms(self) -> int:
        """How many products each result sums."""
        shape = self.anchor.input_types[1].static_shape
        return math.prod(shape[1:]) if isinstance(self.anchor, relay.ConvOp) else shape[0]

    @property
    def location(self) -> LocationAttr:
        return fused(op.location for op in (self.anchor, *self.epilogue))

    @property
    def names(self) -> list[str]:
        return node_names(self.location)


def find_layers(block: Block, weight_only: WeightOnly) -> list[Layer]:
    """A layer for each product of an activation, and each sum of two, in program order."""
    layers = []
    for op in block.ops:
        if isinstance(op, Anchor) and op.result not in weight_only:
            if not isinstance(op, relay.AddOp) or not any(v in weight_only for v in op.operands):
                layers.append(_extend(op, weight_only))
    return layers


def _extend(anchor: Anchor, weight_only: WeightOnly) -> Layer:
    epilogue: list[relay.RelayOp] = []
    value, bias, low, high = anchor.result, None, -math.inf, math.inf
    while isinstance(op := value.get_user_of_unique_use(), relay.ElementwiseOp):
        other = next((operand for operand in op.operands if operand is not value), value)
        limit = 0.0 if isinstance(op, relay.ReluOp) else _number(other)
        if op.type != anchor.type:
            break
        if isinstance(op, relay.AddOp) and not epilogue and _is_bias(other, anchor, weight_only):
            bias = other
        elif isinstance(op, relay.ReluOp | relay.MaximumOp) and not math.isnan(limit):
            low, high = max(low, limit), max(high, limit)
        elif isinstance(op, relay.MinimumOp) and not math.isnan(limit):
            low, high = min(low, limit), min(high, limit)
        else:
            break
        epilogue.append(op)
        value = op.result
    return Layer(anchor, tuple(epilogue), bias, low, high)


def _is_bias(value: SSAValue, anchor: Anchor, weight_only: WeightOnly) -> bool:
    if isinstance(anchor, relay.AddOp):
        return False
    return value in weight_only and is_per_channel(value, anchor)


def _number(value: SSAValue) -> float:
    """The value of a scalar constant; NaN for anything else."""
    if isinstance(op := value.owner, relay.ConstantOp) and op.type.size == 1:
        return float(op.array.item())
    return math.nan
