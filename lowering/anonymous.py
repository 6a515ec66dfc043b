"""A function's text with nothing in it that does not reach its code: no names, no locations."""

from collections.abc import Iterable, Mapping

from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, Operation, Region, SSAValue, TypeAttribute


def anonymous_text(function: func.FuncOp) -> str:
    """In the generic form, which can leave nothing out. No region may have several blocks.

    This is most of what a cached kernel costs, and xDSL's printer takes several times as long.
    """
    return _Writer().op(function, {**function.properties, "sym_name": StringAttr("kernel")})


class _Writer:
    def __init__(self) -> None:
        self._numbers: dict[SSAValue, int] = {}
        self._types: dict[Attribute, str] = {}

    def op(self, op: Operation, properties: Mapping[str, Attribute]) -> str:
        text = f"{self._values(op.results)} = " if op.results else ""
        text += f'"{op.name}"({self._values(op.operands)})'
        if properties:
            text += f" <{self._dictionary(properties)}>"
        if op.regions:
            text += f" ({', '.join(map(self._region, op.regions))})"
        if op.attributes:
            text += f" {self._dictionary(op.attributes)}"
        takes, gives = (
            ", ".join(self._attribute(value.type) for value in values)
            for values in (op.operands, op.results)
        )
        return f"{text} : ({takes}) -> ({gives})\n"

    def _region(self, region: Region) -> str:
        if not region.blocks:
            return "{}"
        block = region.block
        arguments = (f"{self._values([a])}: {self._attribute(a.type)}" for a in block.args)
        label = f"^bb0({', '.join(arguments)}):\n"
        return "{\n" + label + "".join(self.op(op, op.properties) for op in block.ops) + "}"

    def _values(self, values: Iterable[SSAValue]) -> str:
        return ", ".join(f"%{self._numbers.setdefault(v, len(self._numbers))}" for v in values)

    def _dictionary(self, entries: Mapping[str, Attribute]) -> str:
        items = (f'"{name}" = {self._attribute(value)}' for name, value in entries.items())
        return "{" + ", ".join(items) + "}"

    def _attribute(self, attribute: Attribute) -> str:
        if not isinstance(attribute, TypeAttribute):
            return str(attribute)  # equal ones may differ in print, as in the order of a sum
        if attribute not in self._types:
            self._types[attribute] = str(attribute)
        return self._types[attribute]
