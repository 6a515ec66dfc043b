"""Running one Relay op on NumPy arrays."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from stepwell.dialects import relay
from stepwell.dialects.locations import describe
from stepwell.dialects.types import Array, format_shape
from stepwell.support.errors import ModelError

Weights: TypeAlias = Mapping[str, Array]
Meaning = TypeVar("Meaning", bound=Callable[..., Any])

MEANINGS: dict[type[relay.RelayOp], Callable[..., Any]] = {}


def meaning(*op_types: type[relay.RelayOp]) -> Callable[[Meaning], Meaning]:
    """Register `function(op, *operand_arrays)` as what these ops compute."""

    def register(function: Meaning) -> Meaning:
        MEANINGS.update(dict.fromkeys(op_types, function))
        return function

    return register


@meaning(relay.ConstantOp)
def _constant(op: relay.ConstantOp) -> Array:
    return op.array


def evaluate_op(op: relay.RelayOp, operands: Sequence[Array]) -> Array:
    with np.errstate(all="ignore"):
        result = np.asarray(MEANINGS[type(op)](op, *operands)).astype(op.type.dtype, copy=False)
    assert result.shape == op.type.shape, f"{op.name} gave {result.shape} for {op.type}"
    return result


def read_weight(op: relay.WeightOp, weights: Weights) -> Array:
    if op.key.data not in weights:
        raise ModelError(f"{describe(op)}: there is no weight named {op.key}")
    array = weights[op.key.data]
    if (array.shape, array.dtype) != (op.type.shape, op.type.dtype):
        raise ModelError(
            f"weight {op.key} is {array.dtype} {format_shape(array.shape)}, "
            f"but the model needs {op.type.dtype} {format_shape(op.type.shape)}"
        )
    return array
