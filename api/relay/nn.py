"""The layers of neural networks, for inference."""

from collections.abc import Sequence

from stepwell._relay_expr import Expr, Operand, alike, integers, tensor
from stepwell._relay_operators import builds, weight_tensor
from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.relay._elementwise import unary
from stepwell.relay._shapes import axis_of
from stepwell.relay._windows import (
    conv2d_transpose,
    convolution,
    global_avg_pool2d,
    global_max_pool2d,
    pool,
    upsampling,
    widened,
)
from stepwell.support.errors import IRError
from stepwell.support.index import product

__all__ = [
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_flatten",
    "batch_matmul",
    "batch_norm",
    "bias_add",
    "conv1d",
    "conv2d",
    "conv2d_transpose",
    "conv3d",
    "dense",
    "dropout",
    "global_avg_pool2d",
    "global_max_pool2d",
    "layer_norm",
    "leaky_relu",
    "log_softmax",
    "lrn",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "pad",
    "prelu",
    "relu",
    "softmax",
    "upsampling",
]

conv1d, conv2d, conv3d = map(convolution, (1, 2, 3))
max_pool1d, max_pool2d, max_pool3d = (pool("max", rank) for rank in (1, 2, 3))
avg_pool1d, avg_pool2d, avg_pool3d = (pool("avg", rank) for rank in (1, 2, 3))
relu = unary("relu", relay.ReluOp)


def _per_channel(name: str, vector: Expr, x: Tensor, axis: int) -> Tensor:
    values = weight_tensor(vector, [x.shape[axis]], x.dtype)
    if values.shape != (x.shape[axis],):
        raise IRError(f"axis {axis} has {x.shape[axis]} elements, but {name} is {values.type}")
    return values


def _along(vector: Tensor, x: Tensor, axis: int) -> Tensor:
    return vector.reshape((*vector.shape, *[1] * (x.rank - 1 - axis)))


def _swapped(x: Tensor, first: int, second: int) -> Tensor:
    return x.transpose([{first: second, second: first}.get(a, a) for a in range(x.rank)])


@builds
def dense(data: Expr, weight: Expr, units: int | None = None, out_dtype: str = "") -> Tensor:
    """`data` times the transpose of `weight`, which is `[units, inputs]`."""
    if not (x := tensor(data)).rank:
        raise IRError("data must have at least one axis")
    shape = None if units is None else [*integers(units, "units"), x.shape[-1]]
    w = weight_tensor(weight, shape, x.dtype)
    if w.rank != 2 or w.shape[1] != x.shape[-1] or units not in (None, w.shape[0]):
        raise IRError(f"the weight must be [{units or 'units'}, {x.shape[-1]}], not {w.type}")
    x, w = widened(out_dtype, x, w)
    y = x.with_rank(2).apply(relay.MatmulOp, w.transpose([1, 0]))
    return y.reshape((*x.shape[:-1], w.shape[0]))


@builds
def batch_matmul(
    tensor_a: Expr,
    tensor_b: Expr,
    out_dtype: str = "",
    transpose_a: bool = False,
    transpose_b: bool = True,
) -> Tensor:
    a, b = widened(out_dtype, tensor(tensor_a), tensor(tensor_b))
    if (a.rank, b.rank) != (3, 3):
        raise IRError(f"needs two tensors with 3 axes, not {a.type} and {b.type}")
    a, b = (_swapped(a, 1, 2) if transpose_a else a), (_swapped(b, 1, 2) if transpose_b else b)
    return a.apply(relay.MatmulOp, b)


@builds
def bias_add(data: Expr, bias: Expr, axis: int = 1) -> Tensor:
    axis = axis_of(axis, (x := tensor(data)).rank)
    return x + _along(_per_channel("the bias", bias, x, axis), x, axis)


@builds
def batch_norm(
    data: Expr,
    gamma: Expr,
    beta: Expr,
    moving_mean: Expr,
    moving_var: Expr,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> list[Tensor]:
    """A tuple: the result, and the two statistics unchanged."""
    axis = axis_of(axis, (x := tensor(data)).rank)
    given = {"gamma": gamma, "beta": beta, "moving_mean": moving_mean, "moving_var": moving_var}
    gain, shift, mean, variance = (_per_channel(*item, x, axis) for item in given.items())
    gain = gain if scale else x.constant(1).broadcast_to(gain.shape)
    shift = shift if center else x.constant(0).broadcast_to(gain.shape)
    statistics = [statistic.value for statistic in (gain, shift, mean, variance)]
    channels = axis if x.rank > 1 else 1
    y = _swapped(x.with_rank(2), 1, channels).apply(relay.BatchNormOp, statistics, float(epsilon))
    return [_swapped(y, 1, channels).reshape(x.shape), mean, variance]


@builds
def layer_norm(
    data: Expr,
    gamma: Expr,
    beta: Expr,
    axis: int = -1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Tensor:
    axis = axis_of(axis, (x := tensor(data)).rank)
    gain, shift = _per_channel("gamma", gamma, x, axis), _per_channel("beta", beta, x, axis)
    centred = x - x.mean([axis])
    y = centred / ((centred * centred).mean([axis]) + epsilon).apply(relay.SqrtOp)
    y = y * _along(gain, x, axis) if scale else y
    return y + _along(shift, x, axis) if center else y


@builds
def lrn(
    data: Expr,
    size: int = 5,
    axis: int = 1,
    bias: float = 2,
    alpha: float = 0.00001,
    beta: float = 0.75,
) -> Tensor:
    axis = axis_of(axis, (x := tensor(data)).rank)
    if x.rank < 2 or size % 2 != 1:
        raise IRError(f"needs an odd size and two or more axes, not {size} and {x.type}")
    y = _swapped(x, 1, axis).apply(relay.LrnOp, int(size), float(alpha), float(beta), float(bias))
    return _swapped(y, 1, axis)


@builds
def leaky_relu(data: Expr, alpha: float = 0.01) -> Tensor:
    x, slope = alike(data, alpha)
    return (x > 0).where(x, x * slope)


@builds
def prelu(data: Expr, alpha: Expr, axis: int = 1) -> Tensor:
    axis = axis_of(axis, (x := tensor(data)).rank)
    return (x > 0).where(x, x * _along(_per_channel("alpha", alpha, x, axis), x, axis))


@builds
def softmax(data: Expr, axis: int = -1) -> Tensor:
    return (x := tensor(data)).apply(relay.SoftmaxOp, axis_of(axis, x.rank))


@builds
def log_softmax(data: Expr, axis: int = -1) -> Tensor:
    return (x := tensor(data)).apply(relay.SoftmaxOp, axis_of(axis, x.rank), True)


@builds
def batch_flatten(data: Expr) -> Tensor:
    return (x := tensor(data)).reshape((*x.shape[:1], product(x.shape[1:])))


@builds
def dropout(data: Expr, rate: float = 0.5) -> Tensor:
    """At inference, the data itself."""
    return tensor(data)


@builds
def pad(
    data: Expr,
    pad_width: Sequence[Sequence[int]],
    pad_value: Operand = 0,
    pad_mode: str = "constant",
) -> Tensor:
    x, value = alike(data, pad_value)
    pairs = pad_width if isinstance(pad_width, list | tuple) else ()
    widths = [integers(pair, "pad_width") for pair in pairs]
    if [len(pair) for pair in widths] != [2] * x.rank:
        raise IRError(f"pad_width must be (before, after) for each axis of {x.type}")
    amounts = {axis: (before, after) for axis, (before, after) in enumerate(widths)}
    return x.pad(amounts, value.astype(x.dtype), pad_mode)
