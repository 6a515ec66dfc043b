"""Converters for the operators that write elements by index."""

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.scatter import ScatterOp
from stepwell.dialects.types import Shape, format_shape
from stepwell.frontend.onnx.agreement import with_sizes
from stepwell.frontend.onnx.node import Node, converts
from stepwell.frontend.onnx.positions import checked, coordinate, flat_position
from stepwell.support.index import product

_KINDS = {"none": "replace", "add": "sum", "mul": "prod", "max": "max", "min": "min"}
_FIRST_VERSIONS = {"none": 0, "add": 16, "mul": 16, "max": 18, "min": 18, "mean": 29}


def _mean(x: Tensor, positions: Tensor, updates: Tensor) -> Tensor:
    def total(initial: Tensor, terms: Tensor) -> Tensor:
        return initial.apply(ScatterOp, positions, terms, 0, "sum")

    wide = x.astype(f"{x.dtype.kind}8")
    one, terms = wide.constant(1), updates.astype(wide.dtype)
    counts = total(one.broadcast_to(x.shape[:1]), one.broadcast_to(positions.shape))
    counts = counts.reshape(x.shape[:1] + (1,) * (x.rank - 1))
    if x.dtype.kind == "f":
        return (total(wide, terms) / counts).astype(x.dtype)
    # A sum might overflow, so quotients and remainders are summed apart. The result rounds down.
    sharing = counts.apply(relay.TakeOp, positions, 0)
    own, others = wide / counts, terms / sharing
    rest = total(wide - own * counts, terms - others * sharing)
    carry = rest / counts
    return (total(own, others) + carry - (rest < carry * counts).astype(wide.dtype)).astype(x.dtype)


def _scatter(node: Node, x: Tensor, point: list[Tensor], shape: Shape, updates: Tensor) -> Tensor:
    """`x[c0, c1, ...] = updates`, as in NumPy, for coordinates that broadcast to `shape`."""
    allowed = [name for name, version in _FIRST_VERSIONS.items() if version <= node.version]
    reduction = node.choice("reduction", allowed, "none")
    rows = x.reshape((product(x.shape[: len(point)]), *x.shape[len(point) :]))
    positions = flat_position(x, point).broadcast_to(shape)
    if updates.rank == len(expected := (*shape, *rows.shape[1:])):
        updates = with_sizes(node, updates, dict(enumerate(expected)))
    if updates.dtype != x.dtype:
        node.refuse(f"cannot write {updates.dtype} updates into {x.dtype}")
    if reduction == "mean":
        if x.dtype == bool:
            node.refuse("booleans have no mean")
        return _mean(rows, positions, updates).reshape(x.shape)
    kind = _KINDS[reduction]
    if x.dtype == bool and kind != "replace":
        rows, updates = rows.astype("uint8"), updates.astype("uint8")
        kind = "max" if kind == "sum" else kind
    return rows.apply(ScatterOp, positions, updates, 0, kind).astype(x.dtype).reshape(x.shape)


@converts("Scatter", "ScatterElements")
def _scatter_elements(node: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    axis, shape = node.axis(node.get("axis"), x.rank), indices.shape
    misfit = f"indices {format_shape(shape)} do not fit {format_shape(x.shape)}"
    if indices.rank != x.rank:
        node.refuse(misfit)
    node.require([x.shape[a] - shape[a] for a in range(x.rank) if a != axis], misfit)
    given = checked(node, indices, x.shape[axis])
    point = [given if a == axis else coordinate(x, shape, a) for a in range(x.rank)]
    return _scatter(node, x, point, shape, updates)


@converts("ScatterND")
def _scatter_nd(node: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    shape, count = indices.shape[:-1], indices.shape[-1]
    if not isinstance(count, int) or count > x.rank:
        node.refuse(f"indices {format_shape(indices.shape)} do not fit {format_shape(x.shape)}")
    given = (indices.slice({len(shape): range(k, k + 1)}).reshape(shape) for k in range(count))
    point = [checked(node, along, size) for along, size in zip(given, x.shape, strict=False)]
    return _scatter(node, x, point, shape, updates)


@converts("TensorScatter")
def _tensor_scatter(
    node: Node, cache: Tensor, update: Tensor, starts: Tensor | None = None
) -> Tensor:
    if (axis := node.axis(node.get("axis"), cache.rank)) == 0:
        node.refuse("axis 0 is the batch, and cannot be the sequence too")
    size, shape = cache.shape[axis], (*cache.shape[:axis], update.shape[axis])
    misfit = f"update {format_shape(update.shape)} does not fit {format_shape(cache.shape)}"
    node.require([size - shape[axis]], misfit)
    *point, steps = (coordinate(cache, shape, a) for a in range(axis + 1))
    circular = node.choice("mode", ("linear", "circular")) == "circular"
    if starts:
        if (starts := with_sizes(node, starts, {0: shape[0]})).shape != shape[:1]:
            node.refuse(f"needs {shape[0]} write indices, not {format_shape(starts.shape)}")
        steps += starts.reshape(shape[:1] + (1,) * axis)
        steps = checked(node, steps - steps / size * size if circular else steps, size, circular)
    return _scatter(node, cache, [*point, steps], shape, update)
