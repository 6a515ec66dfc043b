"""Making sizes agree that are written differently, such as `N` and `min(N, 512)`.

Relay's shape rules compare expressions. So each run checks that the two are equal, and a slice that
keeps everything gives the tensor the other expression. A symbol therefore never broadcasts.
"""

from collections.abc import Hashable, Mapping, Sequence

from stepwell.dialects.relay.builder import Positions, Tensor
from stepwell.dialects.types import Shape, format_shape
from stepwell.frontend.onnx.node import Node, prepares
from stepwell.frontend.onnx.size_arithmetic import count_atoms
from stepwell.support.index import Expr, Index, product
from stepwell.support.index.expr import Max, Min


def with_sizes(node: Node, x: Tensor, sizes: Mapping[int, Index]) -> Tensor:
    """`x`, whose axes must turn out to have these sizes. Two numbers are left to the shape rule."""
    changed = {}
    for axis, wanted in sizes.items():
        if (size := x.shape[axis]) != wanted and Expr in (type(size), type(wanted)):
            message = f"axis {axis} of {format_shape(x.shape)} must have the size {wanted}"
            node.require([size - wanted, wanted - size], message)
            changed[axis] = Positions(0, wanted)
    return x.slice(changed)


def reshaped(node: Node, x: Tensor, shape: Sequence[Index]) -> Tensor:
    size, wanted = x.type.size, product(shape)
    if size != wanted and Expr in (type(size), type(wanted)):
        message = f"cannot reshape {format_shape(x.shape)} to {format_shape(shape)}"
        node.require([size - wanted, wanted - size], message)
        x = x.reshape([size]).slice({0: Positions(0, wanted)})
    return x.reshape(shape)


def common_sizes(shapes: Sequence[Shape], labels: Sequence[Sequence[Hashable]]) -> list[Shape]:
    """The shapes, with one expression for all the axes of each label. A size of 1 stays.

    It is the simplest, or else that of the tensor with most axes, which is the costliest to slice.
    """
    candidates: dict[Hashable, list[Index]] = {}
    pairs = list(zip(shapes, labels, strict=True))
    for shape, own in sorted(pairs, key=lambda pair: -sum(size != 1 for size in pair[0])):
        for size, label in zip(shape, own, strict=True):
            candidates.setdefault(label, []).extend([size] * (size != 1))

    def chosen(size: Index, label: Hashable) -> Index:
        if isinstance(size, int):
            return size
        return min(candidates[label], key=lambda s: (type(s) is Expr, count_atoms(s, Min | Max)))

    return [tuple(map(chosen, shape, own)) for shape, own in pairs]


def agreeing(
    node: Node, tensors: Sequence[Tensor], labels: Sequence[Sequence[Hashable]]
) -> list[Tensor]:
    """The tensors, ready for the axes that share a label to broadcast together."""
    shapes = common_sizes([x.shape for x in tensors], labels)
    return [with_sizes(node, x, dict(enumerate(s))) for x, s in zip(tensors, shapes, strict=True)]


_BROADCASTING = """Add Sub Mul Div Pow Mod Sum Mean Max Min PRelu Where And Or Xor Equal Less
LessOrEqual Greater GreaterOrEqual BitShift BitwiseAnd BitwiseOr BitwiseXor"""


@prepares(*_BROADCASTING.split())
def broadcasting(node: Node, *inputs: Tensor) -> list[Tensor]:
    return agreeing(node, inputs, [range(-x.rank, 0) for x in inputs])


@prepares("Concat")
def _concat(node: Node, *inputs: Tensor) -> Sequence[Tensor]:
    if len({x.rank for x in inputs}) > 1:
        return inputs
    along = node.axis(node.get("axis"), inputs[0].rank)
    others = [axis for axis in range(inputs[0].rank) if axis != along]
    shapes = [tuple(x.shape[axis] for axis in others) for x in inputs]
    columns = zip(*common_sizes(shapes, [others] * len(inputs)), strict=True)
    sizes = {a: 1 if 1 in column else column[0] for a, column in zip(others, columns, strict=True)}
    return [with_sizes(node, x, sizes) for x in inputs]


@prepares("MatMul")
def _matmul(node: Node, a: Tensor, b: Tensor) -> Sequence[Tensor]:
    if 0 in (a.rank, b.rank):
        return a, b
    labels = [*range(-a.rank, -2), "rows", "terms"], [*range(-b.rank, -2), "terms", "columns"]
    a, b = agreeing(node, (a, b), [labels[0][-a.rank :], labels[1][: b.rank]])
    terms = max(b.rank - 2, 0)
    if 1 in (a.shape[-1], b.shape[terms]):  # it does not broadcast along this axis
        return with_sizes(node, a, {a.rank - 1: 1}), with_sizes(node, b, {terms: 1})
    return a, b
