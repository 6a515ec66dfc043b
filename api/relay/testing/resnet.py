"""Pre-activation ResNets (He et al., "Identity Mappings in Deep Residual Networks")."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stepwell._ir_module import IRModule
from stepwell._relay_expr import Var, free_vars, tensor, var
from stepwell.relay import nn
from stepwell.relay._shapes import transpose
from stepwell.runtime.ndarray import NDArray
from stepwell.support.errors import StepwellError

__all__ = ["get_workload"]

_UNITS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
    200: (3, 24, 36, 3),
}


def _conv(x: Any, name: str, channels: int, size: int, stride: int = 1) -> Any:
    weight = var(f"{name}_weight")
    return nn.conv2d(x, weight, stride, size // 2, channels=channels, kernel_size=size)


def _norm(x: Any, name: str, scale: bool = True) -> Any:
    gamma, beta = var(f"{name}_gamma"), var(f"{name}_beta")
    mean, variance = var(f"{name}_moving_mean"), var(f"{name}_moving_var")
    return nn.batch_norm(x, gamma, beta, mean, variance, epsilon=2e-5, scale=scale)[0]


def _unit(x: Any, name: str, layers: Sequence[tuple[int, int]], stride: int, first: bool) -> Any:
    """`layers` holds each convolution's channels and size."""
    y = x
    for number, (channels, size) in enumerate(layers, 1):
        active = nn.relu(_norm(y, f"{name}_bn{number}"))
        if first and number == 1:
            x = _conv(active, f"{name}_sc", layers[-1][0], 1, stride)
        y = _conv(active, f"{name}_conv{number}", channels, size, stride if number == 1 else 1)
    return y + x


def _initial_value(weight: Var, generator: np.random.Generator) -> NDArray:
    shape, dtype = tensor(weight).dims, tensor(weight).dtype
    if len(shape) == 1:
        return NDArray(np.full(shape, weight.name_hint.endswith(("gamma", "var")), dtype))
    limit = math.sqrt(6 / ((shape[0] + shape[1]) * math.prod(shape[2:])))  # Glorot's
    return NDArray(generator.uniform(-limit, limit, shape).astype(dtype))


def get_workload(
    batch_size: int = 1,
    num_classes: int = 1000,
    num_layers: int = 18,
    image_shape: Sequence[int] = (3, 224, 224),
    dtype: str = "float32",
    layout: str = "NCHW",
) -> tuple[IRModule, dict[str, NDArray]]:
    """A network whose input is "data", and seeded weights to give `relay.build` as `params`."""
    if num_layers not in _UNITS:
        raise StepwellError(f"num_layers must be one of {list(_UNITS)}, not {num_layers}")
    if layout not in ("NCHW", "NHWC") or len(image_shape) != 3 or image_shape[1] <= 28:
        raise StepwellError("needs layout NCHW or NHWC, and an image_shape over 28 pixels a side")
    data = var("data", shape=(batch_size, *image_shape), dtype=dtype)
    x = _norm(data if layout == "NCHW" else transpose(data, (0, 3, 1, 2)), "bn_data", scale=False)
    if image_shape[1] <= 32:
        x = _conv(x, "conv0", 64, 3)
    else:
        x = nn.max_pool2d(nn.relu(_norm(_conv(x, "conv0", 64, 7, 2), "bn0")), 3, 2, padding=1)
    for stage, count in enumerate(_UNITS[num_layers]):
        width = 64 << stage
        layers = [(width, 3)] * 2 if num_layers < 50 else [(width, 1), (width, 3), (4 * width, 1)]
        for unit in range(count):
            stride = 2 if stage and not unit else 1
            x = _unit(x, f"stage{stage + 1}_unit{unit + 1}", layers, stride, unit == 0)
    x = nn.batch_flatten(nn.global_avg_pool2d(nn.relu(_norm(x, "bn1"))))
    x = nn.softmax(nn.bias_add(nn.dense(x, var("fc1_weight"), num_classes), var("fc1_bias"), -1))
    generator = np.random.default_rng(0)
    params = {w.name_hint: _initial_value(w, generator) for w in free_vars(x) if w is not data}
    return IRModule.from_expr(x), params
