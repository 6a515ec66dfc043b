"""Building the loop nest of each stage, once its bounds are known."""

from collections.abc import Callable, Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IndexType, IntegerAttr
from xdsl.ir import Block, Operation, SSAValue

from stepwell.dialects import relay, te, tir
from stepwell.dialects.locations import stamp
from stepwell.dialects.tir.copying import Copier
from stepwell.lowering.loops.replay import Loop, Stage
from stepwell.support.index import Facts, Index, substitute, variable, variables_of


class NestBuilder:
    """Emits a kernel's stages. `buffers` holds the memory of its arguments and results."""

    def __init__(self, stages: Sequence[Stage], buffers: dict[SSAValue, SSAValue]) -> None:
        self.buffers = buffers
        self.stages: dict[SSAValue, Stage] = {
            result: stage for stage in stages for result in stage.op.results
        }
        self._counters: dict[Loop, Index] = {}

    def concrete(self, stage: Stage, index: Index) -> Index:
        """An index over the stage's axes, in terms of the counters of the loops emitted so far."""
        return substitute(stage.expand(index), self._counters)

    def emit_stage(self, stage: Stage, block: Block) -> None:
        previous = block.last_op
        for tensor in stage.op.results:
            if tensor not in self.buffers:
                alloc = tir.AllocOp(tir.BufferType(stage.shape, relay.tensor_type(tensor).dtype))
                alloc.result.name_hint = tensor.name_hint
                block.add_op(alloc)
                self.buffers[tensor] = alloc.result
        guards = _guards(stage)
        first = next((i for i, loop in enumerate(stage.loops) if loop.reduced), len(stage.loops))
        outer, inner = stage.loops[:first], stage.loops[first:]

        def reduction(into: Block, remaining: list[Index]) -> None:
            spatial = [loop for loop in inner if not loop.reduced]
            own = [
                g for g in remaining if not any(_is_own_reduced(k, stage) for k in variables_of(g))
            ]
            self._nest(spatial, own, into, lambda b, _: self._initialise(stage, b), attach=False)
            self._nest(inner, remaining, into, lambda b, _: self._update(stage, b))

        self._nest(
            outer,
            guards,
            block,
            reduction if inner else lambda b, _: self._update(stage, b),
            pending=inner,
        )
        op = block.first_op if previous is None else previous.next_op
        while op is not None:
            stamp(op, stage.op.location)
            op = op.next_op

    def _nest(
        self,
        loops: Sequence[Loop],
        guards: list[Index],
        block: Block,
        innermost: Callable[[Block, list[Index]], None],
        *,
        attach: bool = True,
        pending: Sequence[Loop] = (),
    ) -> None:
        """Each guard goes just inside the last loop that it depends on."""
        for position in range(len(loops) + 1):
            unopened = {*loops[position:], *pending}
            if ready := [guard for guard in guards if unopened.isdisjoint(variables_of(guard))]:
                guards = [guard for guard in guards if guard not in ready]
                test = tir.TestOp([substitute(guard, self._counters) for guard in ready])
                block.add_ops([test, tir.IfOp(test.result, guarded := Block())])
                block = guarded
            for stage in loops[position - 1].attached if position and attach else ():
                self.emit_stage(stage, block)
            if position < len(loops):
                block = self._open(loops[position], block)
        innermost(block, guards)

    def _open(self, loop: Loop, block: Block) -> Block:
        if loop.extent == 1:
            self._counters[loop] = 0
            return block
        body = Block(arg_types=[IndexType()])
        body.args[0].name_hint = loop.name
        self._counters[loop] = variable(body.args[0])
        block.add_op(tir.ForOp(0, loop.extent, loop.kind, body))
        return body

    def _element(self, stage: Stage) -> list[Index]:
        return [self.concrete(stage, variable(axis)) for axis in stage.axes if not axis.reduced]

    def _store(self, stage: Stage, values: Sequence[SSAValue], block: Block) -> None:
        for tensor, value in zip(stage.op.results, values, strict=True):
            block.add_op(tir.StoreOp(value, self.buffers[tensor], self._element(stage)))

    def _initialise(self, stage: Stage, block: Block) -> None:
        numbers = [a for a in stage.op.identity if isinstance(a, FloatAttr | IntegerAttr)]
        block.add_ops(constants := [arith.ConstantOp(number) for number in numbers])
        self._store(stage, [constant.result for constant in constants], block)

    def _update(self, stage: Stage, block: Block) -> None:
        values = _BodyCopier(self, stage).copy_yielding(stage.op.body.block, block)
        if stage.op.is_reduction:
            loads = [tir.LoadOp(self.buffers[t], self._element(stage)) for t in stage.op.results]
            block.add_ops(loads)
            combiner = stage.op.combiner.block
            operands = [load.result for load in loads] + values
            copier = Copier(values=dict(zip(combiner.args, operands, strict=True)))
            values = copier.copy_yielding(combiner, block)
        self._store(stage, values, block)


def _is_own_reduced(key: object, stage: Stage) -> bool:
    return isinstance(key, Loop) and key.reduced and key.stage is stage


def _guards(stage: Stage) -> list[Index]:
    """Skip the excess of uneven splits, and the part of the box that lies outside the tensor."""
    guards = []
    for relation in stage.relations:
        if isinstance(relation.op, te.SplitOp):
            (whole,), (outer, inner) = relation.old, relation.new
            if outer.extent * inner.extent != whole.extent:
                guards.append(whole.extent - 1 - variable(whole))
    for axis, start, extent in zip(stage.axes, stage.origin, stage.op.shape, strict=False):
        if (start, axis.extent) != (0, extent):
            guards += [variable(axis) + start, extent - 1 - start - variable(axis)]
    facts = Facts()
    for loop in stage.enclosing_loops() + stage.loops:
        facts = facts.with_range(loop, 0, loop.extent)
    return [guard for guard in map(stage.expand, guards) if not facts.proves(guard)]


class _BodyCopier(Copier):
    """Copies a stage's body into its innermost loop, with reads turned into loads."""

    def __init__(self, nests: NestBuilder, stage: Stage) -> None:
        super().__init__(stage.axis_values())
        self._nests, self._stage = nests, stage

    def value(self, value: SSAValue, block: Block) -> SSAValue:
        if value not in self.indices:
            return super().value(value, block)
        block.add_op(op := tir.IndexOp(self._nests.concrete(self._stage, self.indices[value])))
        return op.result

    def indices_of(self, op: tir.IndexedOp) -> list[Index]:
        indices = super().indices_of(op)
        if isinstance(op, te.ReadOp) and (producer := self._nests.stages.get(op.tensor)):
            indices = [index - start for index, start in zip(indices, producer.origin, strict=True)]
        return [self._nests.concrete(self._stage, index) for index in indices]

    def copy_op(self, op: Operation, into: Block) -> Sequence[SSAValue]:
        if not isinstance(op, te.ReadOp):
            return super().copy_op(op, into)
        load = tir.LoadOp(self._nests.buffers[op.tensor], self.indices_of(op))
        load.location = op.location
        into.add_op(load)
        return load.results
