"""Inline calls between graphs, and remove functions as values.

A recursive function stays. If it takes functions, each call gets a copy of it that takes what
those functions captured instead.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from stepwell.dialects import relay
from stepwell.dialects.locations import describe
from stepwell.dialects.module import ENTRY, fresh_name, functions, is_private
from stepwell.dialects.relay.control import symbols_bound_by
from stepwell.dialects.relay.graphs import (
    callees_of,
    erase_unused,
    is_recursive,
    needs_inlining,
    references_in,
)
from stepwell.dialects.symbols import replace_symbols, symbols_in
from stepwell.support.errors import IRError
from stepwell.support.index import Index, variable

_MOST_COPIES = 100
"""Of one recursive function. More means that each call makes a new function to pass on."""
_MOST_OPS = 200_000
"""That inlining may add, since its growth can be exponential."""


def _is_function(value: SSAValue) -> bool:
    return isinstance(value.type, FunctionType)


class _Inliner:
    def __init__(self, module: ModuleOp) -> None:
        self._module, self._budget = module, _MOST_OPS
        self._named = {function.sym_name.data: function for function in functions(module)}
        self._symbols = {s for function in self._named.values() for s in symbols_in(function)}
        self._callees = {name: callees_of(function) for name, function in self._named.items()}
        self._graphs = {n for n, f in self._named.items() if not is_private(f) or needs_inlining(f)}
        self._recursive = {name for name in self._graphs if is_recursive(name, self._callees)}
        self._copies: dict[str, dict[Hashable, func.FuncOp]] = {}
        self._names = set(self._named) - self._graphs

    def run(self) -> None:
        called = {callee for callees in self._callees.values() for callee in callees}
        internal = called - {ENTRY} if ENTRY in self._named else set()
        names = [n for n in self._named if n in self._graphs - internal and self._is_entry(n)]
        pending = [self._named[name] for name in names]
        unused = [self._named[name] for name in self._graphs.difference(names)]
        self._names.update(names)
        # An entry is never called: its callers get a copy.
        self._named |= {name: self._named[name].clone() for name in names if name in called}
        for function in pending:
            pending += [f for f in dict.fromkeys(self._expand(function)) if f not in pending]
        for function in unused:
            self._module.body.block.erase_op(function)

    def _is_entry(self, name: str) -> bool:
        function = self._named[name]
        types = (*function.function_type.inputs, *function.function_type.outputs)
        if (has_functions := any(isinstance(t, FunctionType) for t in types)) and name == ENTRY:
            raise IRError(f"{describe(function)}: @{ENTRY} cannot take or return a function")
        return not has_functions and not is_private(function)

    def _expand(self, function: func.FuncOp) -> Iterator[func.FuncOp]:
        """Yields the graphs that it still calls."""
        pending: list[Operation] = list(function.walk())[::-1]
        while pending:
            if isinstance(op := pending.pop(), relay.ApplyOp):
                closure = self._closure(op.function, op)
                arguments = [*closure.captured, *op.arguments]
                pending.append(_call_instead(op, closure.callee.string_value(), arguments))
            elif isinstance(op, relay.CallOp) and op.callee.string_value() in self._recursive:
                yield self._specialise(op)
            elif isinstance(op, relay.CallOp) and op.callee.string_value() in self._graphs:
                pending += reversed(self._inline(op))
        erase_unused(function.body.block)

    @staticmethod
    def _closure(value: SSAValue, user: Operation) -> relay.ClosureOp:
        if not isinstance(value.owner, relay.ClosureOp):
            raise IRError(
                f"{describe(user)}: which function this is must be known when compiling, so a "
                "recursive function cannot return one"
            )
        return value.owner

    def _instance(self, call: relay.CallOp, sizes: Mapping[str, Index]) -> func.FuncOp:
        """A copy of the callee, with new names for the symbols that it binds."""
        copy = self._named[call.callee.string_value()].clone()
        self._budget -= len(ops := list(copy.walk()))
        if self._budget < 0:
            raise IRError(f"{describe(call)}: inlining calls would add over {_MOST_OPS:,} ops")
        local = dict.fromkeys(symbol for op in ops for symbol in symbols_bound_by(op))
        returned = {s for t in copy.function_type.outputs for s in getattr(t, "symbols", ())}
        fresh = {s: variable(fresh_name(s, self._symbols)) for s in local if s not in returned}
        replace_symbols(copy, {**sizes, **fresh})
        return copy

    def _sizes(self, call: relay.CallOp) -> dict[str, Index]:
        formals = self._named[call.callee.string_value()].function_type.inputs.data
        return relay.bind_symbols(formals, call.operand_types)

    def _inline(self, call: relay.CallOp) -> list[Operation]:
        """Returns the ops that take its place, nested ones too."""
        body = self._instance(call, self._sizes(call)).body.block
        for formal, actual in zip(body.args, call.operands, strict=True):
            formal.replace_all_uses_with(actual)
        *ops, terminator = body.ops
        results = list(terminator.operands)
        body.erase_op(terminator)
        Rewriter.replace_op(call, list(map(body.detach_op, ops)), results)
        return [inner for op in ops for inner in op.walk()]

    def _specialise(self, call: relay.CallOp) -> func.FuncOp:
        """Make it call a version that takes only tensors, and return that."""
        name, tensors = call.callee.string_value(), list[SSAValue]()
        if any(map(_is_function, call.results)):
            self._closure(next(filter(_is_function, call.results)), call)
        takes_functions = any(map(_is_function, call.operands))
        shapes = tuple(self._shape_of(value, call, tensors) for value in call.operands)
        copies, key = self._copies.setdefault(name, {}), shapes if takes_functions else None
        if key not in copies:
            if len(copies) == _MOST_COPIES:
                raise IRError(
                    f"{describe(call)}: @{name} would need endless versions, since it passes "
                    "itself new functions, or functions along with new shapes"
                )
            copy = self._instance(call, self._sizes(call) if takes_functions else {})
            copies[key] = self._add(name, _on_tensors(copy, shapes) if takes_functions else copy)
        _call_instead(call, copies[key].sym_name.data, tensors)
        return copies[key]

    def _shape_of(self, value: SSAValue, user: Operation, tensors: list[SSAValue]) -> "_Shape":
        if not _is_function(value):
            tensors.append(value)
            return value.type
        closure = self._closure(value, user)
        captured = tuple(self._shape_of(inner, user, tensors) for inner in closure.captured)
        return closure.callee, value.type, captured

    def _add(self, original: str, copy: func.FuncOp) -> func.FuncOp:
        name = fresh_name(original, self._names)
        copy.properties = {"sym_name": StringAttr(name), "function_type": copy.function_type}
        copy.attributes = {}
        copy.update_function_type()
        assert self._module.body.block.first_op is not None
        self._module.body.block.insert_op_before(copy, self._module.body.block.first_op)
        return copy


_Shape = Attribute | tuple[SymbolRefAttr, Attribute, tuple["_Shape", ...]]
"""A tensor's type, or a closure's function, its type, and the shapes of what it captures."""


def _call_instead(op: Operation, callee: str, arguments: Sequence[SSAValue]) -> relay.CallOp:
    call = relay.CallOp(callee, arguments, op.result_types)
    call.location = op.location
    Rewriter.replace_op(op, call)
    return call


def _on_tensors(function: func.FuncOp, shapes: Sequence[_Shape]) -> func.FuncOp:
    """The function, taking what its closures capture, and making them again."""
    old, new = function.body.block, Block()

    def rebuilt(shape: _Shape) -> SSAValue:
        if isinstance(shape, Attribute):
            return new.insert_arg(shape, len(new.args))
        callee, type_, captured = shape
        new.add_op(op := relay.ClosureOp(callee.string_value(), [*map(rebuilt, captured)], type_))
        return op.result

    for formal, shape in zip(old.args, shapes, strict=True):
        formal.replace_all_uses_with(rebuilt(shape))
    new.add_ops([old.detach_op(op) for op in list(old.ops)])
    result = func.FuncOp(function.sym_name.data, function.function_type, Region(new))
    result.location = function.location
    return result


@dataclass(frozen=True)
class InlineGraphsPass(ModulePass):
    """Inline every graph that is not recursive, and specialise away functions as arguments."""

    name = "relay-inline"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        graphs = {f.sym_name.data for f in functions(op) if not is_private(f) or needs_inlining(f)}
        for function in functions(op):
            for inner in references_in(function):
                if isinstance(inner, relay.ClosureOp) or inner.callee.string_value() in graphs:
                    _Inliner(op).run()
                    return
