"""A function as JSON, with nothing in it that does not reach its code: no names, no locations.

It has the fields of xDSL's generic form, so it can leave nothing out. Printing and parsing that
form itself would take a tenth of a cold compile, and a tenth of a warm one.
"""

import functools
import json
from typing import Any, cast

from xdsl.dialects import func
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue, TypeAttribute

from stepwell.dialects.text import default_context, parse_attribute

_PROPERTIES = 2
"""Their place among an op's fields."""


def anonymous_text(function: func.FuncOp) -> str:
    """Its values must be defined before they are used, and it must not branch between blocks."""
    fields = _Writer().op(function)
    del fields[_PROPERTIES]["sym_name"]
    return json.dumps(fields, separators=(",", ":"))


def named_function(text: str, name: str) -> func.FuncOp:
    fields = json.loads(text)
    fields[_PROPERTIES]["sym_name"] = f'"{name}"'
    return cast(func.FuncOp, _read(fields, []))


class _Writer:
    def __init__(self) -> None:
        self._numbers: dict[SSAValue, int] = {}
        self._types: dict[Attribute, str] = {}

    def op(self, op: Operation) -> list[Any]:
        return [
            op.name,
            [self._numbers[operand] for operand in op.operands],
            {name: self._attribute(value) for name, value in op.properties.items()},
            {name: self._attribute(value) for name, value in op.attributes.items()},
            [list(map(self._block, region.blocks)) for region in op.regions],
            list(map(self._define, op.results)),
        ]

    def _block(self, block: Block) -> list[Any]:
        return [list(map(self._define, block.args)), list(map(self.op, block.ops))]

    def _define(self, value: SSAValue) -> str:
        self._numbers[value] = len(self._numbers)
        return self._attribute(value.type)

    def _attribute(self, attribute: Attribute) -> str:
        if not isinstance(attribute, TypeAttribute):
            return str(attribute)  # equal ones may differ in print, as in the order of a sum
        if attribute not in self._types:
            self._types[attribute] = str(attribute)
        return self._types[attribute]


_parsed = functools.lru_cache(4096)(parse_attribute)


def _read(fields: list[Any], values: list[SSAValue]) -> Operation:
    """`values` are those defined so far, in the writer's order."""

    def block(types: list[str], ops: list[Any]) -> Block:
        values.extend((new := Block(arg_types=map(_parsed, types))).args)
        new.add_ops([_read(inner, values) for inner in ops])
        return new

    name, operands, properties, attributes, regions, types = fields
    op_type = default_context().get_op(name)
    op = op_type.create(
        operands=[values[number] for number in operands],
        properties={key: _parsed(text) for key, text in properties.items()},
        attributes={key: _parsed(text) for key, text in attributes.items()},
        regions=[Region([block(*each) for each in blocks]) for blocks in regions],
        result_types=list(map(_parsed, types)),
    )
    values.extend(op.results)
    return op
