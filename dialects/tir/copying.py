"""Copying TE and TIR ops while index variables become expressions."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from xdsl.ir import Block, Operation, Region, SSAValue

from stepwell.dialects import tir
from stepwell.support.index import Index, substitute, variable


class Copier:
    """Copies ops. `indices` replaces variables and symbols, and `values` anything else."""

    def __init__(
        self,
        indices: Mapping[Any, Index] = {},
        values: Mapping[SSAValue, SSAValue] = {},
    ) -> None:
        self.indices = dict(indices)
        self.values = dict(values)

    def copy(self, ops: Iterable[Operation], into: Block) -> None:
        for op in ops:
            results = self.copy_op(op, into)
            self.values.update(zip(op.results, results, strict=True))

    def copy_yielding(self, block: Block, into: Block) -> list[SSAValue]:
        """Copy all but the terminator, and return the values that it would yield."""
        *ops, terminator = block.ops
        self.copy(ops, into)
        return [self.value(operand, into) for operand in terminator.operands]

    def value(self, value: SSAValue, block: Block) -> SSAValue:
        """What stands for `value` at the end of `block`."""
        if value not in self.indices:
            return self.values.get(value, value)
        materialised = tir.IndexOp(self.indices[value])
        block.add_op(materialised)
        return materialised.result

    def indices_of(self, op: tir.IndexedOp) -> list[Index]:
        by_position: dict[Any, Index] = {
            position: self.indices[v] if v in self.indices else variable(self.values.get(v, v))
            for position, v in enumerate(op.variables)
        }
        by_position |= {key: index for key, index in self.indices.items() if isinstance(key, str)}
        return [substitute(expression, by_position) for expression in op.expressions.data]

    def copy_op(self, op: Operation, into: Block) -> Sequence[SSAValue]:
        """Append a copy of `op`, and return its results. Subclasses convert ops here."""
        plain = op.plain_operands if isinstance(op, tir.IndexedOp) else op.operands
        operands = [self.value(operand, into) for operand in plain]
        regions = [Region([self.copy_block(block) for block in r.blocks]) for r in op.regions]
        new: Operation
        if isinstance(op, tir.IndexedOp):
            new = op.assemble(
                operands, self.indices_of(op), op.result_types, op.properties, regions
            )
        else:
            new = op.create(
                operands=operands,
                result_types=op.result_types,
                properties=op.properties,
                regions=regions,
            )
        new.attributes, new.location = dict(op.attributes), op.location
        for old_result, new_result in zip(op.results, new.results, strict=True):
            new_result.name_hint = old_result.name_hint
        into.add_op(new)
        return new.results

    def copy_block(self, block: Block) -> Block:
        new = Block(arg_types=block.arg_types)
        for old_argument, new_argument in zip(block.args, new.args, strict=True):
            new_argument.name_hint = old_argument.name_hint
            self.values[old_argument] = new_argument
        self.copy(block.ops, new)
        return new


def replace_variable(value: SSAValue, index: Index) -> None:
    """Make every user of the index `value` use the expression instead."""
    for user in dict.fromkeys(use.operation for use in value.uses):
        if isinstance(user, tir.IndexedOp) and value in user.variables:
            user.set_indices([substitute(old, {value: index}) for old in user.indices])
        if value in user.operands and user.parent is not None:
            materialised = tir.IndexOp(index)
            materialised.location = user.location
            user.parent.insert_op_before(materialised, user)
            user.operands = [materialised.result if o is value else o for o in user.operands]
