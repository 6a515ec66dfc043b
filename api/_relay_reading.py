"""Copying a module's functions into the graphs of expressions."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from stepwell._relay_expr import Var, Weight, values_of
from stepwell._relay_graph import (
    Branch,
    Callee,
    Carried,
    Closure,
    Graph,
    Invoke,
    Loop,
    as_sizes,
    copy_op,
    new_symbols,
)
from stepwell._relay_types import type_from
from stepwell.dialects import relay
from stepwell.dialects.locations import describe
from stepwell.dialects.module import functions, input_names
from stepwell.dialects.relay.calls import substitute_in
from stepwell.dialects.relay.graphs import callees_of, is_recursive, values_read_by
from stepwell.dialects.relay.requirements import RequireOp
from stepwell.reference import Weights
from stepwell.support.errors import IRError
from stepwell.support.index import Index, substitute

_Copies = dict[SSAValue, SSAValue]


def parameters_of(function: func.FuncOp) -> list[Var]:
    types = map(type_from, function.function_type.inputs)
    return list(map(Var, input_names(function), types))


def obstacle_to_reading(module: ModuleOp) -> str | None:
    """Ops with no result have no place in a graph, and the ops after them rely on them."""
    for op in module.walk():
        if isinstance(op, relay.BindSizeOp | RequireOp):
            return (
                f"{describe(op)}: a function that binds or checks sizes as it runs has no "
                "expression; give the IRModule itself to passes and builds"
            )
    return None


class Reader:
    """It looks through prepared parameters, and through every call that is not recursive."""

    def __init__(self, module: ModuleOp, weights: Weights) -> None:
        self._arrays = weights
        self._weights: dict[str, SSAValue] = {}
        self._params: dict[str, SSAValue] = {}
        self._functions = {function.sym_name.data: function for function in functions(module)}
        named_by = {name: callees_of(function) for name, function in self._functions.items()}
        self._recursive = {name for name in named_by if is_recursive(name, named_by)}
        self._callees = {name: self._callee(name) for name in self._functions}
        for op in module.ops:
            if isinstance(op, relay.PrepareOp):
                self._read(op.body.block, [], {}, {})

    def results(self, function: func.FuncOp, params: Sequence[Var]) -> list[SSAValue]:
        return self._read(function.body.block, values_of(*params), {}, {})

    def _callee(self, name: str) -> Callee:
        def load() -> Graph:
            params = parameters_of(function := self._functions[name])
            return Graph(values_of(*params), self.results(function, params))

        return Callee(name, load)

    def _read(
        self, block: Block, arguments: Sequence[SSAValue], copies: _Copies, sizes: dict[str, Index]
    ) -> list[SSAValue]:
        copies.update(zip(block.args, arguments, strict=True))
        for op in block.ops:
            operands = [copies[operand] for operand in op.operands]
            if isinstance(op, func.ReturnOp | relay.YieldOp):
                return operands
            if isinstance(op, relay.DefineParamOp):
                self._params[op.key.data] = operands[0]
            elif op.results or not isinstance(op, relay.RegionOp):
                copies.update(zip(op.results, self._copy(op, operands, copies, sizes), strict=True))
        return []

    def _copy(
        self, op: Operation, operands: list[SSAValue], copies: _Copies, sizes: dict[str, Index]
    ) -> Sequence[SSAValue]:
        copy: Operation
        if isinstance(op, relay.ParamOp):
            return [self._params[op.key.data]]
        if isinstance(op, relay.WeightOp):
            weight = Weight(key := op.key.data, op.type, self._arrays.get(key))
            return [self._weights.setdefault(key, weight._value)]
        if isinstance(op, relay.CallOp) and op.callee.string_value() not in self._recursive:
            body = self._functions[op.callee.string_value()].body.block
            inner = sizes | relay.bind_symbols(body.arg_types, [v.type for v in operands])
            results = self._read(body, operands, {}, inner)
            returned = relay.bind_symbols(op.result_types, [value.type for value in results])
            sizes.update(returned | sizes)
            return results
        if isinstance(op, relay.CallOp | relay.ClosureOp):
            types = [substitute_in(type_, sizes) for type_ in op.result_types]
            node = Invoke if isinstance(op, relay.CallOp) else Closure
            copy = node(operands, types, callee=self._callees[op.callee.string_value()])
        elif isinstance(op, relay.RegionOp):
            copy = self._region_node(op, operands, copies, sizes)
        elif isinstance(op, relay.JoinOp):
            copy = relay.ConcatOp(operands, op.axis.data)
        elif isinstance(op, relay.RelayOp | relay.ApplyOp):
            copy = copy_op(op, operands, sizes)
        else:
            raise IRError(f"the module holds {op.name}, so it is no longer Relay; use astext")
        copy.location = op.location
        return copy.results

    def _region_node(
        self, op: relay.RegionOp, operands: list[SSAValue], copies: _Copies, sizes: dict[str, Index]
    ) -> Operation:
        # What the regions read from before the op must stay there, not sink into them.
        before = [copies[value] for value in dict.fromkeys(values_read_by(op)) if value in copies]
        inner, given, limit, changing = dict(sizes), list[SSAValue](), None, []
        if isinstance(op, relay.LoopOp):
            changing = [symbol for symbol in op.symbols if symbol != op.count_symbol]
            inner |= as_sizes(within := new_symbols(changing))
            types = [substitute_in(type_, inner) for type_ in op.body.block.arg_types]
            given = list(Carried([], types, within.values()).results)
            limit = None if op.limit is None else substitute(op.limit, sizes)
        yielded = [self._read(region.block, given, copies, dict(inner)) for region in op.regions]
        sizes |= as_sizes(bound := new_symbols([*changing, *op.symbols]))
        return (Loop if given else Branch)(
            [*given[:1], *operands, *before, *(value for values in yielded for value in values)],
            [substitute_in(type_, sizes) for type_ in op.result_types],
            bound.values(),
            list(map(len, yielded)),
            limit,
        )
