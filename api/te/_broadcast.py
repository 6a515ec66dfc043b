"""Element-wise work on whole tensors, with NumPy's broadcasting."""

from collections.abc import Callable
from typing import Any

from stepwell._callers import at_caller
from stepwell.dialects.relay import broadcast_shapes
from stepwell.te._compute import compute
from stepwell.te._expr import Operand, PrimExpr, binary, public_size
from stepwell.te._math import truncdiv
from stepwell.te._tensor import Tensor

_NAMES = {
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "/": "divide",
    "//": "floor_divide",
    "%": "floor_mod",
}


def elementwise(name: str, function: Callable[..., PrimExpr], *operands: Operand) -> Any:
    """`function` of the operands' elements. With no tensor among them, it is just an expression."""
    if not (tensors := [operand for operand in operands if isinstance(operand, Tensor)]):
        return function(*operands)
    with at_caller(name):
        shape = broadcast_shapes(tensor._type.shape for tensor in tensors)

    def element(*point: PrimExpr) -> PrimExpr:
        def at(tensor: Tensor) -> PrimExpr:
            own = zip(tensor._type.shape, point[len(point) - tensor.ndim :], strict=True)
            return tensor(*(0 if extent == 1 else index for extent, index in own))

        return function(*(at(o) if isinstance(o, Tensor) else o for o in operands))

    return compute(list(map(public_size, shape)), element, name, tag="broadcast")


def broadcast_binary(symbol: str, left: Operand, right: Operand) -> Any:
    def function(a: Operand, b: Operand) -> PrimExpr:
        return truncdiv(a, b) if symbol == "/" else binary(symbol, a, b)

    if all(operand.ndim == 0 for operand in (left, right) if isinstance(operand, Tensor)):
        if any(isinstance(operand, PrimExpr) for operand in (left, right)):
            return function(left, right)  # a tensor with no axes, inside an expression
    return elementwise(f"T_{_NAMES[symbol]}", function, left, right)
