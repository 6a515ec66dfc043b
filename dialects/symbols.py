"""Finding and replacing the size symbols in a piece of IR."""

from collections.abc import Iterable, Iterator, Mapping

from xdsl.dialects.builtin import ArrayAttr, FunctionType, StringAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import Rewriter

from stepwell.dialects import relay, tir
from stepwell.dialects.relay.calls import substitute_in
from stepwell.dialects.settings import SizesAttr
from stepwell.dialects.types import ShapedType
from stepwell.support.index import Index, substitute, variables_of


def _values(ops: Iterable[Operation]) -> Iterator[SSAValue]:
    for op in ops:
        yield from op.results
        yield from (
            argument for region in op.regions for block in region.blocks for argument in block.args
        )


def symbols_in(root: Operation) -> list[str]:
    ops = list(root.walk())
    indices = [e for v in _values(ops) if isinstance(v.type, ShapedType) for e in v.type.shape]
    indices += [e for op in ops if isinstance(op, tir.IndexedOp) for e in op.expressions.data]
    properties = (attribute for op in ops for attribute in op.properties.values())
    indices += [
        e for attribute in properties if isinstance(attribute, SizesAttr) for e in attribute.data
    ]
    return [key for key in variables_of(*indices) if isinstance(key, str) and key != tir.LANE]


def replace_symbols(root: Operation, sizes: Mapping[str, Index]) -> None:
    """Replace symbols with expressions of symbols, in every type and index under `root`.

    One that an op there binds can only get another name.
    """

    def replaced(attribute: Attribute) -> Attribute:
        if isinstance(attribute, ArrayAttr):
            return ArrayAttr(map(replaced, attribute))
        if isinstance(attribute, tir.IndicesAttr):
            return tir.IndicesAttr(tuple(substitute(index, sizes) for index in attribute.data))
        if isinstance(attribute, SizesAttr):
            return attribute.substitute(sizes)
        return substitute_in(attribute, sizes) if isinstance(attribute, FunctionType) else attribute

    def renamed(symbol: StringAttr) -> StringAttr:
        return StringAttr(str(sizes.get(symbol.data, symbol.data)))

    for value in list(_values(root.walk())):
        if (type_ := substitute_in(value.type, sizes)) != value.type:
            Rewriter.replace_value_with_new_type(value, type_)
    for op in root.walk():
        op.properties = {name: replaced(attribute) for name, attribute in op.properties.items()}
        if isinstance(op, relay.BindSizeOp):
            op.symbol = renamed(op.symbol)
        elif isinstance(op, relay.RegionOp):
            op.binds = ArrayAttr(map(renamed, op.binds))
