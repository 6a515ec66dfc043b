"""Matrix products. Operands are converted to `out_dtype` as they are read."""

from typing import Any

from stepwell.dialects import relay
from stepwell.support.errors import IRError
from stepwell.te._broadcast import elementwise
from stepwell.te._tensor import Tensor, shape_of
from stepwell.topi._arguments import common_dtype, located, type_of
from stepwell.topi._define import View, define, view


def _matrices(tensor: Tensor, transposed: bool, dtype: object) -> View:
    order = list(range(tensor.ndim))
    return view(tensor, [*order[:-2], *order[:-3:-1]] if transposed else order, dtype)


def _product(
    name: str, a: Tensor, b: Tensor, out_dtype: object, transpose_a: bool, transpose_b: bool
) -> Tensor:
    dtype = common_dtype(a, b, out_dtype)
    operands = _matrices(a, transpose_a, dtype), _matrices(b, transpose_b, dtype)
    return define(f"T_{name}", name, relay.MatmulOp, *operands)


def _biased(product: Tensor, bias: Tensor | None) -> Any:
    if bias is None:
        return product
    if type_of(bias).shape != product._type.shape[-1:]:
        raise IRError(f"bias must have shape [{product.shape[-1]}], not {list(bias.shape)}")
    return elementwise("T_add", lambda x, b: x + b.astype(x.dtype), product, bias)


@located
def dense(
    data: Tensor, weight: Tensor, bias: Tensor | None = None, out_dtype: object = None
) -> Any:
    """`[batch, in]` by `[out, in]`, giving `[batch, out]`."""
    type_of(weight, 2)
    return _biased(_product("dense", data, weight, out_dtype, False, True), bias)


@located
def matmul(
    tensor_a: Tensor,
    tensor_b: Tensor,
    bias: Tensor | None = None,
    out_dtype: object = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Any:
    """Axes before the last two broadcast."""
    return _biased(
        _product("matmul", tensor_a, tensor_b, out_dtype, transpose_a, transpose_b), bias
    )


@located
def batch_matmul(
    tensor_a: Tensor,
    tensor_b: Tensor,
    oshape: Any = None,
    out_dtype: object = None,
    transpose_a: bool = False,
    transpose_b: bool = True,
) -> Tensor:
    """By default `[batch, M, K]` by `[batch, N, K]`. A batch of 1 broadcasts."""
    for operand in (tensor_a, tensor_b):
        type_of(operand, 3)
    result = _product("batch_matmul", tensor_a, tensor_b, out_dtype, transpose_a, transpose_b)
    if oshape is not None and tuple(shape_of(oshape)) != result._type.shape:
        raise IRError(f"the product has shape {list(result.shape)}, not oshape {list(oshape)}")
    return result


def plain_matmul(a: Tensor, b: Tensor, transp_a: bool = False, transp_b: bool = False) -> Any:
    """`topi.matmul`, whose arguments differ from those of `topi.nn.matmul`."""
    return matmul(a, b, transpose_a=transp_a, transpose_b=transp_b)
