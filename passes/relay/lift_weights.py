"""Move all work that needs only weights into `relay.prepare`, which packaging evaluates once."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from stepwell.dialects import relay
from stepwell.dialects.module import fresh_name, public_functions
from stepwell.dialects.relay.graphs import erase_unused
from stepwell.passes.relay.weight_only import WeightOnly, is_scalar_constant

_HOLDS_SCALARS = relay.RelayOp | func.ReturnOp
"""These users of a scalar constant end in a kernel, or get one that copies it."""


def _lift(block: Block, prepare: relay.PrepareOp, taken: set[str]) -> None:
    weight_only = WeightOnly()
    copies: dict[SSAValue, SSAValue] = {}
    origins: dict[SSAValue, str | None] = {}
    ops = [op for op in block.walk() if isinstance(op, relay.RelayOp) and op.result in weight_only]
    lifted = set(ops)
    for op in ops:
        value = op.result
        prepare.body.block.add_op(op.clone(copies))
        # A parameter is named after the first weight that it is made from.
        inherited = next(filter(None, (origins[operand] for operand in op.operands)), None)
        origins[value] = op.key.data if isinstance(op, relay.WeightOp) else inherited
        passed = not all(isinstance(use.operation, _HOLDS_SCALARS) for use in value.uses)
        if (is_scalar_constant(value) and not passed) or all(
            use.operation in lifted for use in value.uses
        ):
            continue
        key = fresh_name(origins[value] or "constant", taken)
        prepare.body.block.add_op(relay.DefineParamOp(key, copies[value]))
        param = relay.ParamOp(key, op.type)
        param.location = op.location
        Rewriter.insert_op(param, InsertPoint.after(op))
        value.replace_uses_with_if(param.result, lambda use: use.operation not in lifted)
    erase_unused(block)


@dataclass(frozen=True)
class LiftWeightsPass(ModulePass):
    """Replace weights, and everything computed from them alone, with prepared parameters."""

    name = "relay-lift-weights"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        existing = (inner for inner in op.ops if isinstance(inner, relay.PrepareOp))
        prepare = next(existing, None) or relay.PrepareOp()
        taken = {definition.key.data for definition in prepare.definitions}
        taken.add("__metadata__")  # safetensors reserves this name
        for function in public_functions(op):
            _lift(function.body.block, prepare, taken)
        erase_unused(prepare.body.block)
        if prepare.parent is None and prepare.definitions:
            op.body.block.add_op(prepare)
