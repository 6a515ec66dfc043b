"""Converters for running totals and determinants."""

from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.sequential import CumulativeOp, DeterminantOp
from stepwell.frontend.onnx.agreement import with_sizes
from stepwell.frontend.onnx.node import Node, converts
from stepwell.frontend.onnx.positions import one_number


@converts("CumSum", "CumProd")
def _cumulative(node: Node, x: Tensor, along: Tensor) -> Tensor:
    (axis,) = node.integers("axis", one_number(node, along, "axis")) or []
    flags = {name: bool(node.get(name)) for name in ("exclusive", "reverse")}
    return x.apply(CumulativeOp, node.op_type[3:].lower(), node.axis(axis, x.rank), **flags)


@converts("Det")
def _determinant(node: Node, x: Tensor) -> Tensor:
    return with_sizes(node, x, {x.rank - 1: x.shape[-2]}).apply(DeterminantOp)
