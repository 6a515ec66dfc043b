"""Give each function one last argument for each size symbol, and use it in place of the symbol.

Types keep their symbols, since by now nothing is computed from a type.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from stepwell.dialects import tir
from stepwell.dialects.locations import hint_name
from stepwell.dialects.module import SYMBOLS, is_private, names_attribute, set_names_attribute
from stepwell.dialects.symbols import symbols_in
from stepwell.support.index import Index, substitute, variable, variables_of

_Needs = Mapping[str, list[str]]
"""By function, the symbols that its caller must give."""


def _passed(call: func.CallOp | tir.CallOp, needs: _Needs) -> dict[str, Index]:
    stated = call.sizes if isinstance(call, tir.CallOp) else {}
    return {s: stated.get(s, variable(s)) for s in needs.get(call.callee.string_value(), ())}


def _indices(op: Operation, needs: _Needs) -> list[Index]:
    if isinstance(op, func.CallOp | tir.CallOp):
        return list(_passed(op, needs).values())
    return op.indices if isinstance(op, tir.IndexedOp) else []


def _free_symbols(block: Block, needs: _Needs) -> Iterator[str]:
    defined = {tir.LANE}
    for op in block.ops:
        inner = [s for region in op.regions for b in region.blocks for s in _free_symbols(b, needs)]
        own = (key for key in variables_of(*_indices(op, needs)) if isinstance(key, str))
        yield from (symbol for symbol in (*own, *inner) if symbol not in defined)
        if isinstance(op, tir.SizeOp):
            defined.add(op.symbol.data)


def _needs(functions: list[func.FuncOp], unbound: list[func.FuncOp]) -> _Needs:
    needs = {f.sym_name.data: names_attribute(f, SYMBOLS) or [] for f in functions}
    for entry in (function for function in unbound if not is_private(function)):
        local = {op.symbol.data for op in entry.walk() if isinstance(op, tir.SizeOp)}
        needs[entry.sym_name.data] = [s for s in symbols_in(entry) if s not in local]
    pending = unbound
    while pending:  # until it settles, since functions may call one another
        grown = set()
        for function in pending:
            old = needs[name := function.sym_name.data]
            needs[name] = list(dict.fromkeys([*old, *_free_symbols(function.body.block, needs)]))
            if needs[name] != old:
                grown.add(name)
        pending = [f for f in unbound if grown and any(_calls(op, grown) for op in f.walk())]
    return needs


def _calls(op: Operation, names: set[str]) -> bool:
    return isinstance(op, func.CallOp | tir.CallOp) and op.callee.string_value() in names


def _bind(block: Block, values: Mapping[str, Index], needs: _Needs) -> None:
    values = dict(values)
    for op in list(block.ops):
        indices = [substitute(index, values) for index in _indices(op, needs)]
        if isinstance(op, tir.SizeOp):
            values[op.symbol.data] = indices[0]
            block.erase_op(op)
        elif isinstance(op, tir.CallOp) or (isinstance(op, func.CallOp) and indices):
            buffers = op.plain_operands if isinstance(op, tir.CallOp) else op.operands
            sizes = dict(zip(_passed(op, needs), indices, strict=True))
            call = tir.CallOp(op.callee.string_value(), buffers, sizes)
            call.location = op.location
            Rewriter.replace_op(op, call)
        elif isinstance(op, tir.IndexedOp) and values:
            op.set_indices(indices)
        for inner in (inner for region in op.regions for inner in region.blocks):
            _bind(inner, values, needs)


@dataclass(frozen=True)
class BindSymbolsPass(ModulePass):
    """Turn size symbols into arguments, and the values of `tir.size`."""

    name = "tir-bind-symbols"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = [inner for inner in op.ops if isinstance(inner, func.FuncOp)]
        unbound = [f for f in functions if not f.is_declaration and SYMBOLS not in f.attributes]
        needs = _needs(functions, unbound)
        for function in unbound:
            values, symbols = {}, needs[function.sym_name.data]
            for symbol in symbols:
                argument = function.body.block.insert_arg(IndexType(), len(function.args))
                hint_name(argument, symbol)
                values[symbol] = variable(argument)
            if symbols:
                function.update_function_type()
                set_names_attribute(function, SYMBOLS, symbols)
            _bind(function.body.block, values, needs)
