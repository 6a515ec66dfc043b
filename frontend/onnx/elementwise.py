"""Converters for arithmetic, comparisons and activations."""

import functools
import math
from collections.abc import Callable

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Operand, Tensor
from stepwell.dialects.relay.elementwise import CosOp, SinOp
from stepwell.frontend.onnx.files import dtype_of
from stepwell.frontend.onnx.node import Node, converts

_SAME_IN_RELAY: dict[str, Callable[..., relay.RelayOp]] = {
    "Neg": relay.NegativeOp,
    "Abs": relay.AbsOp,
    "Relu": relay.ReluOp,
    "Not": relay.LogicalNotOp,
    "Exp": relay.ExpOp,
    "Log": relay.LogOp,
    "Sqrt": relay.SqrtOp,
    "Tanh": relay.TanhOp,
    "Sigmoid": relay.SigmoidOp,
    "Erf": relay.ErfOp,
    "Sin": SinOp,
    "Cos": CosOp,
    "Floor": relay.FloorOp,
    "Ceil": relay.CeilOp,
    "Round": relay.RoundOp,
    "Add": relay.AddOp,
    "Sub": relay.SubtractOp,
    "Mul": relay.MultiplyOp,
    "Div": relay.DivideOp,
    "And": relay.LogicalAndOp,
    "Or": relay.LogicalOrOp,
    "Equal": relay.EqualOp,
    "Less": relay.LessOp,
    "LessOrEqual": relay.LessEqualOp,
    "Where": relay.WhereOp,
}


@converts(*_SAME_IN_RELAY)
def _same_in_relay(node: Node, first: Tensor, *others: Tensor) -> Tensor:
    return first.apply(_SAME_IN_RELAY[node.op_type], *others)


@converts("Greater", "GreaterOrEqual")
def _greater(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return b.apply(relay.LessOp if node.op_type == "Greater" else relay.LessEqualOp, a)


@converts("Xor")
def _xor(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return a.where(b.apply(relay.LogicalNotOp), b)


@converts("IsNaN")
def _is_nan(node: Node, x: Tensor) -> Tensor:
    return x.apply(relay.EqualOp, x).apply(relay.LogicalNotOp)


@converts("IsInf")
def _is_inf(node: Node, x: Tensor) -> Tensor:
    above, below = (
        x.apply(relay.EqualOp, x.constant(value if node.get(flag) else math.nan))
        for flag, value in (("detect_positive", math.inf), ("detect_negative", -math.inf))
    )
    return above.apply(relay.LogicalOrOp, below)


@converts("Sum", "Mean", "Max", "Min")
def _variadic(node: Node, *inputs: Tensor) -> Tensor:
    op = {"Max": relay.MaximumOp, "Min": relay.MinimumOp}.get(node.op_type, relay.AddOp)
    result = functools.reduce(lambda a, b: a.apply(op, b), inputs)
    return result / len(inputs) if node.op_type == "Mean" else result


@converts("Reciprocal")
def _reciprocal(node: Node, x: Tensor) -> Tensor:
    return x.constant(1) / x


@converts("Sign")
def _sign(node: Node, x: Tensor) -> Tensor:
    return (x > 0).where(x.constant(1), (x < 0).where(x.constant(-1), x))


@converts("Pow")
def _pow(node: Node, x: Tensor, exponent: Tensor) -> Tensor:
    constant = exponent.value.owner
    if isinstance(constant, relay.ConstantOp) and constant.type.size == 1:
        if (count := constant.array.item()) in (1, 2, 3, 4):
            return functools.reduce(Tensor.__mul__, [x] * int(count)).with_rank(exponent.rank)
    if x.dtype.kind != "f":
        node.refuse("an integer can only be raised to a constant 1, 2, 3 or 4")
    return x.apply(relay.PowerOp, exponent.astype(x.dtype))


@converts("Mod")
def _mod(node: Node, a: Tensor, b: Tensor) -> Tensor:
    if a.dtype.kind == "f":
        node.refuse("only integers are supported")
    rest = a - a / b * b
    if node.get("fmod"):
        return rest
    return (b < 0).where(rest > 0, rest < 0).where(rest + b, rest)


@converts("Cast", "CastLike")
def _cast(node: Node, x: Tensor, like: Tensor | None = None) -> Tensor:
    node.ignore("saturate", "round_mode")  # they concern only 8-bit floats
    return x.astype(like.dtype if like else dtype_of(node.get("to")))


@converts("Identity")
def _identity(node: Node, x: Tensor) -> Tensor:
    return x


@converts("Dropout")
def _dropout(
    node: Node, x: Tensor, ratio: Tensor | None = None, training_mode: Tensor | None = None
) -> list[Tensor]:
    node.ignore("ratio", "seed")
    if training_mode and node.static(training_mode, "training_mode").any():
        node.refuse("training mode is not supported; export the model for inference")
    return [x, x.constant(1, bool if node.version >= 10 else x.dtype).broadcast_to(x.shape)]


def _clip(x: Tensor, low: Operand | None, high: Operand | None) -> Tensor:
    x = x if low is None else x.maximum(low)
    return x if high is None else x.minimum(high)


@converts("Clip")
def _clip_to_attributes(node: Node, x: Tensor) -> Tensor:
    return _clip(x, node.get("min"), node.get("max"))


@converts("Clip", since=11)
def _clip_to_inputs(node: Node, x: Tensor, *limits: Tensor | None) -> Tensor:
    low, high = [limit and limit.reshape(()) for limit in (*limits, None, None)[:2]]
    return _clip(x, low, high)


@converts("LeakyRelu", "PRelu")
def _leaky_relu(node: Node, x: Tensor, slope: Tensor | None = None) -> Tensor:
    return (x < 0).where(x * (slope or float(node.get("alpha"))), x)


@converts("ThresholdedRelu")
def _thresholded_relu(node: Node, x: Tensor) -> Tensor:
    return (x > float(node.get("alpha"))).where(x, 0)


def _exp_minus_one(x: Tensor) -> Tensor:
    """Through tanh, which unlike `exp(x) - 1` keeps its precision near zero. For `x <= 0`."""
    half = (x * 0.5).apply(relay.TanhOp)
    return half * 2 / (x.constant(1) - half)


@converts("Elu", "Selu", "Celu")
def _elu(node: Node, x: Tensor) -> Tensor:
    alpha: float = node.get("alpha")
    result = (x < 0).where(_exp_minus_one(x / alpha if node.op_type == "Celu" else x) * alpha, x)
    return result * float(node.get("gamma")) if node.op_type == "Selu" else result


@converts("HardSigmoid")
def _hard_sigmoid(node: Node, x: Tensor) -> Tensor:
    return _clip(x * float(node.get("alpha")) + float(node.get("beta")), 0, 1)


@converts("HardSwish")
def _hard_swish(node: Node, x: Tensor) -> Tensor:
    return x * _clip(x * (1 / 6) + 0.5, 0, 1)


@converts("Log1p")
def _log1p(node: Node, x: Tensor) -> Tensor:
    """`log(u) * x / (u - 1)` with `u = 1 + x` cancels the rounding of `u`."""
    whole = x + 1
    logarithm, step = whole.apply(relay.LogOp), whole - 1
    corrected = step.apply(relay.EqualOp, x).where(logarithm, logarithm * (x / step))
    return step.apply(relay.EqualOp, x.constant(0)).where(x, corrected)


@converts("Softplus")
def _softplus(node: Node, x: Tensor) -> Tensor:
    # log(1 + exp(x)) overflows for large x, and rounds to 0 for very negative x.
    return x.apply(relay.ReluOp) + _log1p(node, (-x.apply(relay.AbsOp)).apply(relay.ExpOp))


@converts("Softsign")
def _softsign(node: Node, x: Tensor) -> Tensor:
    return x / (x.apply(relay.AbsOp) + 1)
