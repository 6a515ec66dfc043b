"""Turn element-wise loops over accumulators into ALU instructions, one for each operation.

The ALU overwrites its first operand. So an expression must be a chain: one value, combined in turn
with numbers and with other buffers. If that value is not in place already, it is copied first.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import tir, vta
from stepwell.dialects.tir.builder import constant_of
from stepwell.dialects.tir.memory import root_of
from stepwell.dialects.vta.kernels import IMMEDIATES, SHIFTS
from stepwell.passes.rewriting import rewrite
from stepwell.passes.vta.nests import Nest, Statements, memory_of
from stepwell.targets.vta.config import AluOpcode, Memory

_COMMUTATIVE: dict[type[Operation], AluOpcode] = {
    arith.AddiOp: AluOpcode.ADD,
    arith.MuliOp: AluOpcode.MUL,
    arith.MinSIOp: AluOpcode.MIN,
    arith.MaxSIOp: AluOpcode.MAX,
}


class _Step(NamedTuple):
    opcode: AluOpcode
    operand: tir.LoadOp | int


class _Chain(NamedTuple):
    first: tir.LoadOp | int
    steps: list[_Step]


def _leaf(value: SSAValue) -> tir.LoadOp | int | None:
    if (number := constant_of(value)) is not None:
        return int(number)
    return value.owner if isinstance(value.owner, tir.LoadOp) else None


def _shifts(amount: int) -> list[_Step]:
    part = min(max(amount, SHIFTS[0]), SHIFTS[-1])
    return [_Step(AluOpcode.SHR, part), *(_shifts(amount - part) if amount != part else ())]


def _starting_from(first: tir.LoadOp | int) -> list[_Step]:
    """What brings a value into cleared accumulators. A wide number goes in by halves."""
    if isinstance(first, tir.LoadOp) or first in IMMEDIATES:
        return [] if first == 0 else [_Step(AluOpcode.ADD, first)]
    high, low = divmod(first, len(IMMEDIATES))
    if low not in IMMEDIATES:
        high, low = high + 1, low - len(IMMEDIATES)
    return [*_starting_from(high), *_shifts(-IMMEDIATES.stop.bit_length()), *_starting_from(low)]


def _steps(op: Operation, operand: tir.LoadOp | int) -> list[_Step] | None:
    if isinstance(operand, int):
        if isinstance(op, arith.SubiOp):
            return [_Step(AluOpcode.ADD, -operand)]
        if isinstance(op, arith.MuliOp) and operand > 0 and operand.bit_count() == 1:
            return _shifts(1 - operand.bit_length())
        if isinstance(op, arith.ShRSIOp | arith.ShLIOp):
            sign = 1 if isinstance(op, arith.ShRSIOp) else -1
            return _shifts(sign * operand) if 0 <= operand < 32 else None
    opcode = AluOpcode.SHR if isinstance(op, arith.ShRSIOp) else _COMMUTATIVE.get(type(op))
    return None if opcode is None else [_Step(opcode, operand)]


def _chains(value: SSAValue) -> Iterator[_Chain]:
    """Each way to compute the value as a chain."""
    if (leaf := _leaf(value)) is not None:
        yield _Chain(leaf, [])
    elif isinstance(op := value.owner, Operation) and len(op.operands) == 2:
        lhs, rhs = op.operands
        for running, other in [(lhs, rhs), (rhs, lhs)][: 2 if type(op) in _COMMUTATIVE else 1]:
            if (operand := _leaf(other)) is not None and (steps := _steps(op, operand)):
                yield from (_Chain(c.first, c.steps + steps) for c in _chains(running))


def running_operands(value: SSAValue) -> list[tir.LoadOp]:
    """The loads whose accumulators could hold the value while it is computed."""
    return [chain.first for chain in _chains(value) if isinstance(chain.first, tir.LoadOp)]


def _emit(nest: Nest, step: _Step | None, into: Statements) -> None:
    """One instruction; without a step, a reset."""
    source = [step.operand] if step and isinstance(step.operand, tir.LoadOp) else []
    affine = nest.affine([nest.store, *source])
    nest.take_lanes(affine)
    bases, levels = nest.kernel_levels(affine)
    into = into.unless_empty(level.extent for level in levels)
    if step is None:
        into.add(vta.ResetOp.of(affine.buffers, bases, levels))
    elif isinstance(step.operand, int):
        settings = vta.AluImmediateOp.settings(step.opcode, step.operand)
        into.add(vta.AluImmediateOp.of(affine.buffers, bases, levels, settings))
    else:
        operation = {"operation": StringAttr(step.opcode.name.lower())}
        into.add(vta.AluOp.of(affine.buffers, bases, levels, operation))


class RecognizeElementwise(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tir.StoreOp, rewriter: PatternRewriter) -> None:
        if memory_of(op) is not Memory.ACC:
            return
        nest = Nest(op)
        own = nest.affine([op])

        def is_in_place(chain: _Chain) -> bool:
            return isinstance(chain.first, tir.LoadOp) and nest.affine([chain.first]) == own

        chain = max(_chains(op.value), key=is_in_place, default=None)
        if chain is None:
            nest.refuse(
                "the ALU can only take one value through a chain of +, min, max and constant "
                "shifts, each with a number or another stage; split the expression into such stages"
            )
        steps: list[_Step | None] = list(chain.steps)
        if not is_in_place(chain):
            steps[:0] = [None, *_starting_from(chain.first)]
        for load in (s.operand for s in steps if s and isinstance(s.operand, tir.LoadOp)):
            if memory_of(load) is not Memory.ACC:
                nest.refuse(f"%{root_of(load.accessed)[0].name_hint} must be in the accumulators")
            alone = len(steps) == 1 and nest.affine([load]) == own
            if root_of(load.accessed)[0] is nest.stage and not alone:
                nest.refuse("it reads its own accumulators after it has changed them")
        if len(steps) > 1 and any(axis.strides == (0,) for axis in own.axes):
            nest.refuse("a reduction can only take in a stage as it is; compute its terms first")
        into = nest.replace(rewriter)
        for step in steps:
            _emit(nest, step, into)
        into.finish()


@dataclass(frozen=True)
class RecognizeAluPass(ModulePass):
    """Turn element-wise work on accumulators into `vta.alu`, `vta.alu_imm` and `vta.reset`."""

    name = "vta-recognize-alu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, RecognizeElementwise(), repeat=False)
