"""Pack products of 8-bit integers for the fastest instruction that is exact for their weights.

As in `relay-pack-layouts`, each is wrapped in `relay.pack` and `relay.unpack`. An instruction on
bytes cannot subtract a zero point, so that is taken out of the sum:
`sum((x - zero) * w) = sum(x * w) - zero * sum(w)`.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeGuard

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import relay
from stepwell.dialects.module import target_of
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.integer import BoundedOp, DotConvOp, DotMatmulOp
from stepwell.passes.relay.matching import is_empty
from stepwell.passes.relay.quantize.sink_dequantize import selected_operands
from stepwell.passes.relay.weight_only import WeightOnly
from stepwell.passes.relay.weight_values import WeightReadingPass, value_of
from stepwell.passes.rewriting import rewrite
from stepwell.reference import Weights
from stepwell.targets.dots import Dot, block_lanes, dots_of
from stepwell.targets.target import CpuTarget

_CHANNELS = [1]


class _Centred(NamedTuple):
    """`bytes - zero`, where the zero point is an int32 that the bytes' type can hold."""

    bytes: SSAValue
    zero: SSAValue | None


def _bytes_of(value: SSAValue) -> SSAValue | None:
    """The int8 or uint8 tensor with the same numbers. Only a cast that widens keeps them."""
    op = value.owner
    widens = isinstance(op, relay.CastOp) and np.can_cast(op.input_types[0].dtype, op.type.dtype)
    source = op.input if isinstance(op, relay.CastOp) and widens else value
    return source if relay.tensor_type(source).dtype.name in ("int8", "uint8") else None


def _centred(value: SSAValue) -> _Centred | None:
    if source := _bytes_of(value):
        return _Centred(source, None)
    if not isinstance(op := value.owner, relay.SubtractOp) or not (source := _bytes_of(op.lhs)):
        return None
    dtype = relay.tensor_type(source).dtype
    if isinstance(constant := op.rhs.owner, relay.ConstantOp):
        fits = np.array_equal(constant.array, constant.array.astype(dtype))
    else:
        fits = (zero := _bytes_of(op.rhs)) is not None and relay.tensor_type(zero).dtype == dtype
    return _Centred(source, op.rhs) if fits and op.input_types[0] == op.type else None


def _is_rectified(value: SSAValue) -> bool:
    """Whether it is int8 and never negative, as the result of a layer that ends in ReLU is."""
    pending, seen = [value], {value}
    while pending:
        op = pending.pop().owner
        if isinstance(op, relay.ReluOp) or (
            isinstance(op, relay.RequantizeOp) and op.low.data >= 0
        ):
            continue
        if not (sources := set(selected_operands(op))):
            return False
        pending += sources - seen
        seen |= sources
    return relay.tensor_type(value).dtype == np.int8


@dataclass
class PackProduct(RewritePattern):
    target: CpuTarget
    weights: Weights
    weight_only: WeightOnly

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: relay.ConvOp | relay.MatmulOp, rewriter: PatternRewriter
    ) -> None:
        if op.type.dtype != "int32" or is_empty(op):
            return
        data, weight = _centred(op.operands[0]), Tensor(rewriter, op.operands[1])
        if data is None or op.result in self.weight_only or weight.value not in self.weight_only:
            return
        if isinstance(op, relay.MatmulOp) and weight.rank != 2:
            return
        if data.zero is not None and relay.tensor_type(data.zero).size != 1:
            return
        x = Tensor(rewriter, data.bytes)
        if _is_depthwise(op):
            result = self._depthwise(op, Tensor(rewriter, op.operands[0]), weight)
        elif dot := self._choose_dot(data, weight.value):
            zero = x.constant(0, "int32") if data.zero is None else Tensor(rewriter, data.zero)
            result = self._product(op, dot, x, zero.reshape(()), weight)
        else:
            return
        rewriter.replace(op, [], [result.value])

    def _choose_dot(self, data: _Centred, weight: SSAValue) -> Dot | None:
        dtype = relay.tensor_type(weight).dtype
        if (array := value_of(weight, self.weights)) is not None:
            low, high = int(array.min()), int(array.max())
        elif dtype == "int32" and _centred(weight):
            low, high = -255, 255
        else:
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        rectified = data.zero is None and _is_rectified(data.bytes)
        usable = (d for d in dots_of(self.target) if rectified or not d.needs_rectified)
        exact = (d for d in usable if d.weight_limits[0] <= low and high <= d.weight_limits[1])
        return next(exact, None)

    def _depthwise(self, op: relay.ConvOp, x: Tensor, weight: Tensor) -> Tensor:
        """It sums no channels, so no instruction suits it, and it runs on vectors of int32."""
        lanes = [block_lanes(self.target)]
        filters = weight.astype("int32").reshape((op.groups.data, *weight.dims[2:]))
        data = x.astype("int32").pack(_CHANNELS, lanes)
        y = data.apply(relay.DepthwiseConvOp, filters.pack([0], lanes), op.windows)
        return y.unpack(_CHANNELS, op.type.shape)

    def _product(
        self, op: relay.ConvOp | relay.MatmulOp, dot: Dot, x: Tensor, zero: Tensor, weight: Tensor
    ) -> Tensor:
        x, zero = _converted(x, zero, dot)
        (low, high), possible = dot.weight_limits, np.iinfo(weight.dtype)
        if possible.min < low or high < possible.max:
            weight = weight.apply(BoundedOp, low, high)
        weight, lanes = weight.astype(dot.weight), block_lanes(self.target)
        if isinstance(op, relay.ConvOp):
            y = _conv(op, dot, x, zero.astype(x.dtype), weight, lanes)
            summed, channels = range(1, weight.rank), (weight.dims[0], *[1] * op.spatial_rank)
        else:
            columns = _packed_weight(weight.transpose([1, 0]), dot, lanes)
            rows = x.pad({x.rank - 1: (0, -weight.dims[0] % dot.group)})
            y = rows.apply(DotMatmulOp, columns, dot.is_narrow).unpack([x.rank - 1], op.type.shape)
            summed, channels = range(1), weight.dims[1:]
        if (known := value_of(zero.value, {})) is not None and known == 0:
            return y
        return y + weight.astype("int32").reduce("sum", summed).reshape(channels) * -zero


def _is_depthwise(op: relay.RelayOp) -> TypeGuard[relay.ConvOp]:
    if not isinstance(op, relay.ConvOp):
        return False
    return op.groups.data > 1 and op.input_types[1].shape[:2] == (op.groups.data, 1)


def _converted(x: Tensor, zero: Tensor, dot: Dot) -> tuple[Tensor, Tensor]:
    """The same differences `x - zero`, with `x` of the type that the instruction takes."""
    if dot.data == "int16":
        return x.astype(dot.data) - zero.astype(dot.data), zero.constant(0)
    if dot.data == x.dtype:
        return x, zero
    shift = 128 if dot.data == "uint8" else -128
    return x.astype(dot.data) + shift, zero + shift


def _packed_weight(weight: Tensor, dot: Dot, lanes: int) -> Tensor:
    """From `[outputs, *kernel, inputs]`. Spare inputs get zeros, whatever they are to meet."""
    last = weight.rank - 1
    return weight.pad({last: (0, -weight.dims[last] % dot.group)}).pack(
        [0, last], [lanes, dot.group]
    )


def _conv(
    op: relay.ConvOp, dot: Dot, x: Tensor, fill: Tensor, weight: Tensor, lanes: int
) -> Tensor:
    weight, groups = _merge_groups(weight, op.groups.data, lanes, dot.group)
    filters = _packed_weight(weight.transpose([0, *range(2, weight.rank), 1]), dot, lanes)
    channels = weight.dims[1] * groups
    block = lanes if channels > lanes // 2 else channels + -channels % dot.group
    widths = {axis: (w.before, w.after) for axis, w in enumerate(op.windows, 2)}
    windows = [replace(window, before=0, after=0) for window in op.windows]
    padded = x.pack(_CHANNELS, [block]).pad(widths, fill)
    y = padded.apply(DotConvOp, filters, windows, groups, dot.is_narrow)
    return y.unpack(_CHANNELS, op.type.shape)


def _merge_groups(weight: Tensor, groups: int, lanes: int, group: int) -> tuple[Tensor, int]:
    """Join groups, with zeros between them, until each fills whole blocks and instructions."""
    total, inputs, *kernel = weight.dims
    outputs = total // groups
    fitting = (
        count
        for count in range(1, groups)
        if groups % count == 0 and outputs * count % lanes == 0 and inputs * count % group == 0
    )
    if (count := next(fitting, groups)) == 1:
        return weight, groups
    apart = weight.reshape((groups // count, count, outputs, 1, inputs * math.prod(kernel)))
    members = weight.constant(range(count), "int32")
    own = members.reshape((count, 1, 1, 1)).apply(relay.EqualOp, members.reshape((count, 1)))
    return own.where(apart, 0).reshape((total, count * inputs, *kernel)), groups // count


@dataclass
class MergeOffsets(RewritePattern):
    """(y + a) + b -> y + (a + b), for the zero point's share and the bias"""

    weight_only: WeightOnly

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: relay.AddOp | relay.RequantizeOp, rewriter: PatternRewriter
    ) -> None:
        inner, bias, *rest = op.operands[0].owner, *op.operands[1:]
        if not isinstance(inner, relay.AddOp) or inner.type.dtype != "int32":
            return
        constant = inner.rhs in self.weight_only and bias in self.weight_only
        if constant and isinstance(inner.lhs.owner, relay.UnpackOp) and inner.result.has_one_use():
            offset = Tensor(rewriter, inner.rhs) + Tensor(rewriter, bias)
            rewriter.replace(op, op.with_operands([inner.lhs, offset.value, *rest]))


@dataclass(frozen=True)
class PackDotsPass(WeightReadingPass):
    """Pack integer convolutions and matrix products for the target's dot-product instructions."""

    name = "relay-pack-dots"

    def apply_with(self, module: ModuleOp, weights: Weights) -> None:
        weight_only = WeightOnly()
        packing = PackProduct(target_of(module), weights, weight_only)
        rewrite(module, packing, MergeOffsets(weight_only), repeat=False)
