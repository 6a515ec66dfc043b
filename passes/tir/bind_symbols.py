"""Give an entry one last argument for each size symbol, and use it in place of the symbol.

Types keep their symbols, since by now nothing is computed from a type.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.passes import ModulePass

from stepwell.dialects import tir
from stepwell.dialects.locations import hint_name
from stepwell.dialects.module import SYMBOLS, public_functions, set_names_attribute
from stepwell.dialects.symbols import symbols_in
from stepwell.support.index import substitute, variable


@dataclass(frozen=True)
class BindSymbolsPass(ModulePass):
    """Turn an entry's size symbols into arguments."""

    name = "tir-bind-symbols"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in public_functions(op):
            if SYMBOLS in function.attributes or not (symbols := symbols_in(function)):
                continue
            values = {}
            for symbol in symbols:
                argument = function.body.block.insert_arg(IndexType(), len(function.args))
                hint_name(argument, symbol)
                values[symbol] = variable(argument)
            function.update_function_type()
            set_names_attribute(function, SYMBOLS, symbols)
            for inner in function.walk():
                if isinstance(inner, tir.IndexedOp):
                    inner.set_indices([substitute(index, values) for index in inner.indices])
