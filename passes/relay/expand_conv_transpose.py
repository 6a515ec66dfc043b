"""Rewrite a transposed convolution as an ordinary one and a pixel shuffle.

With stride `s`, output `s * q + r` meets only taps `r, r + s, ...`. So each phase `r` is a plain
convolution of the input with its own slice of the kernel, and no work is spent on inserted zeros.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.passes.relay.matching import has_fixed_images
from stepwell.passes.rewriting import rewrite
from stepwell.support.index import product
from stepwell.support.window import Window


def _phase_weights(weight: Tensor, windows: list[Window], groups: int) -> Tensor:
    """`[C, O / g, *kernel]` to `[g * phases * O / g, C / g, *taps]`."""
    rank, (inputs, outputs) = len(windows), weight.dims[:2]
    for axis, window in enumerate(windows, 2):
        before, after = weight.dims[:axis], weight.dims[axis + 1 :]
        if window.dilation > 1:
            spread = weight.reshape((*before, window.kernel, 1, *after))
            spread = spread.pad({axis + 1: (0, window.dilation - 1)})
            weight = spread.reshape((*before, window.kernel * window.dilation, *after))
            weight = weight.slice({axis: range(window.span)})
        weight = weight.pad({axis: (0, -window.span % window.stride)})
    taps = [size // window.stride for size, window in zip(weight.dims[2:], windows, strict=True)]
    pairs = [extent for n, w in zip(taps, windows, strict=True) for extent in (n, w.stride)]
    split = weight.reshape((groups, inputs // groups, outputs, *pairs))
    tap_axes, phase_axes = range(3, 3 + 2 * rank, 2), range(4, 4 + 2 * rank, 2)
    flipped = split.slice({axis: range(split.dims[axis])[::-1] for axis in tap_axes})
    count = groups * product(window.stride for window in windows) * outputs
    return flipped.transpose([0, *phase_axes, 2, 1, *tap_axes]).reshape(
        (count, inputs // groups, *taps)
    )


def _image_of(batch: relay.TensorType) -> tuple[int, ...]:
    return batch.with_shape(batch.shape[1:]).static_shape


class ExpandConvTranspose(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.ConvTransposeOp, rewriter: PatternRewriter) -> None:
        if not has_fixed_images(op):
            return
        x, weight = (Tensor(rewriter, operand) for operand in op.operands)
        windows, groups, rank = op.windows, op.groups.data, op.spatial_rank
        batch, (channels, *sizes) = op.type.shape[0], _image_of(op.type)
        kernel = _phase_weights(weight, windows, groups)

        phase_windows, crops, extensions = [], {}, {}
        for axis, (window, size) in enumerate(zip(windows, sizes, strict=True), 2):
            taps, stride = kernel.dims[axis], window.stride
            begin, end = max(window.before, 0), max(window.before + size, window.before + 1, 1)
            # Compute only the steps q whose outputs survive the crop, as far as padding can say so.
            first = min(begin // stride, taps - 1)
            after = max(-(-end // stride) - _image_of(x.type)[axis - 1], 0)
            phase_windows.append(Window(taps, before=taps - 1 - first, after=after))
            crops[axis] = range(begin - first * stride, window.before + size - first * stride)
            extensions[axis] = (size - len(crops[axis]), 0)
        y = x.apply(relay.ConvOp, kernel, phase_windows, groups)

        strides, steps = op.strides.data, y.shape[2:]
        if set(strides) != {1}:
            y = y.reshape((batch, groups, *strides, channels // groups, *steps))
            interleaved = [axis for i in range(rank) for axis in (3 + rank + i, 2 + i)]
            y = y.transpose([0, 1, 2 + rank, *interleaved])
            y = y.reshape((batch, channels, *(q * s for q, s in zip(steps, strides, strict=True))))
        rewriter.replace(op, [], [y.slice(crops).pad(extensions).value])


@dataclass(frozen=True)
class ExpandConvTransposePass(ModulePass):
    """Turn transposed convolutions into ordinary ones, which have fast schedules."""

    name = "relay-expand-conv-transpose"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, ExpandConvTranspose(), repeat=False)
