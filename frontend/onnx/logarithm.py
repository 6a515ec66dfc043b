"""The converter for Log, which keeps the precision of a spelt-out log-softmax.

In `log(sum(exp(x - max(x))))` one term is 1. Adding the others to it would round away the whole
logarithm of a probability near 1, so they are summed alone and given to `log1p`.
"""

from xdsl.ir import SSAValue

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.frontend.onnx.node import Node, converts
from stepwell.frontend.onnx.transcendental import log1p


def _before_rounding(value: SSAValue) -> SSAValue:
    while isinstance(cast := value.owner, relay.CastOp) and cast.type.dtype.kind == "f":
        value = cast.input
    return value


def _as_reduction(value: SSAValue, kind: str) -> relay.ReduceOp | None:
    op = _before_rounding(value).owner
    return op if isinstance(op, relay.ReduceOp) and op.kind.data == kind else None


def _sums_shifted_powers(total: relay.ReduceOp) -> bool:
    if not isinstance(power := _before_rounding(total.input).owner, relay.ExpOp):
        return False
    if not isinstance(shifted := _before_rounding(power.input).owner, relay.SubtractOp):
        return False
    if (peak := _as_reduction(shifted.rhs, "max")) is None or peak.axes != total.axes:
        return False
    return _before_rounding(peak.input) is _before_rounding(shifted.lhs)


@converts("Log")
def _log(node: Node, x: Tensor) -> Tensor:
    total = _as_reduction(x.value, "sum")
    if total is None or total.type.dtype != x.dtype or not _sums_shifted_powers(total):
        return x.apply(relay.LogOp)
    terms, axes = Tensor(x.builder, total.input), total.axes.data
    is_peak = terms.apply(relay.EqualOp, terms.constant(1))
    others = is_peak.where(terms.constant(0), terms).reduce("sum", axes)
    return log1p(others + (is_peak.astype(x.dtype).reduce("sum", axes) - 1))
