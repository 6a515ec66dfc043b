"""Defining tensors: element by element, by reduction, and by recurrence."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Region

from stepwell._callers import at_caller, caller_location
from stepwell.dialects import relay, te
from stepwell.dialects.locations import hint_name, stamp
from stepwell.dialects.tir.builder import Scalar, number_attribute
from stepwell.dialects.types import scalar_type
from stepwell.lowering.operators import stages
from stepwell.support.errors import IRError
from stepwell.support.index import variable
from stepwell.te._expr import Emitter, Operand, PrimExpr, as_expr, binary, const, dtype_of
from stepwell.te._tensor import (
    ComputeOp,
    IterVar,
    Operation,
    PlaceholderOp,
    ScanOp,
    Tensor,
    shape_of,
)


@dataclass(eq=False)
class _Reduction:
    terms: list[PrimExpr]
    axes: list[IterVar]
    where: PrimExpr | None
    identity: list[PrimExpr]
    combine: Callable[[Sequence[PrimExpr], Sequence[PrimExpr]], Sequence[Operand]]


class _Reduced(PrimExpr):
    """One result of a reduction."""

    def __init__(self, reduction: _Reduction, position: int, name: str) -> None:
        term, self._reduction, self._position = reduction.terms[position], reduction, position

        def refuse(_: Emitter) -> Scalar:
            raise IRError(
                f"{self} must be the whole body of a compute; do the rest in another compute"
            )

        super().__init__(term._dtype, f"{name}({term}, axis={reduction.axes})", refuse)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, tuple | list) else [value]


def comm_reducer(
    fcombine: Callable[[Any, Any], Any], fidentity: Callable[..., Any], name: str = "reduce"
) -> Callable[..., Any]:
    """A reducer like `te.sum`. `fcombine` must be commutative and associative.

    For a tuple of expressions, `fcombine` takes two tuples and `fidentity` one type for each.
    """

    def reducer(
        expr: Any, *others: Any, axis: Any = None, where: Any = None, init: Any = None
    ) -> Any:
        several = isinstance(expr, tuple | list)
        if axis is None and others:
            first = others[0]
            if name in ("min", "max") and not isinstance(first, tuple | list):
                if not (isinstance(first, IterVar) and first._reduces):
                    return functools.reduce(fcombine, [expr, *others])  # as in `te.max(a, b)`
            settings = [*others, *[axis, where, init][len(others) :]]
            axis, where, init = settings
        terms, axes = list(map(as_expr, _listed(expr))), _listed(axis)
        if not all(isinstance(a, IterVar) and a._reduces for a in axes) or len(set(axes)) < len(
            axes
        ):
            raise IRError(f"{name} must be over distinct axes from te.reduce_axis, not {axes}")
        if init is not None:
            raise IRError(
                f"{name} does not support init; combine it with the result in another compute"
            )
        given = _listed(fidentity(*(term.dtype for term in terms)))
        if len(given) != len(terms):
            raise IRError(f"{name} reduces {len(terms)} values, but has {len(given)} identities")
        identity = [const(value, term.dtype) for value, term in zip(given, terms, strict=True)]

        def combine(old: Sequence[PrimExpr], new: Sequence[PrimExpr]) -> Sequence[Operand]:
            return _listed(
                fcombine(tuple(old), tuple(new)) if several else fcombine(old[0], new[0])
            )

        reduction = _Reduction(
            terms, axes, None if where is None else as_expr(where), identity, combine
        )
        results = tuple(_Reduced(reduction, position, name) for position in range(len(terms)))
        return results if several else results[0]

    return reducer


sum = comm_reducer(lambda a, b: binary("+", a, b), lambda _: 0, "sum")
min = comm_reducer(
    lambda a, b: binary("min", a, b), lambda t: stages.MIN.identity(dtype_of(t)), "min"
)
max = comm_reducer(
    lambda a, b: binary("max", a, b), lambda t: stages.MAX.identity(dtype_of(t)), "max"
)


def _axis_names(function: Callable[..., Any], rank: int, varargs: Sequence[str]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    required = [p for p in positional if p.default is p.empty]
    open_ended = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    if len(required) > rank or (len(positional) < rank and not open_ended):
        raise IRError(f"the shape has {rank} axes, but the function takes {len(required)} indices")
    names = [*(p.name for p in positional), *(varargs or ())]
    return [names[k] if k < len(names) else f"i{k}" for k in range(rank)]


def compute(
    shape: Any,
    fcompute: Callable[..., Any],
    name: str = "compute",
    tag: str = "",
    attrs: Any = None,
    varargs_names: Sequence[str] = (),
) -> Any:
    """The tensor whose element at `(i, j)` is `fcompute(i, j)`; several if that is a tuple."""
    with at_caller(f"compute {name}"):
        extents = shape_of(shape)
        axes = [
            IterVar(n, 0, e)
            for n, e in zip(
                _axis_names(fcompute, len(extents), varargs_names), extents, strict=True
            )
        ]
        elements = list(map(as_expr, _listed(fcompute(*axes))))
        reduction = _reduction_of(elements)
        reduced = reduction.axes if reduction else []
        block = Block(arg_types=[IndexType()] * len(axes + reduced))
        emitter = Emitter(block)
        for axis, argument in zip(axes + reduced, block.args, strict=True):
            hint_name(argument, axis.name)
            emitter.bound[axis._key] = variable(argument) + axis._start
        block.add_op(
            te.YieldOp(*(scalar.value for scalar in _emit_body(emitter, elements, reduction)))
        )
        types = [relay.TensorType(extents, element._dtype) for element in elements]
        if reduction is None or not reduced:
            op = te.ComputeOp(types, Region(block))
        else:
            identity = [number_attribute(value.value, value._dtype) for value in reduction.identity]
            over = [axis._extent or 0 for axis in reduced]
            op = te.ComputeOp(types, Region(block), over, identity, _combiner(reduction))
    stamp(op, caller_location())
    operation = ComputeOp(name, op.results, list(emitter.tensors.values()), reduced, tag)
    operation.axis, operation.attrs = axes, dict(attrs or {})
    return _outputs(operation)


def _outputs(operation: Operation) -> Any:
    return operation._outputs[0] if operation.num_outputs == 1 else tuple(operation._outputs)


def _reduction_of(elements: Sequence[PrimExpr]) -> _Reduction | None:
    if not elements:
        raise IRError("the function gives no element")
    if not (parts := [element for element in elements if isinstance(element, _Reduced)]):
        return None
    reduction = parts[0]._reduction
    if len(parts) != len(elements) or [(p._reduction, p._position) for p in parts] != [
        (reduction, k) for k in range(len(reduction.terms))
    ]:
        raise IRError(
            "its outputs must be all the results of one reducer, in order; see te.comm_reducer"
        )
    return reduction


def _emit_body(
    emitter: Emitter, elements: Sequence[PrimExpr], reduction: _Reduction | None
) -> list[Scalar]:
    def values(exprs: Sequence[PrimExpr]) -> Callable[[], list[Scalar]]:
        return lambda: list(map(emitter.value, exprs))

    if reduction is None or reduction.where is None:
        return values(reduction.terms if reduction else elements)()
    return emitter.choose(reduction.where, values(reduction.terms), values(reduction.identity))


def _combiner(reduction: _Reduction) -> Region:
    dtypes, count = [term._dtype for term in reduction.terms] * 2, len(reduction.terms)
    block = Block(arg_types=map(scalar_type, dtypes))
    emitter, operands = Emitter(block), []
    for position, (argument, dtype) in enumerate(zip(block.args, dtypes, strict=True)):
        argument.name_hint = "old" if position < count else "new"
        scalar = Scalar(emitter, argument, dtype)
        operands.append(PrimExpr(dtype, argument.name_hint or "", lambda _, s=scalar: s))  # type: ignore[misc]
    combined = reduction.combine(operands[:count], operands[count:])
    if len(combined) != count:
        raise IRError(f"the reducer combines {count} values into {len(combined)}")
    results = [as_expr(c, dtype).astype(dtype) for c, dtype in zip(combined, dtypes, strict=False)]
    block.add_op(te.YieldOp(*(emitter.value(result).value for result in results)))
    return Region(block)


def scan(
    init: Any,
    update: Any,
    state_placeholder: Any,
    inputs: Any = None,
    name: str = "scan",
    tag: str = "",
    attrs: Any = None,
) -> Any:
    """A recurrence along axis 0: `init` gives the first steps, and `update` each later one.

    `update` reads the earlier steps through `state_placeholder`. `inputs` is not needed.
    """
    inits, updates, states = groups = [
        _listed(group) for group in (init, update, state_placeholder)
    ]
    with at_caller(f"scan {name}"):
        if len({len(group) for group in groups}) != 1 or not all(
            isinstance(t, Tensor) for g in groups for t in g
        ):
            raise IRError("needs as many init and update tensors as states")
        if not all(isinstance(state.op, PlaceholderOp) for state in states):
            raise IRError("each state must come from te.placeholder")
        for position, first in enumerate(inits):
            shared = any(isinstance(use.operation, te.ScanOp) for use in first._value.uses)
            if shared or not isinstance(first.op, ComputeOp):  # a scan stores its init in place
                inits[position] = compute(first.shape, first.__call__, f"{name}.init")
    op = te.ScanOp(*([tensor._value for tensor in group] for group in groups))
    op.location = caller_location()
    operation = ScanOp(name, op.results, [*inits, *updates], tag=tag)
    operation.state_placeholder, operation.attrs = states, dict(attrs or {})
    return _outputs(operation)
