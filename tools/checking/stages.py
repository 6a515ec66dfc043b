"""A kernel's tensor expressions evaluated in NumPy: their meaning, with nothing lowered."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from stepwell.dialects import relay, te, tir
from stepwell.dialects.locations import describe
from stepwell.dialects.tir.builder import constant_of
from stepwell.dialects.types import ELEMENT_TYPES, Array, DType
from stepwell.reference import evaluate_op
from stepwell.support.errors import IRError
from stepwell.support.index import substitute, variable
from stepwell.support.index.encoding import to_json

_DTYPES = {element: dtype for dtype, element in ELEMENT_TYPES.items()}
Values = dict[SSAValue, Array]


def _dtype(type_: Attribute) -> DType:
    return _DTYPES.get(type_, np.dtype(np.int64))


def _unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


def _on_unsigned(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*map(_unsigned, operands))


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("arith.addf", "arith.addi", "+"), np.add),
    **dict.fromkeys(("arith.subf", "arith.subi"), np.subtract),
    **dict.fromkeys(("arith.mulf", "arith.muli", "*"), np.multiply),
    **dict.fromkeys(("arith.maximumf", "arith.maxsi", "max"), np.maximum),
    **dict.fromkeys(("arith.minimumf", "arith.minsi", "min"), np.minimum),
    **{
        f"math.{name}": getattr(np, name)
        for name in ["exp", "log", "sqrt", "tanh", "floor", "ceil"]
    },
    "//": np.floor_divide,
    "%": np.mod,
    "arith.divf": np.divide,
    "arith.divsi": lambda x, y: (x - np.fmod(x, y)) // y,
    "arith.divui": _on_unsigned(np.floor_divide),
    "arith.maxui": _on_unsigned(np.maximum),
    "arith.minui": _on_unsigned(np.minimum),
    "arith.negf": np.negative,
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "math.absf": np.abs,
    "math.erf": np.vectorize(math.erf, otypes=[float]),
    "math.powf": np.power,
    "math.roundeven": np.rint,
    "tir.select": np.where,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "ult": _on_unsigned(np.less),
    "ule": _on_unsigned(np.less_equal),
}
"""By the name of an op, of an operator on indices, or of a comparison."""


def _index(tree: Any, variables: Sequence[Array]) -> Any:
    if isinstance(tree, list):
        return reduce(_ELEMENTWISE[tree[0]], (_index(part, variables) for part in tree[1:]))
    return variables[int(tree)] if isinstance(tree, str) else tree


def _indices(op: tir.IndexedOp, values: Values) -> list[Any]:
    names = {k: variable(str(k)) for k in range(len(op.variables))}
    variables = [values[value] for value in op.variables]
    return [_index(to_json(substitute(e, names)), variables) for e in op.expressions.data]


def _evaluate(op: Operation, values: Values) -> list[Any]:
    operands = [values[operand] for operand in op.operands]
    if isinstance(op, arith.ConstantOp):
        return [constant_of(op.result)]
    if isinstance(op, te.ReadOp):
        # Both sides of a branch are evaluated, and the one not taken may be out of bounds.
        if not (tensor := operands[0]).size:
            return [0]
        point = zip(_indices(op, values), tensor.shape, strict=True)
        return [tensor[tuple(np.clip(index, 0, size - 1) for index, size in point)]]
    if isinstance(op, tir.IndexOp):
        return _indices(op, values)
    if isinstance(op, tir.TestOp):
        return [reduce(np.logical_and, (index >= 0 for index in _indices(op, values)))]
    if isinstance(op, tir.IfOp):
        sides = zip(*(_run(region.block, [], values) for region in op.regions), strict=True)
        return [np.where(operands[0], *pair) for pair in sides]
    if isinstance(op, tir.CastOp):
        (x,), dtype = operands, _dtype(op.result.type)
        if x.dtype.kind == "f" and dtype.kind != "f":
            to = np.dtype(f"u{dtype.itemsize}") if op.unsigned else dtype
            return [evaluate_op(_cast_op(x, to), [x])]
        return [_unsigned(x) if op.unsigned else x]
    name = op.predicate.data if isinstance(op, tir.CmpOp) else op.name
    if name not in _ELEMENTWISE:
        raise IRError(f"{describe(op)}: cannot be evaluated without compiling it")
    return [_ELEMENTWISE[name](*operands)]


def _cast_op(x: Array, dtype: DType) -> relay.CastOp:
    """`tir.cast` converts as `relay.cast` does."""
    return relay.CastOp(Block(arg_types=[relay.TensorType(x.shape, x.dtype)]).args[0], dtype)


def _run(block: Block, arguments: Sequence[Array], values: Values) -> list[Array]:
    values.update(zip(block.args, arguments, strict=True))
    *ops, last = block.ops
    for op in ops:
        for result, array in zip(op.results, _evaluate(op, values), strict=True):
            values[result] = np.asarray(array).astype(_dtype(result.type), copy=False)
    return [values[operand] for operand in last.operands]


def _compute(op: te.ComputeOp, values: Values) -> list[Array]:
    """All elements at once, and the reduced axes step by step."""
    types = list(map(relay.tensor_type, op.results))
    shape = types[0].static_shape
    point = list(np.indices(shape, sparse=True))
    if op.is_reduction:
        totals = [
            np.asarray(start.value.data).astype(_dtype(start.type))
            for start in op.identity
            if isinstance(start, FloatAttr | IntegerAttr)
        ]
        extents = types[0].with_shape(op.reduce_extents).static_shape
        for step in itertools.product(*map(range, extents)):
            terms = _run(op.body.block, [*point, *map(np.asarray, step)], values)
            totals = _run(op.combiner.block, totals + terms, values)
    else:
        totals = _run(op.body.block, point, values)
    return [np.broadcast_to(x, shape).astype(t.dtype) for x, t in zip(totals, types, strict=True)]


def run_stages(kernel: func.FuncOp, arguments: Sequence[Array]) -> list[Array]:
    values: Values = dict(zip(kernel.args, arguments, strict=True))
    *ops, last = kernel.body.block.ops
    with np.errstate(all="ignore"):
        for op in ops:
            if not isinstance(op, te.ComputeOp):
                raise IRError(f"{describe(op)}: cannot be evaluated without compiling it")
            values.update(zip(op.results, _compute(op, values), strict=True))
    return [values[operand] for operand in last.operands]
