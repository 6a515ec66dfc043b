"""Passing gradients back through a block, and through the branches, loops and calls in it.

The way back through a region or a recursive call computes its values again. A loop also stacks
the values that it carries, from which each pass can be repeated.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

from xdsl.builder import Builder
from xdsl.dialects import func
from xdsl.dialects.builtin import LocationAttr, ModuleOp, UnknownLoc
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects import relay
from stepwell.dialects.locations import describe, stamp
from stepwell.dialects.module import fresh_name, functions
from stepwell.dialects.relay.builder import Positions, Tensor
from stepwell.dialects.relay.control import COUNT, symbols_bound_by
from stepwell.dialects.relay.graphs import erase_unused, values_read_by
from stepwell.dialects.symbols import symbols_in
from stepwell.passes.relay import (  # noqa: F401  (each registers its rules)
    gradient_movement,
    gradient_reductions,
    gradient_windows,
)
from stepwell.passes.relay.gradient_rules import RULES, Step, filled, summed_to
from stepwell.support.errors import IRError
from stepwell.support.index import variable

Seeds: TypeAlias = Sequence[SSAValue | None]
"""A gradient for each result, or None for zero."""
_Shares: TypeAlias = list[tuple[SSAValue, SSAValue]]
"""Values, each with a term of its gradient."""


def is_float(value: SSAValue) -> bool:
    return isinstance(value.type, relay.TensorType) and value.type.dtype.kind == "f"


class _Appender(Builder):
    """Gives each op the location of the one whose gradient it is part of."""

    location: LocationAttr = UnknownLoc()

    def insert(self, op: Any, insertion_point: InsertPoint | None = None) -> Any:
        stamp(op, self.location)
        return super().insert(op, insertion_point)


def terminator(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op


def end_with(block: Block, values: Sequence[SSAValue]) -> None:
    terminator(block).operands = values
    erase_unused(block)


class Differentiator:
    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._functions = {function.sym_name.data: function for function in functions(module)}
        self._names = set(self._functions)
        bound = (symbol for op in module.walk() for symbol in symbols_bound_by(op))
        self._symbols = {*symbols_in(module), *bound}
        self._reversed: dict[tuple[str, tuple[int, ...], tuple[int, ...]], str] = {}

    def gradients(self, block: Block, seeds: Seeds, wanted: Sequence[SSAValue]) -> list[SSAValue]:
        """Add the ops that take the gradients of the block's results back to `wanted`."""
        *ops, end = block.ops
        builder, varying = _Appender(InsertPoint.before(end)), set(filter(is_float, wanted))
        for op in ops:
            if not varying.isdisjoint(values_read_by(op)):
                varying.update(filter(is_float, op.results))
        totals: dict[SSAValue, SSAValue] = {}

        def add(value: SSAValue, term: SSAValue | None) -> None:
            if term is not None and value in varying:
                earlier = totals.get(value)
                totals[value] = (
                    builder.insert(relay.AddOp(earlier, term)).result if earlier else term
                )

        for value, seed in zip(end.operands, seeds, strict=True):
            # A branch's result may know a size better than the relay.if does.
            sizes = dict(enumerate(Positions(0, n) for n in relay.tensor_type(value).shape))
            add(value, seed and Tensor(builder, seed).slice(sizes).value)
        for op in reversed(ops):
            read = [value for value in dict.fromkeys(values_read_by(op)) if value in varying]
            if read and any(own := [totals.get(result) for result in op.results]):
                builder.location = op.location
                for value, term in self._through(op, builder, own, read):
                    add(value, term)
        return [totals.get(value) or filled(Tensor(builder, value), 0).value for value in wanted]

    def _through(
        self, op: Operation, builder: Builder, seeds: Seeds, read: Sequence[SSAValue]
    ) -> _Shares:
        try:
            if isinstance(op, relay.IfOp):
                return self._through_if(op, builder, seeds, read)
            if isinstance(op, relay.LoopOp):
                return self._through_loop(op, builder, seeds, read)
            if isinstance(op, relay.CallOp):
                return self._through_call(op, builder, seeds, read)
            if isinstance(op, relay.RelayOp) and type(op) in RULES and seeds[0]:
                return _through_op(op, Tensor(builder, seeds[0]), read)
        except VerifyException as error:
            raise IRError(f"{describe(op)}: has no gradient here: {error}") from None
        raise IRError(f"{describe(op)}: has no gradient")

    def _through_if(
        self, op: relay.IfOp, builder: Builder, seeds: Seeds, read: Sequence[SSAValue]
    ) -> _Shares:
        branches = [region.clone() for region in op.regions]
        for branch in branches:
            end_with(branch.block, self.gradients(branch.block, seeds, read))
        reverse = builder.insert(relay.IfOp(op.condition, branches, [v.type for v in read]))
        return list(zip(read, reverse.results, strict=True))

    def _through_call(
        self, op: relay.CallOp, builder: Builder, seeds: Seeds, read: Sequence[SSAValue]
    ) -> _Shares:
        varying = tuple(k for k, operand in enumerate(op.operands) if operand in read)
        seeded = tuple(k for k, seed in enumerate(seeds) if seed)
        name = self._reversed_function(op.callee.string_value(), varying, seeded)
        wanted, arguments = [op.operands[k] for k in varying], [*op.operands, *filter(None, seeds)]
        call = builder.insert(relay.CallOp(name, arguments, [value.type for value in wanted]))
        return list(zip(wanted, call.results, strict=True))

    def _reversed_function(
        self, callee: str, varying: tuple[int, ...], seeded: tuple[int, ...]
    ) -> str:
        """It takes the callee's arguments and then seeds, and gives the arguments' gradients."""
        if (key := (callee, varying, seeded)) not in self._reversed:
            self._reversed[key] = name = fresh_name(f"{callee}_gradient", self._names)
            original = self._functions[callee]
            block = (body := original.body.clone()).block
            seeds = [
                block.insert_arg(result.type, len(block.args)) if k in seeded else None
                for k, result in enumerate(terminator(block).operands)
            ]
            end_with(block, self.gradients(block, seeds, [block.args[k] for k in varying]))
            function = func.FuncOp(name, (block.arg_types, terminator(block).operand_types), body)
            function.location = original.location
            self._module.body.block.add_op(function)
        return self._reversed[key]

    def _through_loop(
        self, op: relay.LoopOp, builder: Builder, seeds: Seeds, read: Sequence[SSAValue]
    ) -> _Shares:
        if set(op.symbols) - {op.count_symbol}:
            raise VerifyException("a value that it carries changes its size")
        inside = {value for inner in op.body.ops for value in values_read_by(inner)}
        shared = [value for value in read if value in inside]
        floats = [k for k, value in enumerate(op.carried) if is_float(value)]
        initial = [
            *(seeds[k] or filled(Tensor(builder, op.initial[k]), 0).value for k in floats),
            *(filled(Tensor(builder, value), 0).value for value in shared),
        ]
        types, body = [value.type for value in initial], op.body.clone().block
        op = self._with_history(op)
        history = op.results[-len(op.carried) :] if op.carried else ()
        count = variable(op.count_symbol) if op.count_symbol else op.limit
        assert count is not None

        block = Block(arg_types=[COUNT, *types])
        (inner := _Appender(InsertPoint.at_end(block))).location = op.location
        counter = Tensor(inner, block.args[0])
        index = counter.scalar(count - 1) - counter

        def row(stack: SSAValue) -> SSAValue:
            return Tensor(inner, stack).apply(relay.TakeOp, index, 0).value

        carried, sums = list(map(row, history)), block.args[1 + len(floats) :]
        incoming = dict(zip(floats, block.args[1:], strict=False))
        yielded_seeds = [
            *[None] * (op.condition is not None),
            *map(incoming.get, range(len(carried))),
            *(seed and row(seed) for seed in seeds[len(carried) :]),
        ]
        Rewriter.inline_block(body, InsertPoint.at_end(block), [index.value, *carried])
        terms = self.gradients(block, yielded_seeds, [*(carried[k] for k in floats), *shared])
        inner.insertion_point = InsertPoint.before(terminator(block))
        for k, total in enumerate(sums, len(floats)):
            terms[k] = inner.insert(relay.AddOp(total, terms[k])).result
        end_with(block, terms)
        reverse = builder.insert(relay.LoopOp(count, None, initial, block, types))
        return list(zip([*(op.initial[k] for k in floats), *shared], reverse.results, strict=True))

    def _with_history(self, op: relay.LoopOp) -> relay.LoopOp:
        """Replace the loop with one that also stacks what each pass starts from."""
        count, symbols = op.limit, op.symbols
        if op.condition is not None:
            symbols = symbols or [fresh_name("passes", self._symbols)]
            count = variable(symbols[0])
        assert count is not None
        rows = list(map(relay.tensor_type, op.carried))
        types = [*op.result_types, *(row.with_shape([count, *row.shape]) for row in rows)]
        end = terminator(op.body.block)
        end.operands = [*end.operands, *op.carried]
        condition, initial = op.condition, op.initial
        loop = relay.LoopOp(op.limit, condition, initial, op.detach_region(0), types, symbols)
        loop.location = op.location
        Rewriter.replace_op(op, loop, loop.results[: len(op.results)])
        return loop


def _through_op(op: relay.RelayOp, seed: Tensor, read: Sequence[SSAValue]) -> _Shares:
    operands = [Tensor(seed.builder, operand) for operand in op.operands]
    step, shares = Step(op, operands, Tensor(seed.builder, op.result), seed), []
    if op.type.size == 0:
        return []
    for position, operand in enumerate(operands):
        if operand.value in read and operand.type.size != 0:
            if (term := RULES[type(op)](step, position)) is not None:
                shares.append((operand.value, summed_to(term, operand.shape).value))
    return shares
