"""The meaning of the packed products of integers."""

from typing import Any

import numpy as np
from xdsl.ir import Block

from stepwell.dialects import relay
from stepwell.dialects.locations import describe
from stepwell.dialects.relay.integer import BoundedOp, DotConvOp, DotMatmulOp
from stepwell.dialects.types import Array
from stepwell.reference.evaluate import evaluate_op, meaning
from stepwell.reference.movement import pack, unpack
from stepwell.reference.reductions import widening
from stepwell.support.errors import ModelError
from stepwell.targets.dots import NARROW


def _check_weights(op: relay.RelayOp, weight: Array, low: int, high: int) -> None:
    if weight.size and not low <= int(weight.min()) <= int(weight.max()) <= high:
        raise ModelError(
            f"{describe(op)}: the code was chosen for weights from {low} to {high}, and these are "
            f"from {weight.min()} to {weight.max()}; compile the model again with them"
        )


@meaning(BoundedOp)
def _bounded(op: BoundedOp, weight: Array) -> Array:
    _check_weights(op, weight, op.low.data, op.high.data)
    return weight


def _plain_weight(op: DotConvOp | DotMatmulOp, weight: Array) -> Array:
    """As `[outputs, *kernel, inputs]`."""
    blocks, *kernel, steps, lanes, group = weight.shape
    if op.narrow and op.input_types[0].dtype != np.int8:
        _check_weights(op, weight, -NARROW, NARROW)
    return np.moveaxis(weight, -2, 1).reshape(blocks * lanes, *kernel, steps * group)


@meaning(DotConvOp)
def _dot_conv(op: DotConvOp, x: Array, weight: Array) -> Array:
    filters, groups = np.moveaxis(_plain_weight(op, weight), -1, 1), op.groups.data
    plain = unpack(x, [1], (len(x), filters.shape[1] * groups, *x.shape[2:-1]))
    data, kernel = Block(arg_types=[relay.TensorType(a.shape, "f8") for a in (plain, filters)]).args
    conv = relay.ConvOp(data, kernel, op.windows, groups)
    sums = widening(lambda *operands: evaluate_op(conv, operands), plain, filters)
    return pack(sums, [1], [weight.shape[-2]])


@meaning(DotMatmulOp)
def _dot_matmul(op: DotMatmulOp, x: Array, weight: Array) -> Any:
    sums = widening(np.matmul, x, _plain_weight(op, weight).T)
    return sums.reshape(*x.shape[:-1], len(weight), weight.shape[-2])
