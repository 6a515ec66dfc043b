"""Lower each graph of kernel calls to a host function that passes buffers between them."""

from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import relay, tir
from stepwell.dialects.locations import describe
from stepwell.dialects.module import is_private
from stepwell.dialects.relay.views import borrowed_results, last_uses_in, place_of, storage_of
from stepwell.dialects.verify import verify_op
from stepwell.lowering.signatures import BufferFunction, buffer_for, holds_stages
from stepwell.passes.compiled import Compiled
from stepwell.support.errors import IRError
from stepwell.support.memory import align


def is_graph(function: func.FuncOp) -> bool:
    types = (*function.function_type.inputs, *function.function_type.outputs)
    on_tensors = any(isinstance(type_, relay.TensorType) for type_ in types)
    return on_tensors and not (
        function.is_declaration or is_private(function) or holds_stages(function)
    )


def is_fused(graph: func.FuncOp) -> bool:
    """Whether kernels do all of the graph's work."""
    block = graph.body.block
    allowed = relay.CallOp | relay.JoinOp | relay.ReshapeOp | relay.ParamOp | func.ReturnOp
    return all(isinstance(op, allowed) for op in block.ops) and not borrowed_results(block)


def _planned(call: relay.CallOp) -> dict[SSAValue, int]:
    """Where the memory that holds each result starts. A joined result is only part of it."""
    places = zip(
        map(place_of, call.results), call.offsets.data if call.offsets else (), strict=False
    )
    return {storage: offset - within for (storage, within), offset in places if offset >= 0}


def _plan_of(block: Block) -> dict[SSAValue, int]:
    calls = (op for op in block.ops if isinstance(op, relay.CallOp))
    return {value: offset for call in calls for value, offset in _planned(call).items()}


def _check_plan(block: Block) -> None:
    """An edit can outdate a plan, and tensors that overlap would give wrong answers."""
    last_uses, plan, live = last_uses_in(block), _plan_of(block), dict[SSAValue, range]()
    for position, op in enumerate(block.ops):
        if not isinstance(op, relay.CallOp):
            continue
        live = {v: place for v, place in live.items() if last_uses.get(v, 0) >= position}
        # A part with no offset of its own goes where the others put their join.
        implied = {value: plan[value] for value in map(storage_of, op.results) if value in plan}
        for result, offset in (implied | _planned(op)).items():
            own = range(offset, offset + buffer_for(result).static_bytes)
            others = (place for value, place in live.items() if value is not result)
            overlaps = any(max(offset, p.start) < min(own.stop, p.stop) for p in others)
            if overlaps or offset != align(max(offset, 0)) or live.get(result, own) != own:
                raise IRError(
                    f"{describe(op)}: offset {offset} is misaligned, or overlaps a tensor that is "
                    "still needed; run relay-plan-memory again"
                )
            live[result] = own


class _HostBuilder:
    def __init__(self, graph: func.FuncOp) -> None:
        self.lowered = BufferFunction(graph)
        self._buffers = dict(self.lowered.inputs)
        self._outputs = dict(
            zip(map(storage_of, self.lowered.results), self.lowered.outputs, strict=True)
        )
        self._offsets = _plan_of(graph.body.block)
        size = max((o + buffer_for(v).static_bytes for v, o in self._offsets.items()), default=0)
        self._arena = tir.AllocOp(tir.byte_buffer(size))
        self._arena.result.name_hint = "arena"
        self.lowered.block.add_ops([self._arena] if self._offsets else [])

    def _add(self, op: Operation, source: Operation, tensor: SSAValue | None = None) -> None:
        op.location = source.location
        self.lowered.block.add_op(op)
        if tensor is not None:
            op.results[0].name_hint = tensor.name_hint
            self._buffers[tensor] = op.results[0]

    def lower(self, op: Operation) -> None:
        if isinstance(op, relay.ParamOp):
            self._add(tir.ParamOp(op.key.data, buffer_for(op.result)), op, op.result)
        elif isinstance(op, relay.ReshapeOp):
            self._add(tir.ViewOp(self._buffers[op.input], 0, buffer_for(op.result)), op, op.result)
        elif isinstance(op, relay.JoinOp):
            verify_op(op)  # a rewrite since it was made may have given a part another use
            self._provide(op.result, op)
        elif isinstance(op, relay.CallOp):
            for result in op.results:
                self._provide(result, op)
            arguments = [self._buffers[tensor] for tensor in (*op.operands, *op.results)]
            self._add(func.CallOp(op.callee, arguments, []), op)

    def _provide(self, tensor: SSAValue, call: Operation) -> None:
        if tensor in self._buffers:
            return
        type_, (storage, within) = buffer_for(tensor), place_of(tensor)
        if storage is not tensor:
            self._provide(storage, call)
            self._add(tir.ViewOp(self._buffers[storage], within, type_), call, tensor)
        elif (output := self._outputs.get(tensor)) is None:
            planned = tensor in self._offsets
            view = tir.ViewOp(self._arena.result, self._offsets[tensor], type_) if planned else None
            self._add(view or tir.AllocOp(type_), call, tensor)
        elif output.type == type_:
            self._buffers[tensor] = output
        else:
            self._add(tir.ViewOp(output, 0, type_), call, tensor)


def _callees(graph: func.FuncOp) -> list[func.FuncOp]:
    """Each once. Looking each up on its own would search the module every time."""
    assert graph.parent is not None
    named = {op.sym_name.data: op for op in graph.parent.ops if isinstance(op, func.FuncOp)}
    calls = (op for op in graph.body.block.ops if isinstance(op, relay.CallOp))
    return list(dict.fromkeys(named[call.callee.string_value()] for call in calls))


class LowerGraph(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: func.FuncOp, rewriter: PatternRewriter) -> None:
        if not is_graph(op):
            return
        if not is_fused(op):
            raise IRError(
                f"{describe(op)}: must go through relay-lift-weights and relay-fuse-ops first"
            )
        callees = _callees(op)
        for callee in callees:
            if not (holds_stages(callee) or Compiled.of(callee)):
                raise IRError(
                    f"{describe(callee)}: {callee.sym_name} has no stages; run to-te first"
                )
        for function in (op, *callees):
            for type_ in (*function.function_type.inputs, *function.function_type.outputs):
                if isinstance(type_, relay.TensorType) and type_.symbols:
                    raise IRError(
                        f"{describe(function)}: {type_} depends on {type_.symbols[0]}, "
                        "and only fixed shapes can be compiled; replace it with a number"
                    )
        _check_plan(op.body.block)
        host = _HostBuilder(op)
        for inner in op.body.block.ops:
            host.lower(inner)
        host.lowered.replace_original(rewriter)
