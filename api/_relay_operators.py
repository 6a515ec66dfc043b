"""Making Relay's public operators of functions on tensors."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from stepwell._callers import at_caller
from stepwell._relay_expr import Expr, Parameters, Var, deferrable, result_of, tensor
from stepwell._relay_types import TensorType
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.types import DType
from stepwell.support.errors import IRError
from stepwell.support.index import Index


def builds(function: Callable[Parameters, Tensor | Sequence[Tensor]]) -> Callable[Parameters, Any]:
    """Make a public operator of a function on tensors, with errors that name the user's line."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def operator(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Expr:
        with at_caller(public.__name__):
            try:
                arguments = signature.bind(*args, **kwargs).arguments
            except TypeError as error:
                raise IRError(f"{error}; it takes {', '.join(signature.parameters)}") from None
            return result_of(function(*args, **kwargs), arguments.values())

    public = deferrable(operator)
    return public


def weight_tensor(value: Any, shape: Sequence[Index] | None, dtype: DType) -> Tensor:
    """A layer's weight. A variable that has no type yet takes this one."""
    if isinstance(value, Var) and not value._is_typed() and shape is not None:
        value._declare(TensorType(shape, dtype))
    return tensor(value)
