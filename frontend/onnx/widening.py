"""A node on float16 computes in float32, and rounds its outputs once.

So a converter may compose Relay ops, and make constants such as a count or an epsilon, without
thought for float16's range and precision.
"""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx.defs import OpSchema

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.types import FLOAT16, DType, computing_dtype
from stepwell.frontend.onnx.node import Converter, Node

_INTERPOLATING = ("Col2Im", "GridSample", "Resize", "Upsample")
"""They compute, though their schemas admit strings."""
_WITH_OWN_RULES = ("Dropout", "QuantizeLinear")


def _computes(schema: OpSchema) -> bool:
    """An operator that takes strings only moves elements. Others choose their output's type."""
    moves = any("tensor(string)" in formal.types for formal in schema.inputs)
    given = {formal.type_str for formal in schema.inputs}
    chooses = any("tensor(float16)" in f.types and f.type_str not in given for f in schema.outputs)
    return schema.name in _INTERPOLATING or not (moves or chooses or schema.name in _WITH_OWN_RULES)


def _type_variable(formals: Sequence[OpSchema.FormalParameter], position: int) -> str:
    return formals[min(position, len(formals) - 1)].type_str  # the last may be variadic


def _widen(node: Node, x: Tensor) -> Tensor:
    if x.dtype == FLOAT16 and isinstance(constant := x.value.owner, relay.ConstantOp):
        return node.constant(constant.array.astype(computing_dtype(x.dtype)))
    return x.astype(computing_dtype(x.dtype))


def _softmax_by_its_function_body(node: Node, x: Tensor) -> Tensor | None:
    """ONNX defines Softmax-13 by steps that each round. None if their sum could overflow."""
    axis = node.axis(node.get("axis"), x.rank)
    if not isinstance(length := x.shape[axis], int) or length > int(np.finfo(FLOAT16).max):
        return None
    powers = (x - x.reduce("max", [axis])).apply(relay.ExpOp)
    return powers / powers.reduce("sum", [axis])


def widened(op_type: str, converter: Converter) -> Converter:
    def convert(node: Node, *inputs: Tensor | None) -> Tensor | Sequence[Tensor]:
        halves = any(x is not None and x.dtype == FLOAT16 for x in inputs)
        if not (halves and onnx.defs.has(op_type)):
            return converter(node, *inputs)
        if not _computes(schema := onnx.defs.get_schema(op_type)):
            return converter(node, *inputs)
        if op_type == "Softmax" and node.version >= 13:
            if (stepwise := _softmax_by_its_function_body(node, *filter(None, inputs))) is not None:
                return stepwise
        bound: dict[str, DType] = {}
        for k, dtype in ((k, x.dtype) for k, x in enumerate(inputs) if x is not None):
            if (first := bound.setdefault(_type_variable(schema.inputs, k), dtype)) != dtype:
                node.refuse(f"operands must have one element type, not {first} and {dtype}")

        def narrow(k: int, y: Tensor) -> Tensor:
            is_half = bound.get(_type_variable(schema.outputs, k), y.dtype) == FLOAT16
            return y.astype(FLOAT16) if is_half else y

        outputs = converter(node, *(x and _widen(node, x) for x in inputs))
        if isinstance(outputs, Tensor):
            return narrow(0, outputs)
        return [y and narrow(k, y) for k, y in enumerate(outputs)]

    return convert
