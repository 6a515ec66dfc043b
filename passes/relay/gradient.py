"""Reverse-mode differentiation of a module's entry."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from stepwell.dialects import relay
from stepwell.dialects.locations import hint_name
from stepwell.dialects.module import (
    INPUTS,
    OUTPUTS,
    entry_of,
    fresh_name,
    functions,
    input_names,
    names_attribute,
    set_names_attribute,
)
from stepwell.dialects.relay.builder import Tensor
from stepwell.passes.relay.gradient_blocks import Differentiator, end_with, is_float, terminator
from stepwell.passes.relay.gradient_rules import filled
from stepwell.passes.relay.inline import InlineGraphsPass
from stepwell.support.errors import IRError, suggest


def _require_plain_relay(module: ModuleOp) -> None:
    """Below that, a weight may be hidden in a parameter, and would seem to have no effect."""
    on_tensors = all(isinstance(a.type, relay.TensorType) for a in entry_of(module).args)
    prepared = any(isinstance(op, relay.PrepareOp) for op in module.ops)
    if prepared or not on_tensors:
        raise IRError("relay-gradient needs a module from before to-fused")


def _pass_as_argument(module: ModuleOp, uses: Sequence[relay.WeightOp]) -> None:
    """Make a weight the last argument of the entry, and of the functions that lead to it."""
    key, type_ = uses[0].key.data, uses[0].type
    owners = {op: function for function in functions(module) for op in function.walk()}
    calls = [op for op in owners if isinstance(op, relay.CallOp)]
    takers: list[FuncOp] = list(dict.fromkeys([entry_of(module), *(owners[op] for op in uses)]))
    for function in takers:
        hint_name(function.body.block.insert_arg(type_, len(function.args)), key)
        function.update_function_type()
        callers = (owners[call] for call in calls if call.function is function)
        takers += [caller for caller in dict.fromkeys(callers) if caller not in takers]
    for call in calls:
        if call.function in takers:
            call.operands = [*call.operands, owners[call].args[-1]]
    for op in uses:
        if op.type != type_:
            raise IRError(f"weight '{key}' is used both as {type_} and as {op.type}")
        Rewriter.replace_op(op, [], [owners[op].args[-1]])


@dataclass(frozen=True)
class GradientPass(ModulePass):
    """Make `@main` also return the gradients of the sum of its float results."""

    name = "relay-gradient"
    wrt: tuple[str, ...] | None = None
    """The names of inputs and weights; by default every input. Each weight becomes an input."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _require_plain_relay(op)
        InlineGraphsPass().apply(ctx, op)  # which leaves no closure, and no call of the entry
        main = entry_of(op)
        block, count = main.body.block, len(main.function_type.outputs)
        inputs = input_names(main)
        outputs = names_attribute(main, OUTPUTS) or [f"output_{k}" for k in range(count)]
        chosen = list(inputs if self.wrt is None else self.wrt)
        weights = [inner for inner in op.walk() if isinstance(inner, relay.WeightOp)]
        for name in dict.fromkeys(name for name in chosen if name not in inputs):
            if not (uses := [weight for weight in weights if weight.key.data == name]):
                known = dict.fromkeys([*inputs, *(weight.key.data for weight in weights)])
                raise IRError(f"the model has no input or weight '{name}'" + suggest(name, known))
            _pass_as_argument(op, uses)
            inputs.append(name)

        end = terminator(block)
        results = [Tensor(Builder(InsertPoint.before(end)), value) for value in end.operands]
        seeds = [filled(result, 1).value if is_float(result.value) else None for result in results]
        if not any(seeds):
            raise IRError("the function has no floating-point result to differentiate")
        wanted = [block.args[inputs.index(name)] for name in chosen]
        gradients = Differentiator(op).gradients(block, seeds, wanted)
        end_with(block, [*end.operands, *gradients])
        main.update_function_type()
        taken = set(outputs)
        outputs += [fresh_name(f"{name}.gradient", taken) for name in chosen]
        set_names_attribute(main, INPUTS, inputs)
        set_names_attribute(main, OUTPUTS, outputs)
