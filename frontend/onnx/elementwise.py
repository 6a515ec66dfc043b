"""Converters for arithmetic, comparisons and activations."""

import functools
import math
from collections.abc import Callable

import numpy as np

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Operand, Tensor
from stepwell.dialects.relay.elementwise import CosOp, FmodOp, SinOp
from stepwell.dialects.types import format_shape
from stepwell.frontend.onnx.files import dtype_of
from stepwell.frontend.onnx.node import Node, converts
from stepwell.frontend.onnx.transcendental import expm1_below_one, log1p

_SAME_IN_RELAY: dict[str, Callable[..., relay.RelayOp]] = {
    "Neg": relay.NegativeOp,
    "Abs": relay.AbsOp,
    "Relu": relay.ReluOp,
    "Not": relay.LogicalNotOp,
    "Exp": relay.ExpOp,
    "Sqrt": relay.SqrtOp,
    "Tanh": relay.TanhOp,
    "Sigmoid": relay.SigmoidOp,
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


@converts("Erf")
def _erf(node: Node, x: Tensor) -> Tensor:
    return _as_float(x).apply(relay.ErfOp).astype(x.dtype)


def _as_float(x: Tensor) -> Tensor:
    return x.astype("float64") if x.dtype.kind in "iu" else x


@converts("Pow")
def _pow(node: Node, x: Tensor, exponent: Tensor) -> Tensor:
    if (known := node.known(exponent) if exponent.type.size == 1 else None) is not None:
        if (count := known.item()) in (1, 2, 3, 4):
            return functools.reduce(Tensor.__mul__, [x] * int(count)).with_rank(exponent.rank)
        if x.dtype.kind == "f" and abs(count) < 2**24 and count % 0.5 == 0:
            exponent = exponent.astype(x.dtype)  # it is exact, so no wider type is needed
    common = np.promote_types(x.dtype, exponent.dtype)
    if "f" not in (x.dtype.kind, exponent.dtype.kind) and common.kind == "f":
        common = np.dtype("int64")  # NumPy has no integer for int64 and uint64 together
    return x.astype(common).apply(relay.PowerOp, exponent.astype(common)).astype(x.dtype)


@converts("Mod")
def _mod(node: Node, a: Tensor, b: Tensor) -> Tensor:
    if (truncates := node.get("fmod")) not in (0, 1):
        node.refuse(f"fmod must be 0 or 1, not {truncates}")
    rest = a.apply(FmodOp, b) if a.dtype.kind == "f" else a - a / b * b
    if truncates:
        return rest
    floored = (b < 0).where(rest > 0, rest < 0).where(rest + b, rest)
    if a.dtype.kind != "f":
        return floored
    zero = (b < 0).where(b.constant(-0.0), 0)
    return rest.apply(relay.EqualOp, rest.constant(0)).where(zero, floored)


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
        if ratio is None or node.static(ratio, "ratio").any():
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


@converts("Shrink")
def _shrink(node: Node, x: Tensor) -> Tensor:
    real, limit, bias = _as_float(x), float(node.get("lambd")), float(node.get("bias"))
    moved = real if bias % 1 else x  # a whole bias keeps every digit of a long integer
    shrunk = (real < -limit).where(moved + bias, (real > limit).where(moved - bias, 0))
    return shrunk.astype(x.dtype)


@converts("Elu", "Selu", "Celu")
def _elu(node: Node, x: Tensor) -> Tensor:
    alpha: float = node.get("alpha")
    result = (x < 0).where(expm1_below_one(x / alpha if node.op_type == "Celu" else x) * alpha, x)
    return result * float(node.get("gamma")) if node.op_type == "Selu" else result


@converts("HardSigmoid")
def _hard_sigmoid(node: Node, x: Tensor) -> Tensor:
    return _clip(x * float(node.get("alpha")) + float(node.get("beta")), 0, 1)


@converts("HardSwish")
def _hard_swish(node: Node, x: Tensor) -> Tensor:
    return x * _clip(x * (1 / 6) + 0.5, 0, 1)


@converts("Swish")
def _swish(node: Node, x: Tensor) -> Tensor:
    scaled = x if (alpha := float(node.get("alpha"))) == 1 else x * alpha
    return x * scaled.apply(relay.SigmoidOp)


@converts("Gelu")
def _gelu(node: Node, x: Tensor) -> Tensor:
    if node.choice("approximate", ["none", "tanh"]) == "none":
        curve = (x * math.sqrt(0.5)).apply(relay.ErfOp)
    else:
        curve = ((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)).apply(relay.TanhOp)
    return x * 0.5 * (curve + 1)


@converts("SwiGLU", "GeGLU")
def _gated(node: Node, gate: Tensor, x: Tensor) -> Tensor:
    if gate.shape != x.shape:
        node.refuse(f"shapes {format_shape(gate.shape)} and {format_shape(x.shape)} must be equal")
    return (_swish if node.op_type == "SwiGLU" else _gelu)(node, gate) * x


@converts("Softplus")
def _softplus(node: Node, x: Tensor) -> Tensor:
    # log(1 + exp(x)) overflows for large x, and rounds to 0 for very negative x.
    return x.apply(relay.ReluOp) + log1p((-x.apply(relay.AbsOp)).apply(relay.ExpOp))


@converts("Softsign")
def _softsign(node: Node, x: Tensor) -> Tensor:
    return x / (x.apply(relay.AbsOp) + 1)
