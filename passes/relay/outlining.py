"""Moving a group of ops into a kernel: a private function. Identical kernels are shared."""

from collections.abc import Hashable, Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from stepwell.dialects import relay
from stepwell.dialects.locations import fused
from stepwell.dialects.module import DEVICE, fresh_name, functions
from stepwell.passes.relay.weight_only import is_scalar_constant


def _failure_of(op: relay.RelayOp) -> str | None:
    """The message names a node, so a kernel that may fail serves only that one."""
    can_fail = getattr(op, "checked", True) is not None
    return getattr(op, "failure", None) if can_fail else None


class Outliner:
    """Makes kernels for the CPU, or for the accelerator that `device` names."""

    def __init__(self, module: ModuleOp, device: str | None = None) -> None:
        self._device = device
        self._names = {function.sym_name.data for function in functions(module)}
        self._kernels: dict[Hashable, str] = {}

    def outline(self, group: Sequence[relay.RelayOp], caller: func.FuncOp) -> None:
        """The ops are in program order, and only the last has users outside."""
        results = {op.result for op in group}
        used = dict.fromkeys(o for op in group for o in op.operands if o not in results)
        constants = [o.owner for o in used if is_scalar_constant(o)]
        ops = [op for op in (*constants, *group) if isinstance(op, relay.RelayOp)]
        arguments = [operand for operand in used if not is_scalar_constant(operand)]

        numbers = {v: number for number, v in enumerate([*arguments, *(op.result for op in ops)])}
        structure: tuple[Hashable, ...] = tuple(argument.type for argument in arguments) + tuple(
            (op.name, op.type, *sorted(op.properties.items()), *map(numbers.get, op.operands))
            for op in ops
        )
        structure += tuple(map(_failure_of, ops))
        last = group[-1]
        location = fused(op.location for op in group)
        if structure not in self._kernels:
            kernel = self._kernel(ops, arguments)
            kernel.location = location
            if self._device is not None:
                kernel.attributes[DEVICE] = StringAttr(self._device)
            assert caller.parent is not None
            caller.parent.insert_op_before(kernel, caller)
            self._kernels[structure] = kernel.sym_name.data

        call = relay.CallOp(self._kernels[structure], arguments, [last.type])
        call.location = location
        Rewriter.insert_op(call, InsertPoint.after(last))
        last.result.replace_all_uses_with(call.results[0])
        for op in reversed(group):
            Rewriter.erase_op(op)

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
        name = fresh_name("_".join([self._device or "fused", *list(words)[:6]]), self._names)
        return func.FuncOp(name, (block.arg_types, [ops[-1].type]), Region(block), "private")
