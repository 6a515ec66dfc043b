"""For the few passes whose choices depend on the values of weights."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from stepwell.dialects import relay
from stepwell.dialects.types import Array
from stepwell.reference import Weights, evaluate_op, read_weight


@dataclass(frozen=True)
class WeightReadingPass(ModulePass, ABC):
    """A driver hands it the weights. Without them it must still be right, by assuming the worst."""

    @abstractmethod
    def apply_with(self, module: ModuleOp, weights: Weights) -> None: ...

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.apply_with(op, {})


def value_of(value: SSAValue, weights: Weights) -> Array | None:
    """None if it depends on an input, or on a weight that is not at hand."""
    known: dict[SSAValue, Array] = {}
    pending = [value]
    while pending:
        op = pending[-1].owner
        if not isinstance(op, relay.RelayOp) or isinstance(op, relay.ParamOp) or op.symbols:
            return None
        if missing := [operand for operand in op.operands if operand not in known]:
            pending += missing
        elif isinstance(op, relay.WeightOp):
            if op.key.data not in weights:
                return None
            known[pending.pop()] = read_weight(op, weights)
        elif pending.pop() not in known:
            known[op.result] = evaluate_op(op, [known[operand] for operand in op.operands])
    return known[value]
