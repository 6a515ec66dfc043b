"""Small integer tensors as index expressions, since exporters compute shapes with tensors.

A truth value is 0 or 1. An element that cannot be followed further is a variable of its own.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Block, SSAValue

from stepwell import reference
from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.sizes import SizesOp
from stepwell.dialects.types import Array
from stepwell.support.index import Expr, Facts, Index, maximum, minimum, variable, variables_of
from stepwell.support.index.cases import proves_by_cases, simplify_by_cases
from stepwell.support.index.expr import Atom, FloorDiv, Max, Min, Product, Variable

_MOST_ELEMENTS = 64
_MOST_ATOMS = 64
"""A longer expression is left to the run, since arithmetic on data could grow without limit."""
_MOVES = relay.ReshapeOp | relay.BroadcastToOp | relay.TransposeOp | relay.SliceOp | relay.ConcatOp


class Element(NamedTuple):
    """The variable for an element that only a run can tell."""

    tensor: SSAValue
    position: int


def depends_on_data(*sizes: Index) -> bool:
    return any(isinstance(key, Element) for key in variables_of(*sizes))


def count_atoms(size: Index, kind: Any = Atom) -> int:
    atoms = size.terms if isinstance(size, Expr) else ()
    return sum(isinstance(a, kind) + sum(count_atoms(o, kind) for o in a.operands) for a in atoms)


def is_less(a: Index, b: Index) -> Index:
    return minimum(maximum(b - a, 0), 1)


def _is_equal(a: Index, b: Index) -> Index:
    return minimum(is_less(a, b + 1), is_less(b, a + 1))


def _quotient(a: Index, b: Index) -> Index | None:
    """Tensors round towards zero and indices round down, so signs must be known."""
    if not proves_by_cases(Facts(), b - 1):
        return None
    return a // b if proves_by_cases(Facts(), a) else maximum(a, 0) // b - maximum(-a, 0) // b


_ELEMENTS: dict[type[relay.RelayOp], Callable[..., Index | None]] = {
    relay.AddOp: operator.add,
    relay.SubtractOp: operator.sub,
    relay.MultiplyOp: operator.mul,
    relay.DivideOp: _quotient,
    relay.NegativeOp: operator.neg,
    relay.AbsOp: lambda a: maximum(a, -a),
    relay.ReluOp: lambda a: maximum(a, 0),
    relay.MaximumOp: maximum,
    relay.MinimumOp: minimum,
    relay.LessOp: is_less,
    relay.LessEqualOp: lambda a, b: is_less(a, b + 1),
    relay.EqualOp: _is_equal,
    relay.LogicalNotOp: lambda a: 1 - a,
    relay.LogicalAndOp: minimum,
    relay.LogicalOrOp: maximum,
    relay.WhereOp: lambda holds, a, b: b + holds * (a - b),
}
_REDUCERS = {"sum": operator.add, "prod": operator.mul, "max": maximum, "min": minimum}


def is_small_integer(type_: relay.TensorType) -> bool:
    small = isinstance(size := type_.size, int) and 0 < size <= _MOST_ELEMENTS and not type_.symbols
    return small and type_.dtype.name in ("int64", "int32", "bool")


def _objects(elements: Sequence[Index | None], type_: relay.TensorType) -> Array:
    return np.array(elements, object).reshape(type_.static_shape)


def _moved(op: relay.RelayOp, sources: Sequence[Array], *others: Array) -> Array:
    """Let the reference move the elements' numbers."""
    pool = np.concatenate([source.ravel() for source in sources])
    ends = np.cumsum([source.size for source in sources])
    arrays = [np.arange(e - s.size, e).reshape(s.shape) for s, e in zip(sources, ends, strict=True)]
    arrays += [other.astype(np.int64) for other in others]
    stand_ins = Block(arg_types=[relay.TensorType(a.shape, a.dtype) for a in arrays]).args
    numbered = op.with_operands(stand_ins, relay.TensorType(op.type.shape, np.int64))
    return _objects(list(pool[reference.evaluate_op(numbered, arrays).ravel()]), op.type)


def _cast(op: relay.CastOp, element: Index) -> Index | None:
    if op.type.dtype == bool:
        return 1 - _is_equal(element, 0)
    narrows = op.type.dtype.itemsize < op.input_types[0].dtype.itemsize
    if narrows and isinstance(element, int):
        return int(np.array(element).astype(op.type.dtype))
    return None if narrows and depends_on_data(element) else element


def _evaluate(op: relay.RelayOp, operands: Sequence[Array]) -> Array | None:
    """None stands for whatever cannot be told."""
    if isinstance(op, SizesOp):
        return _objects(op.values.data, op.type)
    if isinstance(op, _MOVES) and not op.symbols:
        return _moved(op, operands)
    if isinstance(op, relay.TakeOp) and not op.checked and not variables_of(*operands[1].flat):
        return _moved(op, operands[:1], operands[1])
    if isinstance(op, relay.ReduceOp):
        rows = np.moveaxis(operands[0], op.axes.data, range(len(op.axes.data)))
        columns = rows.reshape(-1, math.prod(op.type.static_shape)).T
        return _objects([functools.reduce(_REDUCERS[op.kind.data], c) for c in columns], op.type)
    rule = functools.partial(_cast, op) if isinstance(op, relay.CastOp) else _ELEMENTS.get(type(op))
    if rule is None:
        return None
    spread = (np.broadcast_to(operand, op.type.static_shape).flat for operand in operands)
    return _objects([rule(*elements) for elements in zip(*spread, strict=True)], op.type)


class SizeArithmetic:
    def __init__(self, read: Callable[[SSAValue], Array | None]) -> None:
        """`read` gives the tensors that are plain numbers."""
        self._read, self._done = read, dict[SSAValue, Array]()

    def elements_of(self, wanted: SSAValue) -> list[Index]:
        """In row-major order. The tensor's shape must be static."""
        pending = [wanted]
        while pending:
            if (value := pending[-1]) in self._done:
                pending.pop()
            elif (array := self._read(value)) is not None:
                self._settle(value, [int(number) for number in array.flat])
            elif not isinstance(op := value.owner, relay.RelayOp) or not all(
                map(is_small_integer, (op.type, *op.input_types))
            ):
                self._settle(value, None)
            elif missing := [operand for operand in op.operands if operand not in self._done]:
                pending += missing
            else:
                result = _evaluate(op, [self._done[operand] for operand in op.operands])
                self._settle(value, None if result is None else list(result.flat))
        return list(self._done[wanted].flat)

    def _settle(self, value: SSAValue, elements: Sequence[Index | None] | None) -> None:
        type_ = relay.tensor_type(value)
        settled = [
            variable(Element(value, position))
            if element is None or count_atoms(element) > _MOST_ATOMS
            else simplify_by_cases(Facts(), element)
            for position, element in enumerate(elements or [None] * math.prod(type_.static_shape))
        ]
        self._done[value] = _objects(settled, type_)


def as_tensor(size: Index, near: Tensor) -> Tensor:
    """The i64 scalar that computes `size`, where `near` puts its ops."""

    def of_atom(atom: Atom) -> Tensor:
        if isinstance(atom, Variable):
            if not isinstance(key := atom.key, Element):
                return near.scalar(variable(key))
            flat = (source := Tensor(near.builder, key.tensor)).reshape([source.type.size])
            element = flat.slice({0: range(key.position, key.position + 1)})
            return element.reshape(()).astype(np.int64)
        a, b, *others = (as_tensor(operand, near) for operand in atom.operands)
        if isinstance(atom, Product):
            return functools.reduce(Tensor.__mul__, others, a * b)
        if isinstance(atom, Min | Max):
            return a.minimum(b) if isinstance(atom, Min) else a.maximum(b)
        rest = a - a / b * b
        rest = (rest < 0).where(rest + b, rest)
        return (a - rest) / b if isinstance(atom, FloorDiv) else rest

    if isinstance(size, int) or not depends_on_data(size):
        return near.scalar(size)
    terms = [of_atom(a) if scale == 1 else of_atom(a) * scale for a, scale in size.terms.items()]
    total = functools.reduce(Tensor.__add__, terms)
    return total + size.constant if size.constant else total
