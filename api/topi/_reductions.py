"""Reductions. `axis` is one axis, several, or None for all."""

from collections.abc import Callable
from typing import Any

from stepwell import te
from stepwell.dialects import relay
from stepwell.dialects.relay.base import require_kind
from stepwell.support.errors import IRError
from stepwell.support.index import Index, product, unravel
from stepwell.te._broadcast import elementwise
from stepwell.te._expr import PrimExpr, binary, public_size
from stepwell.topi._arguments import axes_of, located, type_of
from stepwell.topi._define import define, reindexed


def _axes(data: te.Tensor, axis: Any, keepdims: bool) -> tuple[list[int], list[int]]:
    """The reduced axes, and those that the result has."""
    reduced = sorted(axes_of(axis, rank := type_of(data).rank))
    if rank and not reduced:
        raise IRError("axis is empty; name an axis, or pass None for all")
    return reduced, [k for k in range(rank) if keepdims or k not in reduced]


def _from_relay(kind: str, data: te.Tensor, axis: Any, keepdims: bool) -> te.Tensor:
    reduced, kept = _axes(data, axis, keepdims)
    name = f"{data.name}_red"
    return define(
        name, "comm_reduce", lambda x: relay.ReduceOp(x, kind, reduced), data, layout=kept
    )


def _from_te(
    reducer: Callable[..., Any], kinds: str, data: te.Tensor, axis: Any, keepdims: bool
) -> Any:
    reduced, kept = _axes(data, axis, keepdims)
    require_kind(data._type, kinds)
    over = {k: te.reduce_axis((0, data.shape[k]), f"k{n}") for n, k in enumerate(reduced)}

    def element(*at: PrimExpr) -> Any:
        point = dict(zip(kept, at, strict=True)) | over
        return reducer(data(*(point[k] for k in range(data.ndim))), axis=list(over.values()))

    shape = [1 if k in over else data.shape[k] for k in kept]
    return te.compute(shape, element, f"{data.name}_red", "comm_reduce")


@located
def sum(data: te.Tensor, axis: Any = None, keepdims: bool = False) -> Any:
    # A model's long sums widen, and narrow in a second stage. Here the result's own op must have
    # the reduced axes, since that is where schedules look for them.
    return _from_te(te.sum, "iuf", data, axis, keepdims)


@located
def prod(data: te.Tensor, axis: Any = None, keepdims: bool = False) -> te.Tensor:
    return _from_relay("prod", data, axis, keepdims)


@located
def max(data: te.Tensor, axis: Any = None, keepdims: bool = False) -> te.Tensor:
    return _from_relay("max", data, axis, keepdims)


@located
def min(data: te.Tensor, axis: Any = None, keepdims: bool = False) -> te.Tensor:
    return _from_relay("min", data, axis, keepdims)


@located
def all(data: te.Tensor, axis: Any = None, keepdims: bool = False) -> Any:
    reducer = te.comm_reducer(lambda a, b: binary("&", a, b), lambda _: True, "all")
    return _from_te(reducer, "b", data, axis, keepdims)


@located
def any(data: te.Tensor, axis: Any = None, keepdims: bool = False) -> Any:
    reducer = te.comm_reducer(lambda a, b: binary("|", a, b), lambda _: False, "any")
    return _from_te(reducer, "b", data, axis, keepdims)


def _position(kind: str, data: te.Tensor, axis: Any, keepdims: bool, last: bool) -> Any:
    """Several axes are searched as one, in row-major order, in the place of the first."""
    (reduced, kept), shape = _axes(data, axis, keepdims), data._type.shape
    if not reduced:
        raise IRError(f"{data.name} has no axis to search")
    sizes, first = [shape[k] for k in reduced], reduced[0]
    count = product(sizes)

    def source(at: list[Index]) -> list[Index]:
        flat = count - 1 - at[first] if last else at[first]
        searched = dict(zip(reduced, unravel(flat, sizes), strict=True))
        return [searched.get(k, index) for k, index in enumerate(at)]

    merged = [count if k == first else 1 if k in reduced else n for k, n in enumerate(shape)]
    found = define(
        f"{data.name}_red_temp",
        "comm_reduce_idx",
        lambda x: relay.ArgReduceOp(x, kind, first),
        reindexed(data, merged, source),
        layout=kept,
    )
    return elementwise(
        f"{data.name}_red",
        lambda i: (public_size(count - 1) - i if last else i).astype("int32"),
        found,
    )


@located
def argmax(
    data: te.Tensor, axis: Any = None, keepdims: bool = False, select_last_index: bool = False
) -> Any:
    return _position("max", data, axis, keepdims, select_last_index)


@located
def argmin(
    data: te.Tensor, axis: Any = None, keepdims: bool = False, select_last_index: bool = False
) -> Any:
    return _position("min", data, axis, keepdims, select_last_index)
