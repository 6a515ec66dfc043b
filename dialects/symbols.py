"""Finding and replacing the size symbols in a piece of IR."""

from collections.abc import Iterator, Mapping

from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import Rewriter

from stepwell.dialects import tir
from stepwell.dialects.types import ShapedType
from stepwell.support.index import Index, substitute, variables_of


def _values(root: Operation) -> Iterator[SSAValue]:
    for op in root.walk():
        yield from op.results
        yield from (
            argument for region in op.regions for block in region.blocks for argument in block.args
        )


def symbols_in(root: Operation) -> list[str]:
    indices = [e for v in _values(root) if isinstance(v.type, ShapedType) for e in v.type.shape]
    indices += [
        e for op in root.walk() if isinstance(op, tir.IndexedOp) for e in op.expressions.data
    ]
    return [key for key in variables_of(*indices) if isinstance(key, str) and key != tir.LANE]


def replace_symbols(root: Operation, sizes: Mapping[str, Index]) -> None:
    """Replace symbols with expressions of symbols, in every type and index under `root`."""

    def replaced(attribute: Attribute) -> Attribute:
        if isinstance(attribute, ArrayAttr):
            return ArrayAttr(map(replaced, attribute))
        if isinstance(attribute, tir.IndicesAttr):
            return tir.IndicesAttr(tuple(substitute(index, sizes) for index in attribute.data))
        return attribute

    for value in list(_values(root)):
        if isinstance(value.type, ShapedType) and value.type.symbols:
            Rewriter.replace_value_with_new_type(value, value.type.substitute(sizes))
    for op in root.walk():
        op.properties = {name: replaced(attribute) for name, attribute in op.properties.items()}
