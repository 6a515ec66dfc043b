"""Lower each graph of kernel calls to a host function that passes buffers between them.

A graph that a graph calls becomes a subroutine. It may call itself, so it keeps its tensors in the
slots of its depth, and takes the table of slots and the parameters as more arguments.
"""

from collections.abc import Iterable, Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr
from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from stepwell.dialects import relay, tir
from stepwell.dialects.locations import describe
from stepwell.dialects.module import SIZED_OUTPUTS, fresh_name, is_private, target_of
from stepwell.dialects.relay.control import symbols_bound_by
from stepwell.dialects.relay.graphs import blocks_in, first_variation, is_instruction
from stepwell.dialects.relay.views import borrowed_results, storage_of
from stepwell.dialects.symbols import symbols_in
from stepwell.lowering.host_blocks import BlockLowering, Subroutines
from stepwell.lowering.host_memory import Fixed, Home, Slot, Slots
from stepwell.lowering.host_writer import HostWriter
from stepwell.lowering.signatures import BufferFunction, buffer_for, holds_stages
from stepwell.passes.compiled import Compiled
from stepwell.support.errors import IRError
from stepwell.support.formats import SLOT_WORDS
from stepwell.support.index import variable
from stepwell.support.limits import MAX_CALL_DEPTH


def is_graph(function: func.FuncOp) -> bool:
    types = (*function.function_type.inputs, *function.function_type.outputs)
    on_tensors = any(isinstance(type_, relay.TensorType) for type_ in types)
    return on_tensors and not (
        function.is_declaration or is_private(function) or holds_stages(function)
    )


def is_fused(graph: func.FuncOp) -> bool:
    """Whether kernels do all of the graph's work."""
    body = graph.body.block
    ops = (op for block in blocks_in(body) for op in block.ops)
    on_tensors = all(isinstance(argument.type, relay.TensorType) for argument in graph.args)
    return on_tensors and all(map(is_instruction, ops)) and not borrowed_results(body)


def _bound_by_inputs(graph: func.FuncOp) -> set[str]:
    return set(relay.bind_symbols(graph.function_type.inputs.data, graph.function_type.inputs.data))


def _bound_inside(graph: func.FuncOp) -> set[str]:
    return {symbol for op in graph.walk() for symbol in symbols_bound_by(op)}


def _calls_in(graphs: Iterable[func.FuncOp]) -> list[relay.CallOp]:
    return [op for graph in graphs for op in graph.walk() if isinstance(op, relay.CallOp)]


class _Lowering:
    def __init__(self, module: ModuleOp) -> None:
        # Looking each callee up on its own would search the module every time.
        self._named = {op.sym_name.data: op for op in module.ops if isinstance(op, func.FuncOp)}
        self._graphs = list(filter(is_graph, self._named.values()))
        called = {call.callee.string_value() for call in _calls_in(self._graphs)}
        self._called = [graph for graph in self._graphs if graph.sym_name.data in called]
        self._check(module, called)
        params = (op for graph in self._called for op in graph.walk())
        taken = {s for graph in self._graphs for s in symbols_in(graph)} if self._called else set()
        self._subroutines = Subroutines(
            {graph.sym_name.data for graph in self._called},
            {op.key.data: buffer_for(op.result) for op in params if isinstance(op, relay.ParamOp)},
            fresh_name("depth", taken),
        )

    def _check(self, module: ModuleOp, called: set[str]) -> None:
        for graph in self._graphs:
            if not is_fused(graph):
                raise IRError(
                    f"{describe(graph)}: must go through relay-lift-weights and relay-fuse-ops "
                    "first"
                )
        for callee in (self._named[name] for name in sorted(called)):
            if not (holds_stages(callee) or Compiled.of(callee) or callee in self._called):
                raise IRError(
                    f"{describe(callee)}: {callee.sym_name} has no stages; run to-te first"
                )
        device = "VTA" if (target := target_of(module)).vta else target.gpu and "a GPU"
        if self._graphs and device and (op := first_variation(module)) is not None:
            raise IRError(
                f"{describe(op)}: a model for {device} must have fixed shapes, and no branch, "
                "loop or recursion; compile it for a CPU"
            )

    def run(self) -> None:
        subroutines = [self._subroutine(graph) for graph in self._called]
        frame = max((slots.words for _, slots in subroutines), default=0)
        entries = [self._entry(graph) for graph in self._graphs if graph not in self._called]
        own = max((slots.words for _, slots in entries), default=0)
        depth = variable(self._subroutines.depth)
        words = own + frame * MAX_CALL_DEPTH
        for _, slots in entries:
            slots.settle(words, 0)
        for _, slots in subroutines:
            slots.settle(words, own + depth * frame)
        for lowered, _ in (*subroutines, *entries):
            Rewriter.replace_op(lowered.original, lowered.finished())

    def _entry(self, graph: func.FuncOp) -> tuple[BufferFunction, Slots]:
        lowered, inside = BufferFunction(graph), _bound_inside(graph)
        writer, known = HostWriter(lowered.block, graph), _bound_by_inputs(graph)
        writer.require_bound(graph, [argument.type for argument in graph.args], known)
        table = writer.add(tir.AllocOp(tir.BufferType([0], "int64"), "slots"), "slots")
        slots, homes = Slots(table), list[Home]()
        for position, result in enumerate(lowered.results):
            if inside.isdisjoint((type_ := buffer_for(result)).symbols):
                homes.append(Fixed(lowered.outputs[position]))
            else:
                cell = tir.BufferType([SLOT_WORDS + type_.rank], "int64")
                homes.append(Slot(lowered.retype_output(position, cell), 0))
        self._lower(lowered, writer, slots, homes, known, None)
        for home, result in zip(homes, lowered.results, strict=True):
            if isinstance(home, Slot):
                for word, size in enumerate(buffer_for(result).shape, SLOT_WORDS):
                    writer.store_size(size, home.table, [word])
        if any(isinstance(home, Slot) for home in homes):
            lowered.attributes[SIZED_OUTPUTS] = ArrayAttr(map(buffer_for, lowered.results))
        return lowered, slots

    def _subroutine(self, graph: func.FuncOp) -> tuple[BufferFunction, Slots]:
        lowered, inside = BufferFunction(graph), _bound_inside(graph)
        for symbol in (s for result in lowered.results for s in buffer_for(result).symbols):
            if symbol in inside:
                raise IRError(
                    f"{describe(graph)}: the shapes that a recursive function returns must follow "
                    f"from those that it takes, but {symbol} depends on data"
                )
        lowered.visibility = StringAttr("private")
        table = lowered.add_argument(tir.BufferType([0], "int64"), "slots")
        params = {k: lowered.add_argument(t, k) for k, t in self._subroutines.params.items()}
        writer, depth = HostWriter(lowered.block, graph), self._subroutines.depth
        writer.require(
            [MAX_CALL_DEPTH - 1 - variable(depth)],
            f"calls are nested over {MAX_CALL_DEPTH:,} deep; write it as a loop",
        )
        slots, homes = Slots(table), list(map(Fixed, lowered.outputs))
        self._lower(lowered, writer, slots, homes, set(symbols_in(graph)) - inside, params)
        return lowered, slots

    def _lower(
        self,
        lowered: BufferFunction,
        writer: HostWriter,
        slots: Slots,
        homes: Sequence[Home],
        known: set[str],
        params: dict[str, SSAValue] | None,
    ) -> None:
        BlockLowering(
            writer,
            slots,
            self._named,
            self._subroutines,
            params,
            dict(lowered.inputs),
            dict(zip(map(storage_of, lowered.results), homes, strict=True)),
        ).lower(lowered.original.body.block, known)


def lower_graphs(module: ModuleOp) -> None:
    _Lowering(module).run()
