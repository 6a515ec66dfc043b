"""From a schedule and its arguments to a module at the te level."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.rewriter import Rewriter

from stepwell._callers import at_caller, caller_location
from stepwell.dialects import te
from stepwell.dialects.locations import describe
from stepwell.dialects.module import (
    ARGUMENTS,
    INPUTS,
    LLVM_IMPORTS,
    OUTPUTS,
    fresh_name,
    new_module,
    set_names_attribute,
)
from stepwell.dialects.symbols import replace_symbols, symbols_in
from stepwell.dialects.text import default_context
from stepwell.dialects.verify import verify_module
from stepwell.lowering.loops.bounds import infer_bounds
from stepwell.lowering.loops.replay import replay
from stepwell.passes.te.inline import InlinePass
from stepwell.support.errors import IRError, ScheduleError
from stepwell.support.index import variable
from stepwell.te._schedule import Schedule
from stepwell.te._tensor import PlaceholderOp, ScalarArgument, Tensor, Var

_KEYWORDS = {"lane", "min", "max", "mod", "floordiv", "and", "to"}


def to_module(schedule: Schedule, args: Sequence[Any], name: str) -> ModuleOp:
    with at_caller(f"function {name}"):
        arguments = [a._tensor if isinstance(a, ScalarArgument) else a for a in args]
        for position, argument in enumerate(arguments):
            if not isinstance(argument, Tensor | Var) or any(
                argument is a for a in arguments[:position]
            ):
                raise IRError(
                    f"the arguments must be distinct tensors and variables, but one is {argument!r}"
                )
        if all(isinstance(a, Var) or isinstance(a.op, PlaceholderOp) for a in arguments):
            # To read a schedule's loops, TVM's scripts often name only the inputs.
            computed = [op for op in schedule.outputs if not isinstance(op, PlaceholderOp)]
            arguments += [tensor for op in dict.fromkeys(computed) for tensor in op._outputs]
        tensors = [argument for argument in arguments if isinstance(argument, Tensor)]
        if missing := [tensor.name for tensor in schedule._inputs if tensor not in tensors]:
            raise IRError(
                f"the computation reads {', '.join(missing)}, so that must be among the arguments"
            )
        inputs = [tensor for tensor in tensors if isinstance(tensor.op, PlaceholderOp)]
        outputs = [tensor for tensor in tensors if tensor not in inputs]
        function = _function(
            schedule, inputs, [schedule._value(tensor) for tensor in outputs], name
        )

    _check_thread_extents(schedule, function)
    # A symbol takes its variable's own name, unless another has it.
    taken, explicit = set(_KEYWORDS), [a._symbol for a in arguments if isinstance(a, Var)]
    names = {
        s: fresh_name(s.partition(".")[0], taken)
        for s in dict.fromkeys(explicit + symbols_in(function))
    }
    replace_symbols(function, {symbol: variable(new) for symbol, new in names.items()})
    function.update_function_type()
    labels = {tensor: fresh_name(tensor.name, taken) for tensor in tensors}
    set_names_attribute(function, INPUTS, [labels[tensor] for tensor in inputs])
    set_names_attribute(function, OUTPUTS, [labels[tensor] for tensor in outputs])
    set_names_attribute(
        function,
        ARGUMENTS,
        [names[a._symbol] if isinstance(a, Var) else labels[a] for a in arguments],
    )
    module = new_module([function])
    if schedule._llvm_imports:
        set_names_attribute(module, LLVM_IMPORTS, schedule._llvm_imports)
    verify_module(module)
    return module


def _function(
    schedule: Schedule, inputs: Sequence[Tensor], results: Sequence[SSAValue], name: str
) -> func.FuncOp:
    if not results:
        raise IRError("none of the arguments is computed, so the function would do nothing")
    block, copies = Block(arg_types=[tensor._type for tensor in inputs]), dict[SSAValue, SSAValue]()
    for tensor, argument in zip(inputs, block.args, strict=True):
        argument.name_hint = tensor._value.name_hint
        copies[schedule._inputs.get(tensor, tensor._value)] = argument
    block.add_ops(op.clone(copies) for op in list(schedule._block.ops)[:-1])
    for op in list(block.walk()):
        if isinstance(op, te.AxesOp) and not any(loop.uses for loop in op.results):
            Rewriter.erase_op(op)
    whole = dict[SSAValue, SSAValue]()
    final = {schedule[op]._stage for op in schedule.outputs if op._stage is not None}
    returned = [copies[r] if r.owner in final else _whole(copies[r], whole) for r in results]
    block.add_op(func.ReturnOp(*returned))
    function = func.FuncOp(
        name, (block.arg_types, [result.type for result in results]), Region(block)
    )
    function.location = caller_location()
    return function


def _check_thread_extents(schedule: Schedule, function: func.FuncOp) -> None:
    """A loop's length is known only once bounds are inferred, so a copy is taken that far."""
    if not schedule._thread_extents:
        return
    module = new_module([copy := function.clone()])
    binds = (
        [op for op in f.walk() if isinstance(op, te.BindOp)] for f in (schedule._function, copy)
    )
    declared = {new: schedule._thread_extents.get(old) for old, new in zip(*binds, strict=True)}
    InlinePass().apply(default_context(), module)
    infer_bounds(stages := replay(copy.body.block))
    for loop in (loop for stage in stages for loop in stage.loops):
        if isinstance(loop.mark, te.BindOp) and declared[loop.mark] not in (None, loop.extent):
            raise ScheduleError(
                f"{describe(loop.mark)}: loop %{loop.name} of {loop.stage.name} runs {loop.extent} "
                f"times, but its {loop.axis} was declared with {declared[loop.mark]}"
            )


def _whole(tensor: SSAValue, copies: dict[SSAValue, SSAValue]) -> SSAValue:
    """`tensor`, or if it is inlined or computed in pieces, a second stage that computes it all."""
    stage = tensor.owner
    if tensor not in copies and isinstance(stage, te.ComputeOp) and stage.parent is not None:
        if any(isinstance(use.operation, te.PlacementOp) for r in stage.results for use in r.uses):
            for read in stage.reads:
                _whole(read.tensor, copies)
            stage.parent.insert_op_after(stage.clone(copies), stage)
    return copies.get(tensor, tensor)
