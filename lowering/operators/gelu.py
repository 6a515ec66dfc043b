"""The definition of GELU, in a third of the instructions that going through `erf` takes.

With `t = |x|`, it is `max(x, 0) - t * Q(t)`, where `Q` is the upper tail of the distribution. A
fourth or eighth root of `Q` is smooth enough to be one polynomial, and squaring undoes the root.
"""

import functools
from typing import NamedTuple

from xdsl.dialects import math

from stepwell.dialects.relay.transformer import GeluOp
from stepwell.dialects.tir.builder import Scalar
from stepwell.lowering.operators.stages import Point, Stages, Tensor, defines

_LIMIT = 5.5
"""Beyond this, `t * Q(t)` is lost in the rounding of 1."""


class _Tail(NamedTuple):
    squarings: int
    coefficients: tuple[float, ...]
    """From the highest power down. They minimise the largest error of `max(t, 1) * Q(t)`."""


# fmt: off
_ERF_TAIL = _Tail(2, (
    -3.3001909e-06, 5.691e-05, -0.0002984121, -6.269772e-05, 0.003840989,
    0.0046101366, -0.050181314, -0.16773653, 0.8408965,
))
_TANH_TAIL = _Tail(3, (
    -3.6111835e-06, 4.703796e-05, -0.00020897026, 0.00019567859, 0.0014572149,
    -0.0005857354, -0.03191804, -0.091460064, 0.9170041,
))
# fmt: on


@defines(GeluOp)
def _gelu(stages: Stages, op: GeluOp, x: Tensor) -> Tensor:
    squarings, (leading, *lower) = _TANH_TAIL if op.tanh else _ERF_TAIL

    def element(at: Point) -> Scalar:
        value = x[at]
        t = value.apply(math.AbsFOp).minimum(_LIMIT)
        tail = functools.reduce(lambda sum_, c: sum_ * t + c, lower, t.like(leading))
        for _ in range(squarings):
            tail *= tail
        return -t * tail + value.maximum(0)

    return stages.define(op, element)
