"""Moving matches into an external kernel. None is shared, so its errors can name its layers."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from stepwell.dialects import relay
from stepwell.dialects.locations import fused
from stepwell.dialects.module import BACKEND, PATTERN, fresh_name, string_attribute


class ExternalOutliner:
    def __init__(self, module: ModuleOp) -> None:
        self._names = {op.sym_name.data for op in module.ops if isinstance(op, func.FuncOp)}

    def outline(self, backend: str, ops: Sequence[Operation], caller: func.FuncOp) -> None:
        """Put a call where the last op is, so nothing else before that may use their results."""
        members, made = set(ops), [result for op in ops for result in op.results]
        operands = dict.fromkeys(operand for op in ops for operand in op.operands)
        arguments = [value for value in operands if value.owner not in members]
        results = [v for v in made if any(use.operation not in members for use in v.uses)]

        block = Block(arg_types=[argument.type for argument in arguments])
        for position, formal in enumerate(block.args):
            formal.name_hint = f"in{position}"
        copies: dict[SSAValue, SSAValue] = dict(zip(arguments, block.args, strict=True))
        block.add_ops(op.clone(copies) for op in ops)
        block.add_op(func.ReturnOp(*(copies[result] for result in results)))

        patterns = [name for op in ops if (name := string_attribute(op, PATTERN))]
        name = fresh_name("_".join([backend, *patterns[:4]]), self._names)
        types = [result.type for result in results]
        kernel = func.FuncOp(name, (block.arg_types, types), Region(block), "private")
        kernel.attributes[BACKEND] = StringAttr(backend)
        call = relay.CallOp(name, arguments, types)
        kernel.location = call.location = fused(op.location for op in ops)
        Rewriter.insert_op(kernel, InsertPoint.before(caller))
        Rewriter.insert_op(call, InsertPoint.after(ops[-1]))
        for old, new in zip(results, call.results, strict=True):
            old.replace_uses_with_if(new, lambda use: use.operation not in members)
        for op in reversed(ops):
            Rewriter.erase_op(op)
