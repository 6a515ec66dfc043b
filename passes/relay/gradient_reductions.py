"""The gradients of matrix products, reductions and normalisations."""

from xdsl.utils.exceptions import VerifyException

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Positions, Tensor
from stepwell.dialects.relay.sequential import CumulativeOp
from stepwell.passes.relay.gradient_rules import Step, equal, filled, gradient_of, summed_to
from stepwell.support.index import product


def _transposed(x: Tensor) -> Tensor:
    return x.transpose([*range(x.rank - 2), x.rank - 1, x.rank - 2])


@gradient_of(relay.MatmulOp, relay.BatchMatmulOp)
def _matmul(step: Step[relay.RelayOp], position: int) -> Tensor:
    (a, b), seed = step.operands, step.seed
    if position == 0:
        return seed.apply(relay.MatmulOp, _transposed(b))
    if b.rank == 2:  # one product then sums over the batch too
        a, seed = (x.reshape((product(x.shape[:-1]), x.shape[-1])) for x in (a, seed))
    return _transposed(a).apply(relay.MatmulOp, seed)


def _product_of_others(x: Tensor, axis: int) -> Tensor:
    """By pairs, pairs of pairs and so on, since dividing the whole product fails at a zero."""
    head, tail = x.shape[:axis], x.shape[axis + 1 :]
    (size,) = x.type.with_shape([x.shape[axis]]).static_shape
    if size <= 1:
        return filled(x, 1)
    pairs = x.pad({axis: (0, size % 2)}, 1).reshape((*head, (size + 1) // 2, 2, *tail))
    others = pairs.flip(axis + 1) * _product_of_others(pairs.reduce("prod", [axis + 1]), axis)
    return others.reshape((*head, size + size % 2, *tail)).slice({axis: range(size)})


@gradient_of(relay.ReduceOp)
def _reduce(step: Step[relay.ReduceOp], position: int) -> Tensor:
    (x,), gradient, axes = step.operands, step.seed, step.op.axes.data
    if step.op.kind.data == "sum":
        return gradient.broadcast_to(x.shape)
    if step.op.kind.data == "prod":
        for axis in axes:
            gradient, x = gradient * _product_of_others(x, axis), x.reduce("prod", [axis])
        return gradient
    chosen = equal(x, step.result)
    return chosen.where(gradient / chosen.astype(x.dtype).reduce("sum", axes), 0)


@gradient_of(CumulativeOp)
def _cumulative(step: Step[CumulativeOp], position: int) -> Tensor:
    op = step.op
    if op.kind.data != "sum":
        raise VerifyException(f'only the kind "sum" has one, not {op.kind}')
    return step.seed.apply(CumulativeOp, "sum", op.axis.data, bool(op.exclusive), not op.reverse)


@gradient_of(relay.SoftmaxOp)
def _softmax(step: Step[relay.SoftmaxOp], position: int) -> Tensor:
    y, seed, axes = step.result, step.seed, [step.op.axis.data]
    if step.op.log:
        return seed - y.apply(relay.ExpOp) * seed.reduce("sum", axes)
    return y * (seed - (seed * y).reduce("sum", axes))


@gradient_of(relay.BatchNormOp)
def _batch_norm(step: Step[relay.BatchNormOp], position: int) -> Tensor:
    x, seed = step.operands[0], step.seed
    gain, _, mean, variance = (s.along_channels(x.rank) for s in step.operands[1:])
    variance += step.op.epsilon.value.data
    deviation = variance.apply(relay.SqrtOp)
    if position == 0:
        return seed * (gain / deviation)
    of_bias = summed_to(seed, gain.shape)
    of_gain = summed_to(seed * (x - mean), gain.shape) / deviation
    gradients = [of_gain, of_bias, -of_bias * gain / deviation, -of_gain * gain / (variance * 2)]
    return gradients[position - 1].reshape(x.shape[1:2])


@gradient_of(relay.NormalizeOp)
def _normalize(step: Step[relay.NormalizeOp], position: int) -> Tensor:
    (x,), y, seed = step.operands, step.result, step.seed
    last = [x.rank - 1]
    if step.op.centre:
        x, seed = x - x.mean(last), seed - seed.mean(last)
    deviation = ((x * x).mean(last) + step.op.epsilon.value.data).apply(relay.SqrtOp)
    return (seed - y * (seed * y).mean(last)) / deviation


def _channel_sums(x: Tensor, before: int, after: int) -> Tensor:
    padded = x.pad({1: (before, after)})
    first, *rest = (padded.slice({1: Positions(k, x.shape[1])}) for k in range(before + after + 1))
    return sum(rest, first)


@gradient_of(relay.LrnOp)
def _lrn(step: Step[relay.LrnOp], position: int) -> Tensor:
    (x,), (alpha, beta, bias) = step.operands, step.op.coefficients
    size: int = step.op.size.data
    before, after = (size - 1) // 2, size // 2
    base = _channel_sums(x * x, before, after) * (alpha / size) + bias
    shared = _channel_sums(step.seed * step.result / base, after, before)
    direct = step.seed * base.apply(relay.PowerOp, x.constant(-beta))
    return direct - x * shared * (2 * alpha * beta / size)
