"""The steps that compute values, and carry poison from operands to results."""

import functools
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Operation

from stepwell.dialects import tir
from stepwell.dialects.tir.builder import constant_of
from stepwell.dialects.types import Array, lanes_of
from stepwell.simulator.gpu.arithmetic import function_of, held_as
from stepwell.simulator.gpu.batch import Batch, Poison, Step, merged
from stepwell.simulator.gpu.indices import Slots
from stepwell.simulator.gpu.maths import Function


def choose_poison(condition: Array, if_true: Poison, if_false: Poison) -> Poison:
    if if_true is None and if_false is None:
        return None
    sides = [0 if poison is None else poison for poison in (if_true, if_false)]
    chosen = np.where(condition, *sides)
    return chosen if chosen.any() else None


def _constant(result: int, op: arith.ConstantOp, number: float) -> Step:
    value: Any = number
    if op.result.type != IndexType():
        with np.errstate(over="ignore"):
            value = np.full((1, 1, 1), number).astype(held_as(op.result.type))

    def step(batch: Batch) -> None:
        batch.values[result] = value

    return step


def _arithmetic(result: int, operands: list[int], function: Function) -> Step:
    def step(batch: Batch) -> None:
        batch.values[result] = function(*map(batch.array, operands))
        batch.poisons[result] = merged([batch.poisons[slot] for slot in operands])

    return step


def _logical(result: int, operands: list[int], function: Function, decisive: bool) -> Step:
    """`false and x` and `true or x` do not depend on x."""
    compute = _arithmetic(result, operands, function)

    def step(batch: Batch) -> None:
        compute(batch)
        for slot in operands if batch.poisons[result] is not None else ():
            decides, own = batch.values[slot] == decisive, batch.poisons[slot]
            decides = decides if own is None else decides & (own == 0)
            batch.poisons[result] = choose_poison(decides, None, batch.poisons[result])

    return step


def _select(result: int, operands: list[int]) -> Step:
    def step(batch: Batch) -> None:
        condition, *sides = map(batch.array, operands)
        own, if_true, if_false = (batch.poisons[slot] for slot in operands)
        batch.values[result] = np.where(condition, *sides)
        batch.poisons[result] = merged([own, choose_poison(condition, if_true, if_false)])

    return step


def _indexed(slots: Slots, op: tir.IndexOp | tir.TestOp) -> Step:
    result, operands = slots[op.result], [slots[operand] for operand in op.operands]
    indices = [slots.index(index, lanes_of(op.result.type)) for index in op.indices]
    true, is_test = np.ones((1, 1, 1), bool), isinstance(op, tir.TestOp)

    def step(batch: Batch) -> None:
        if is_test:
            holds = [index(batch) >= 0 for index in indices]
            batch.values[result] = functools.reduce(np.logical_and, holds, true)
        else:
            batch.values[result] = indices[0](batch)
        batch.poisons[result] = merged([batch.poisons[slot] for slot in operands])

    return step


def value_step(slots: Slots, op: Operation) -> Step | None:
    """None if the op does something else."""
    if isinstance(op, tir.IndexOp | tir.TestOp):
        return _indexed(slots, op)
    function, operands = function_of(op), [slots[operand] for operand in op.operands]
    if len(op.results) != 1:
        return None
    result = slots[op.results[0]]
    if isinstance(op, arith.ConstantOp) and (number := constant_of(op.result)) is not None:
        return _constant(result, op, number)
    if isinstance(op, tir.SelectOp):
        return _select(result, operands)
    if isinstance(op, tir.BroadcastOp):
        return _arithmetic(result, operands, lambda scalar: scalar)
    if function is None:
        return None
    if isinstance(op, arith.AndIOp | arith.OrIOp) and held_as(op.result.type).kind == "b":
        return _logical(result, operands, function, decisive=isinstance(op, arith.OrIOp))
    return _arithmetic(result, operands, function)
