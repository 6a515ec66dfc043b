"""Outline each fusion group as a kernel: a private function. Identical kernels are shared."""

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.passes import ModulePass

from stepwell.dialects import relay
from stepwell.dialects.locations import fused
from stepwell.dialects.module import fresh_name, functions, public_functions
from stepwell.dialects.relay.views import borrowed_results
from stepwell.passes.relay.dce import erase_unused
from stepwell.passes.relay.fusion_groups import Group, find_groups
from stepwell.passes.relay.weight_only import is_scalar_constant


def _copy_borrowed_results(block: Block) -> None:
    for position in borrowed_results(block):
        terminator = block.last_op
        assert terminator is not None
        copy = relay.CopyOp(terminator.operands[position])
        block.insert_op_before(copy, terminator)
        terminator.operands[position] = copy.result


class _Outliner:
    def __init__(self, module: ModuleOp) -> None:
        self._names = {function.sym_name.data for function in functions(module)}
        self._kernels: dict[Hashable, str] = {}

    def outline(self, group: Group, caller: func.FuncOp) -> None:
        results = {op.result for op in group.ops}
        used = dict.fromkeys(o for op in group.ops for o in op.operands if o not in results)
        constants = [o.owner for o in used if is_scalar_constant(o)]
        ops = [op for op in (*constants, *group.ops) if isinstance(op, relay.RelayOp)]
        arguments = [operand for operand in used if not is_scalar_constant(operand)]

        numbers = {v: number for number, v in enumerate([*arguments, *(op.result for op in ops)])}
        structure = tuple(argument.type for argument in arguments) + tuple(
            (op.name, op.type, *sorted(op.properties.items()), *map(numbers.get, op.operands))
            for op in ops
        )
        last = group.ops[-1]
        location = fused(op.location for op in group.ops)
        if structure not in self._kernels:
            kernel = self._kernel(ops, arguments)
            kernel.location = location
            assert caller.parent is not None
            caller.parent.insert_op_before(kernel, caller)
            self._kernels[structure] = kernel.sym_name.data

        call = relay.CallOp(self._kernels[structure], arguments, [last.type])
        call.location = location
        caller.body.block.insert_op_after(call, last)
        last.result.replace_all_uses_with(call.results[0])
        for op in reversed(group.ops):
            caller.body.block.erase_op(op)

    def _kernel(self, ops: list[relay.RelayOp], arguments: list[SSAValue]) -> func.FuncOp:
        block = Block(arg_types=[argument.type for argument in arguments])
        for position, formal in enumerate(block.args):
            formal.name_hint = f"in{position}"
        copies: dict[SSAValue, SSAValue] = dict(zip(arguments, block.args, strict=True))
        for op in ops:
            # The names are those of one layer, and the kernel may serve many.
            block.add_op(op.clone(copies, clone_name_hints=False))
        block.add_op(func.ReturnOp(copies[ops[-1].result]))
        words = dict.fromkeys(op.name.partition(".")[2] for op in ops if op.operands)
        # The prefix keeps a kernel from taking the name of a C function, such as `exp`.
        name = fresh_name("_".join(["fused", *list(words)[:6]]), self._names)
        return func.FuncOp(name, (block.arg_types, [ops[-1].type]), Region(block), "private")


@dataclass(frozen=True)
class FuseOpsPass(ModulePass):
    """Group the ops of each graph into kernels."""

    name = "relay-fuse-ops"
    max_ops: int = 48
    """The most ops in one kernel; 1 fuses nothing."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        outliner = _Outliner(op)
        for function in public_functions(op):
            block = function.body.block
            erase_unused(block)
            _copy_borrowed_results(block)
            for group in find_groups(block, self.max_ops):
                outliner.outline(group, function)
            erase_unused(block)
