"""The definition of the convolution of tiles, in the stages that VTA needs."""

from stepwell.dialects import relay
from stepwell.dialects.tir.builder import Scalar
from stepwell.lowering.operators.stages import Point, Stages, Tag, Tensor, defines
from stepwell.support.index import within

_AXES = ["n", "g", "c", "h", "w", "b", "v"]


@defines(relay.TileConvOp)
def _tile_conv(stages: Stages, op: relay.TileConvOp, x: Tensor, weight: Tensor) -> Tensor:
    (down, across), (*_, height, width, _, _) = op.windows, op.type.shape
    # With one tap, the rows that a stride passes over need not be fetched.
    skip = down.stride if down.kernel == 1 else 1
    sizes = [
        (height - 1) * down.stride // skip + down.span,
        (width - 1) * across.stride + across.span,
    ]

    def fetch(at: Point) -> Scalar:
        pixel = [at[3] * skip - down.before, at[4] - across.before]
        return stages.when(
            within(pixel, x.shape[3:5]),
            lambda: x[*at[:3], *pixel, *at[5:]],
            lambda: stages.constant(0, x.dtype),
        )

    data = stages.compute("inp", [*x.shape[:3], *sizes, *x.shape[5:]], fetch, Tag.STAGING, _AXES)

    def term(at: Point, reduced: Point) -> Scalar:
        (n, g, c, h, w, b, v), (kc, kh, kw, kv) = at, reduced
        pixel = (
            h * (down.stride // skip) + kh * down.dilation,
            across.position(w, kw) + across.before,
        )
        element = data[n, g, kc, *pixel, b, kv].astype(op.type.dtype)
        return element * weight[g, kc, c, kh, kw, v, kv].astype(op.type.dtype)

    over, names = (
        [weight.shape[1], *weight.shape[3:5], weight.shape[-1]],
        [*_AXES, "kc", "kh", "kw", "kv"],
    )
    return stages.reduce("acc", op.type.shape, over, term, tag=Tag.TILES, axes=names)
