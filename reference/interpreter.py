"""Running Relay functions on NumPy arrays: their calls, branches, loops and symbols."""

import itertools
from collections import ChainMap, Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Attribute, Block, Operation, SSAValue

from stepwell.dialects import relay
from stepwell.dialects.locations import describe
from stepwell.dialects.relay.calls import find_callee
from stepwell.dialects.relay.graphs import values_read_by
from stepwell.dialects.relay.requirements import RequireOp
from stepwell.dialects.settings import substituted_properties
from stepwell.dialects.types import Array
from stepwell.reference.evaluate import Weights, evaluate_op, read_weight
from stepwell.support.errors import IRError, RunError
from stepwell.support.index import Index, substitute
from stepwell.support.limits import MAX_CALL_DEPTH, MAX_SYMBOL

Symbols: TypeAlias = dict[str, Index]


class _Call(NamedTuple):
    """One that is to be made; or as a closure's value, one that has only its first arguments."""

    function: func.FuncOp
    arguments: Sequence[Any]
    symbols: Symbols


_Steps: TypeAlias = Generator[_Call, list[Any], list[Any]]
"""Yields each call that it needs, so that recursion does not use Python's stack."""


class Interpreter:
    def __init__(self, weights: Weights, params: Weights) -> None:
        self._weights, self._params = weights, params

    def call(self, function: func.FuncOp, arguments: Sequence[Array]) -> list[Array]:
        stack = [self._function(_Call(function, arguments, {}))]
        results: Any = None
        while stack:
            try:
                call = stack[-1].send(results)
            except StopIteration as finished:
                stack.pop()
                results = finished.value
                continue
            if len(stack) > MAX_CALL_DEPTH + 1:  # the innermost may be a kernel
                where = describe(call.function)
                raise RunError(f"{where}: calls are nested over {MAX_CALL_DEPTH:,} deep")
            stack.append(self._function(call))
            results = None
        return list(results)

    def definitions(self, ops: Sequence[Operation]) -> Iterator[tuple[str, Array]]:
        """Run ops of `relay.prepare`."""
        arrays: dict[SSAValue, Array] = {}
        for op, unneeded in _with_last_uses(ops):
            operands = [arrays[operand] for operand in op.operands]
            if isinstance(op, relay.DefineParamOp):
                yield op.key.data, operands[0]
            else:
                arrays.update(zip(op.results, self._plain(op, operands, {}), strict=True))
            for value in unneeded:
                del arrays[value]

    def _function(self, call: _Call) -> _Steps:
        block = call.function.body.block
        symbols = call.symbols | _sizes(block.arg_types, call.arguments)
        return self._block(block, call.arguments, ChainMap(), symbols)

    def _block(
        self,
        block: Block,
        arguments: Sequence[Any],
        outer: ChainMap[SSAValue, Any],
        symbols: Symbols,
    ) -> _Steps:
        values = outer.new_child(
            own := dict[SSAValue, Any](zip(block.args, arguments, strict=True))
        )
        symbols = dict(symbols)
        for op, unneeded in _with_last_uses(list(block.ops)):
            operands = [values[operand] for operand in op.operands]
            if isinstance(op, func.ReturnOp | relay.YieldOp):
                return operands
            if isinstance(op, relay.CallOp):
                results = yield _Call(op.function, operands, symbols)
            elif isinstance(op, relay.ApplyOp):
                closure = operands[0]
                results = yield closure._replace(arguments=[*closure.arguments, *operands[1:]])
            elif isinstance(op, relay.IfOp):
                taken = op.regions[0 if operands[0] else 1].block
                results = yield from self._block(taken, (), values, symbols)
            elif isinstance(op, relay.LoopOp):
                results = yield from self._loop(op, operands, values, symbols)
            else:
                results = self._plain(op, operands, symbols)
            if isinstance(op, relay.RegionOp):
                symbols |= _sizes(op.result_types, results, op.symbols)
            own.update(zip(op.results, results, strict=True))
            for value in unneeded:
                own.pop(value, None)
        return []

    def _loop(
        self,
        op: relay.LoopOp,
        operands: list[Any],
        values: ChainMap[SSAValue, Any],
        symbols: Symbols,
    ) -> _Steps:
        first = int(op.condition is not None)
        limit = None if op.limit is None else _number(op.limit, symbols, op)
        state, rows = operands, [list[Array]() for _ in op.rows]
        for counter in itertools.count() if limit is None else range(limit):
            if first and not state[0]:
                break
            inside = symbols | _sizes(op.result_types, state[first:], op.symbols)
            arguments = [np.array(counter, np.int64), *state[first:]]
            results = yield from self._block(op.body.block, arguments, values, inside)
            state = results[: len(operands)]
            for stack, row in zip(rows, results[len(operands) :], strict=True):
                stack.append(row)
        types = [relay.tensor_type(row).substitute(symbols) for row in op.rows]
        return state[first:] + [
            np.array(stack, type_.dtype).reshape(len(stack), *type_.static_shape)
            for stack, type_ in zip(rows, types, strict=True)
        ]

    def _plain(self, op: Operation, operands: list[Any], symbols: Symbols) -> list[Any]:
        """An op that runs no other. It may add to `symbols`."""
        if isinstance(op, relay.WeightOp):
            return [read_weight(op, self._weights)]
        if isinstance(op, relay.ParamOp):
            return [self._params[op.key.data]]
        if isinstance(op, relay.RelayOp):
            return [evaluate_op(_bound(op, symbols) if symbols else op, operands)]
        if isinstance(op, relay.JoinOp):
            return [np.concatenate(operands, op.axis.data)]
        if isinstance(op, relay.ClosureOp):
            return [_Call(find_callee(op, op.callee), operands, dict(symbols))]
        if isinstance(op, relay.BindSizeOp):
            if not 0 <= int(operands[0]) <= MAX_SYMBOL:
                raise RunError(f"{describe(op)}: a size is not from 0 to {MAX_SYMBOL:,}")
            symbols[op.symbol.data] = int(operands[0])
        elif not isinstance(op, RequireOp):
            raise IRError(f"{describe(op)}: the reference evaluates only Relay")
        elif any(_number(condition, symbols, op) < 0 for condition in op.conditions.data):
            raise RunError(op.failure)
        return []


def _with_last_uses(ops: Sequence[Operation]) -> Iterator[tuple[Operation, list[SSAValue]]]:
    """Each op, and the values that nothing after it reads."""
    uses_left = Counter(value for op in ops for value in values_read_by(op))
    for op in ops:
        uses_left.subtract(read := list(values_read_by(op)))
        yield op, [value for value in dict.fromkeys(read) if not uses_left[value]]


def _sizes(
    formals: Sequence[Attribute], values: Sequence[Any], only: Iterable[str] | None = None
) -> Symbols:
    pairs = [
        (formal, relay.TensorType(value.shape, value.dtype))
        for formal, value in zip(formals, values, strict=False)
        if not isinstance(value, _Call)
    ]
    sizes = relay.bind_symbols([formal for formal, _ in pairs], [given for _, given in pairs])
    return sizes if only is None else {symbol: sizes[symbol] for symbol in only if symbol in sizes}


def _number(size: Index, symbols: Mapping[str, Index], op: Operation) -> int:
    if not isinstance(number := substitute(size, symbols), int):
        raise IRError(f"{describe(op)}: nothing tells the size {number}")
    return number


def _bound(op: relay.RelayOp, symbols: Mapping[str, Index]) -> relay.RelayOp:
    """A detached copy of `op` with static types and settings."""
    type_ = op.type.with_shape(_number(size, symbols, op) for size in op.type.shape)
    if min(type_.static_shape, default=0) < 0:
        raise RunError(f"{describe(op)}: a size of its result is negative")
    stand_ins = Block(arg_types=[type_.substitute(symbols) for type_ in op.input_types]).args
    properties = substituted_properties(op, symbols)
    bound = op.create(operands=stand_ins, result_types=[type_], properties=properties)
    bound.location = op.location
    return bound
