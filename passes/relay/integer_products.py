"""Compute on the integers of a quantised model, in place of the floats that they stand for.

The importer gives every quantised layer one form: `quantize(op(dequantize(x), ...))`. A product in
that form becomes an exact sum in int32, which is then scaled once.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.linear import DequantizeLinearOp, LinearOp, QuantizeLinearOp
from stepwell.dialects.relay.views import storage_of
from stepwell.dialects.types import Array
from stepwell.passes.relay.quantize.linear import Encoding, chosen_operands, encoding_of
from stepwell.passes.relay.weight_values import WeightReadingPass, value_of
from stepwell.passes.rewriting import rewrite
from stepwell.reference import Weights

_LARGEST_TERM = 255 * 255
_LARGEST_SUM = 2**31 - 1
_SCALE_TOLERANCE = 2**-22
"""A bias's scale is a product of two others, which a quantiser may have rounded differently."""


def _dequantized(value: SSAValue) -> DequantizeLinearOp | None:
    return op if isinstance(op := value.owner, DequantizeLinearOp) else None


def _scaled(sums: Tensor, scale: Tensor) -> DequantizeLinearOp:
    return DequantizeLinearOp(sums.value, scale.value, sums.constant(0).value)


def _is_zero(array: Array | None) -> bool:
    return array is not None and not array.any()


def _is_uniform(op: LinearOp) -> bool:
    return all(type_.size == 1 for type_ in op.input_types[1:])


def _holds_bytes(op: DequantizeLinearOp) -> bool:
    return op.input_types[0].dtype.itemsize == 1


def _centred(op: DequantizeLinearOp, rewriter: PatternRewriter) -> Tensor:
    return Tensor(rewriter, op.input).astype("int32") - Tensor(rewriter, op.zero).astype("int32")


def _terms(product: relay.ConvOp | relay.MatmulOp) -> int:
    shape = product.input_types[1].static_shape
    return math.prod(shape[1:]) if isinstance(product, relay.ConvOp) else shape[-2]


class CancelQuantize(RewritePattern):
    """quantize(dequantize(q)) -> q, with one encoding"""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: QuantizeLinearOp, rewriter: PatternRewriter) -> None:
        if (source := _dequantized(op.input)) and (encoding := encoding_of(op)):
            if encoding_of(source) == encoding:
                rewriter.replace(op, [], [source.input])


class SinkDequantize(RewritePattern):
    """op(dequantize(q), ...) -> dequantize(op(q, ...)), where `op` only chooses elements"""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.RelayOp, rewriter: PatternRewriter) -> None:
        chosen = chosen_operands(op)
        sources = [source for source in map(_dequantized, chosen) if source]
        if not sources or len(sources) != len(chosen):
            return
        if (settings := self._moved_settings(op, sources, rewriter)) is not None:
            operands = [*(source.input for source in sources), *op.operands[len(sources) :]]
            type_ = relay.TensorType(op.type.shape, sources[0].input_types[0].dtype)
            moved = op.with_operands(operands, type_)
            rewriter.replace(op, [moved, DequantizeLinearOp(moved.result, *settings)])

    @staticmethod
    def _moved_settings(
        op: relay.RelayOp, sources: list[DequantizeLinearOp], rewriter: PatternRewriter
    ) -> list[SSAValue] | None:
        """The scale and zero point for the result of `op`."""
        first = sources[0]
        settings = [Tensor(rewriter, value) for value in (first.scale, first.zero)]
        encodings: set[Encoding | None] = set(map(encoding_of, sources))
        moves = op.FUSION is relay.FusionKind.MOVEMENT and len(sources) == 1
        if (moves and _is_uniform(first)) or (len(encodings) == 1 and None not in encodings):
            return [setting.reshape(()).value for setting in settings]
        if isinstance(op, relay.TransposeOp):
            return [x.with_rank(op.type.rank).transpose(op.axes.data).value for x in settings]
        if isinstance(op, relay.ReshapeOp) and all(
            x.type.size in (1, op.type.size) for x in settings
        ):
            return [x.reshape(() if x.type.size == 1 else op.type.shape).value for x in settings]
        return None


@dataclass
class MultiplyIntegers(RewritePattern):
    """product(dequantize(x), dequantize(w)) -> dequantize(product(x - x_zero, w - w_zero))"""

    bounds: dict[SSAValue, int]
    """It adds the largest magnitude that each sum can have."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: relay.ConvOp | relay.MatmulOp, rewriter: PatternRewriter
    ) -> None:
        x, weight = map(_dequantized, op.operands)
        if not x or not weight or not _holds_bytes(x) or not _holds_bytes(weight):
            return
        if op.input_types[1].symbols or _terms(op) * _LARGEST_TERM > _LARGEST_SUM:
            return
        if (scale := self._scale(op, x, weight, rewriter)) is None:
            return
        operands = [_centred(source, rewriter).value for source in (x, weight)]
        sums = Tensor.of(rewriter, op.with_operands(operands))
        self.bounds[sums.value] = _terms(op) * _LARGEST_TERM
        rewriter.replace(op, _scaled(sums, scale))

    @staticmethod
    def _scale(
        op: relay.ConvOp | relay.MatmulOp,
        x: DequantizeLinearOp,
        weight: DequantizeLinearOp,
        rewriter: PatternRewriter,
    ) -> Tensor | None:
        """The scale of the sums, if all the terms of each have the same one."""
        first, second = Tensor(rewriter, x.scale), Tensor(rewriter, weight.scale)
        if isinstance(op, relay.MatmulOp):
            summed = {*first.shape[-1:], *second.shape[-2:-1]}
            return first * second if summed <= {1} else None
        channels = second.shape[0] if second.rank == op.type.rank else 1
        if first.type.size != 1 or second.type.size != channels:
            return None
        return first.reshape(()) * second.reshape((channels, *[1] * op.spatial_rank))


class SumIntegers(RewritePattern):
    """sum(dequantize(q)) -> dequantize(sum(q - zero)), in which the order cannot matter"""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.ReduceOp, rewriter: PatternRewriter) -> None:
        source = _dequantized(op.input)
        if op.kind.data != "sum" or not source or not _is_uniform(source) or source.type.symbols:
            return
        count = math.prod(source.type.static_shape[axis] for axis in op.axes.data)
        if _holds_bytes(source) and count * 255 <= _LARGEST_SUM:
            total = _centred(source, rewriter).reduce("sum", op.axes.data)
            rewriter.replace(op, _scaled(total, Tensor(rewriter, source.scale)))


@dataclass
class AddIntegerBias(RewritePattern):
    """dequantize(sums, s) + dequantize(bias, s) -> dequantize(sums + bias, s)"""

    weights: Weights
    bounds: dict[SSAValue, int]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.AddOp, rewriter: PatternRewriter) -> None:
        for sums, bias in itertools.permutations(map(_dequantized, op.operands)):
            if sums and bias and sums.type == op.type and self._fits(sums, bias):
                total = Tensor(rewriter, sums.input) + Tensor(rewriter, bias.input)
                self.bounds[total.value] = _LARGEST_SUM
                rewriter.replace(op, _scaled(total, Tensor(rewriter, sums.scale)))
                return

    def _fits(self, sums: DequantizeLinearOp, bias: DequantizeLinearOp) -> bool:
        """Whether the scales agree, and the total cannot wrap where the floats' would not."""
        if sums.input not in self.bounds or bias.input in self.bounds:
            return False
        if bias.input_types[0].dtype != "int32" or not _is_zero(value_of(bias.zero, self.weights)):
            return False
        own, given, values = (
            value_of(value, self.weights) for value in (sums.scale, bias.scale, bias.input)
        )
        if values is not None:
            # A quantiser saturates a bias whose scale is tiny.
            largest = np.abs(values.astype(np.int64)).max(initial=0)
            if largest + self.bounds[sums.input] > _LARGEST_SUM:
                return False
        if own is None or given is None or values is None:
            return _factors(sums.scale) == _factors(bias.scale)  # QLinearConv adds in int32 too
        return np.allclose(given, own, rtol=_SCALE_TOLERANCE, atol=0)


def _factors(scale: SSAValue) -> tuple[object, ...]:
    """Equal for the same product of scales, which is how QLinearConv gives that of its bias."""
    op, shape = storage_of(scale).owner, relay.tensor_type(scale).shape
    long_axes = [(axis, size) for axis, size in enumerate(reversed(shape)) if size != 1]
    if isinstance(op, relay.MultiplyOp) and op.input_types[0].size == 1:
        return (*long_axes, *map(storage_of, op.operands))
    return (scale,)


class ScaleOnce(RewritePattern):
    """quantize(dequantize(sums, s), t) -> quantize(dequantize(sums, s / t), 1)"""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: QuantizeLinearOp, rewriter: PatternRewriter) -> None:
        sums, constant = _dequantized(op.input), op.scale.owner
        if not sums or sums.input_types[0].dtype != "int32":
            return
        if isinstance(constant, relay.ConstantOp) and np.all(constant.array == 1):
            return
        ratio = Tensor(rewriter, sums.scale) / Tensor(rewriter, op.scale)
        scaled = Tensor(rewriter, sums.input).apply(DequantizeLinearOp, ratio, sums.zero)
        rewriter.replace(op, QuantizeLinearOp(scaled.value, scaled.constant(1).value, op.zero))


@dataclass(frozen=True)
class IntegerProductsPass(WeightReadingPass):
    """Turn the convolutions and matrix products of a quantised model into sums of integers."""

    name = "relay-integer-products"

    def apply_with(self, module: ModuleOp, weights: Weights) -> None:
        if any(isinstance(op, DequantizeLinearOp) for op in module.walk()):
            rewrite(module, CancelQuantize(), SinkDequantize())
            bounds: dict[SSAValue, int] = {}
            products, biases = MultiplyIntegers(bounds), AddIntegerBias(weights, bounds)
            rewrite(module, products, SumIntegers(), biases)
            rewrite(module, ScaleOnce(), repeat=False)
