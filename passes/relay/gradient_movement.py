"""The gradients of ops that move elements: each moves them back, and sums those that meet."""

from collections.abc import Mapping

from xdsl.utils.exceptions import VerifyException

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Positions, Tensor
from stepwell.dialects.relay.scatter import ScatterOp
from stepwell.passes.relay.gradient_rules import Step, equal, filled, gradient_of
from stepwell.support.index import Index, maximum, minimum


def placed(x: Tensor, axis: int, start: Index, size: Index) -> Tensor:
    """`size` elements: `x` from `start` on, cut off at either end, and zeros elsewhere."""
    before, after = maximum(start, 0), maximum(size - start - x.shape[axis], 0)
    return x.pad({axis: (before, after)}).slice({axis: Positions(-minimum(start, 0), size)})


def interleaved(parts: Mapping[int, Tensor], axis: int, step: int) -> Tensor:
    """The sum of equally long parts, with element `i` of `parts[offset]` at `offset + i * step`."""
    rows, total = max(parts) // step, None
    for offset, part in parts.items():
        row, phase = divmod(offset, step)
        head, tail = part.shape[: axis + 1], part.shape[axis + 1 :]
        widths = {axis: (row, rows - row)}
        if step > 1:
            part, widths[axis + 1] = part.reshape((*head, 1, *tail)), (phase, step - 1 - phase)
        total = part.pad(widths) if total is None else total + part.pad(widths)
    assert total is not None
    return total.reshape((*head[:-1], (head[-1] + rows) * step, *tail))


@gradient_of(relay.ReshapeOp)
def _reshape(step: Step[relay.ReshapeOp], position: int) -> Tensor:
    return step.seed.reshape(step.operands[0].shape)


@gradient_of(relay.BroadcastToOp)
def _broadcast_to(step: Step[relay.BroadcastToOp], position: int) -> Tensor:
    return step.seed


@gradient_of(relay.TransposeOp)
def _transpose(step: Step[relay.TransposeOp], position: int) -> Tensor:
    axes = step.op.axes.data
    return step.seed.transpose([axes.index(axis) for axis in range(len(axes))])


@gradient_of(relay.SliceOp)
def _slice(step: Step[relay.SliceOp], position: int) -> Tensor:
    (x,), gradient = step.operands, step.seed
    for axis, (start, stride) in enumerate(
        zip(step.op.starts.data, step.op.steps.data, strict=True)
    ):
        if stride == 0:
            gradient = gradient.reduce("sum", [axis])
        elif stride < 0:
            gradient, start = gradient.flip(axis), start + (gradient.shape[axis] - 1) * stride
        gradient = interleaved({0: gradient}, axis, abs(stride) or 1)
        gradient = placed(gradient, axis, start, x.shape[axis])
    return gradient


@gradient_of(relay.ConcatOp)
def _concat(step: Step[relay.ConcatOp], position: int) -> Tensor:
    axis = step.op.axis.data
    sizes = [part.shape[axis] for part in step.operands]
    return step.seed.slice({axis: Positions(sum(sizes[:position]), sizes[position])})


@gradient_of(relay.PadOp)
def _pad(step: Step[relay.PadOp], position: int) -> Tensor | None:
    x, gradient, mode = step.operands[0], step.seed, step.op.mode.data
    widths = dict(enumerate(zip(step.op.before.data, step.op.after.data, strict=True)))
    if position:
        border = filled(x, 0).pad(widths, 1) > 0
        return border.where(gradient, 0) if mode == "constant" else None
    if mode == "constant":
        return gradient.slice({a: Positions(widths[a][0], size) for a, size in enumerate(x.shape)})
    for axis, size in enumerate(x.shape):
        if any(widths[axis]):
            zeros = filled(x, 0, (*gradient.shape[:axis], size, *gradient.shape[axis + 1 :]))
            sources = x.iota(size).pad({0: widths[axis]}, mode=mode)
            gradient = zeros.apply(ScatterOp, sources, gradient, axis, "sum")
    return gradient


@gradient_of(relay.TakeOp)
def _take(step: Step[relay.TakeOp], position: int) -> Tensor:
    (x, indices), checked = step.operands, step.op.checked is not None
    return filled(x, 0).apply(ScatterOp, indices, step.seed, step.op.axis.data, "sum", checked)


@gradient_of(ScatterOp)
def _scatter(step: Step[ScatterOp], position: int) -> Tensor:
    (x, indices, updates), kind = step.operands, step.op.kind.data
    axis, checked = step.op.axis.data, step.op.checked is not None
    if kind not in ("sum", "replace"):
        raise VerifyException(f'only the kinds "sum" and "replace" have one, not "{kind}"')
    if position == 0:
        if kind == "sum":
            return step.seed
        return step.seed.apply(ScatterOp, indices, filled(updates, 0), axis, kind, checked)
    gradient = step.seed.apply(relay.TakeOp, indices, axis, checked)
    if kind == "sum":
        return gradient
    # Of the updates to one place, only the last is seen.
    order = x.iota(indices.type.size).reshape(indices.shape)
    last = filled(order, 0, (x.shape[axis],)).apply(ScatterOp, indices, order, 0, kind, checked)
    seen = equal(last.apply(relay.TakeOp, indices, 0, checked), order)
    return seen.reshape((*indices.shape, *[1] * (x.rank - 1 - axis))).where(gradient, 0)
