"""Dead code elimination that also follows calls and parameters, which xDSL's `dce` cannot."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import DictionaryAttr, ModuleOp, StringAttr
from xdsl.passes import ModulePass

from stepwell.dialects import relay, tir
from stepwell.dialects.module import PARAMS, functions, is_private
from stepwell.dialects.relay.graphs import erase_unused


@dataclass(frozen=True)
class DcePass(ModulePass):
    """Remove unused ops, kernels that nothing calls, and parameters that nothing reads."""

    name = "relay-dce"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        unreached = {f.sym_name.data: f for f in functions(op) if is_private(f)}
        pending, params = [f for f in functions(op) if not is_private(f)], set[StringAttr]()
        while pending:
            function = pending.pop()
            erase_unused(function.body.block)
            if isinstance(placed := function.attributes.get(PARAMS), DictionaryAttr):
                params.update(map(StringAttr, placed.data))
            for inner in function.walk():
                if isinstance(inner, relay.ParamOp | tir.ParamOp):
                    params.add(inner.key)
                elif (callee := getattr(inner, "callee", None)) is not None:
                    if (reached := unreached.pop(callee.string_value(), None)) is not None:
                        pending.append(reached)
        for function in unreached.values():
            op.body.block.erase_op(function)
        for prepare in op.ops:
            if isinstance(prepare, relay.PrepareOp):
                for definition in prepare.definitions:
                    if definition.key not in params:
                        prepare.body.block.erase_op(definition)
                erase_unused(prepare.body.block)
