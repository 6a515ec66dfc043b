"""From functions on tensors to functions on buffers, which take their results as arguments."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.ir import Block, Region, SSAValue
from xdsl.rewriter import Rewriter

from stepwell.dialects import relay, te, tir
from stepwell.dialects.locations import describe, hint_name
from stepwell.dialects.module import (
    INPUTS,
    OUTPUTS,
    is_private,
    names_attribute,
    set_names_attribute,
)
from stepwell.dialects.relay.views import results_of
from stepwell.support.errors import IRError


def holds_stages(function: func.FuncOp) -> bool:
    return any(isinstance(op, te.StageOp) for block in function.body.blocks for op in block.ops)


def buffer_for(value: SSAValue) -> tir.BufferType:
    return tir.BufferType(relay.tensor_type(value).shape, relay.tensor_type(value).dtype)


class BufferFunction:
    """The replacement of a function, while its body is being filled in."""

    def __init__(self, function: func.FuncOp) -> None:
        self.original, self.attributes = function, dict(function.attributes)
        self.visibility = function.sym_visibility
        self.results: Sequence[SSAValue] = results_of(function.body.block)
        tensors = [*function.args, *self.results]
        if not all(isinstance(value.type, relay.TensorType) for value in tensors):
            raise IRError(f"{describe(function)}: must take and return only tensors")
        self.block = Block(arg_types=map(buffer_for, tensors))
        for tensor, buffer in zip(tensors, self.block.args, strict=True):
            hint_name(buffer, tensor.name_hint)
        count = len(function.args)
        self.inputs: dict[SSAValue, SSAValue] = dict(
            zip(function.args, self.block.args, strict=False)
        )
        self.outputs: list[SSAValue] = list(self.block.args[count:])

    def add_argument(self, type_: tir.BufferType, name: str) -> SSAValue:
        hint_name(argument := self.block.insert_arg(type_, len(self.block.args)), name)
        return argument

    def retype_output(self, position: int, type_: tir.BufferType) -> SSAValue:
        self.outputs[position] = Rewriter.replace_value_with_new_type(self.outputs[position], type_)
        return self.outputs[position]

    def finished(self) -> func.FuncOp:
        old = self.original
        self.block.add_op(func.ReturnOp())
        signature = (self.block.arg_types, ())
        new = func.FuncOp(old.sym_name.data, signature, Region(self.block), self.visibility)
        new.attributes, new.location = self.attributes, old.location
        for key, stem, values in ((INPUTS, "input", old.args), (OUTPUTS, "output", self.results)):
            names = names_attribute(old, key)
            if names is None and not is_private(new):
                set_names_attribute(new, key, [f"{stem}_{n}" for n in range(len(values))])
            elif names is not None and len(names) != len(values):
                raise IRError(f"{describe(old)}: {key} must list {len(values)} names")
        return new
