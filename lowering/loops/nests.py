"""Building the loop nest of each stage, once its bounds are known."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IndexType, IntegerAttr, UnitAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from stepwell.dialects import relay, te, tir
from stepwell.dialects.locations import describe, stamp
from stepwell.dialects.tir.copying import Copier
from stepwell.lowering.loops.hints import emit_prefetch, padded_shape, unroll_short_nests
from stepwell.lowering.loops.replay import Loop, Stage
from stepwell.lowering.loops.tensorize import match_intrinsic
from stepwell.lowering.loops.threads import is_collective, is_within_block, reduced_across_threads
from stepwell.support.errors import ScheduleError
from stepwell.support.index import Facts, Index, substitute, variable, variables_of

_Place: TypeAlias = tuple[SSAValue, Sequence[Index]]
"""An element of a buffer."""


class NestBuilder:
    """Emits a kernel's stages. `buffers` holds the memory of its arguments and results."""

    def __init__(self, stages: Sequence[Stage], buffers: dict[SSAValue, SSAValue]) -> None:
        self._buffers, self._results = buffers, set(buffers)
        self._stages: dict[SSAValue, Stage] = {v: s for s in stages for v in s.op.results}
        self._counters: dict[Loop, Index] = {}
        self._threads: dict[Loop, SSAValue] = {}
        # A scan's init, update and state are all parts of its result.
        self._wholes = {
            part: stage.op.results[position % len(stage.op.results)]
            for stage in stages
            if isinstance(stage.op, te.ScanOp)
            for position, part in enumerate(stage.op.operands)
        }
        stepwise = {v for stage in stages if stage.scan is not None for v in stage.op.results}
        for part in (self._wholes.keys() | stepwise) & buffers.keys():
            raise ScheduleError(
                f"{describe(te.stage_of_tensor(part))}: %{part.name_hint} is part of a scan, so it "
                "is never computed whole; return the scan's result instead"
            )

    def buffer(self, tensor: SSAValue) -> SSAValue:
        return self._buffers[self._wholes.get(tensor, tensor)]

    def concrete(self, stage: Stage, index: Index) -> Index:
        """An index over the stage's axes, in terms of the counters of the loops emitted so far."""
        return substitute(stage.expand(index), self._counters)

    def address(self, stage: Stage, tensor: SSAValue, point: Sequence[Index]) -> list[Index]:
        """Where an element of `tensor`, at indices over the stage's axes, is in its buffer."""
        producer = self._stages.get(self._wholes.get(tensor, tensor))
        starts = producer.origin if producer and producer.origin else [0] * len(point)
        offsets = (i - start for i, start in zip(point, starts, strict=True))
        return [substitute(stage.expand(i, guarded=True), self._counters) for i in offsets]

    def emit_stage(self, stage: Stage, block: Block) -> None:
        previous = block.last_op
        for tensor in stage.op.results:
            self._allocate(self._wholes.get(tensor, tensor), block)
        if isinstance(stage.op, te.ExternOp):
            body, tensors = stage.op.body.block, (*stage.op.operands, *stage.op.results)
            Copier(values=dict(zip(body.args, map(self.buffer, tensors), strict=True))).copy(
                body.ops, block
            )
        elif isinstance(stage.op, te.ScanOp):
            self._nest(stage.loops, _guards(stage), block, lambda *_: None)
        elif crossing := reduced_across_threads(stage):
            self._reduce_across_threads(stage, crossing, block)
        else:
            self._emit_compute(stage, block)
        op = block.first_op if previous is None else previous.next_op
        while op is not None:
            stamp(op, stage.op.location)
            op = op.next_op

    def _allocate(self, tensor: SSAValue, block: Block) -> None:
        stage, type_ = self._stages[tensor], relay.tensor_type(tensor)
        if tensor in self._results and stage.scope not in (None, "global"):
            raise ScheduleError(
                f"{describe(stage.op)}: {stage.name} is a result, so it cannot have scope "
                f'"{stage.scope}"; give that to its cache_write'
            )
        for op in stage.alignments.values() if tensor in self._results else ():
            raise ScheduleError(f"{describe(op)}: {stage.name} is a result, so it must be dense")
        if tensor not in self._buffers:
            shape = padded_shape(stage.shape or type_.shape, stage.alignments)
            alloc = tir.AllocOp(tir.BufferType(shape, type_.dtype), stage.scope)
            alloc.result.name_hint = tensor.name_hint
            if stage.double_buffered:
                alloc.attributes[tir.DOUBLE_BUFFER] = UnitAttr()
            block.add_op(alloc)
            self._buffers[tensor] = alloc.result

    def _emit_compute(self, stage: Stage, block: Block) -> None:
        guards = _guards(stage)
        tile = match_intrinsic(stage, guards)
        loops = stage.loops if tile is None else tile.outer_loops
        repeats = [x for x in loops if x.reduced and (tile is None or x.extent != 1)]
        first = loops.index(repeats[0]) if repeats else len(loops)
        outer, inner = loops[:first], loops[first:]

        def step(part: str) -> Callable[[Block, list[Index]], None]:
            if tile is not None:
                return lambda into, _: tile.emit(part, into, self.buffer, self.address)
            emit = self._initialise if part == "reset" else self._update
            return lambda into, _: emit(stage, into)

        def reduction(into: Block, remaining: list[Index]) -> None:
            spatial = [loop for loop in inner if not loop.reduced]
            own = [
                g for g in remaining if not any(_is_own_reduced(k, stage) for k in variables_of(g))
            ]
            self._nest(spatial, own, into, step("reset"), attach=False)
            self._nest(inner, remaining, into, step("update"))

        def body_then_updates(into: Block, _: list[Index]) -> None:
            test = tir.TestOp([-sum(self._counters[loop] for loop in repeats)])
            into.add_ops([test, tir.IfOp(test.result, at_first := Block(), later := Block())])
            step("body")(at_first, [])
            step("update")(later, [])

        runs = all(Facts().proves(loop.extent - 1) for loop in repeats)
        if tile and repeats and runs and tile.has("body") and not tile.has("reset"):
            self._nest(loops, guards, block, body_then_updates)
        elif repeats or (tile and tile.has("reset") and not tile.has("body")):
            self._nest(outer, guards, block, reduction, pending=inner)
        else:
            self._nest(outer, guards, block, step("body"))

    def _reduce_across_threads(self, stage: Stage, crossing: Sequence[Loop], block: Block) -> None:
        """Each thread reduces its part in registers. Guards may skip that, but not the exchange."""
        guards, compute = _guards(stage), stage.compute
        reduced = [loop for loop in stage.loops if loop.reduced]
        spatial = [g for g in guards if not any(_is_own_reduced(k, stage) for k in variables_of(g))]
        uniform = [g for g in spatial if not any(map(is_within_block, variables_of(g)))]

        def reduction(into: Block, _: list[Index]) -> None:
            for loop in crossing:
                into = self._open(loop, into)
            parts = [
                tir.AllocOp(tir.BufferType([], t.type.dtype), "local") for t in compute.tensors
            ]
            into.add_ops(parts)
            places: list[_Place] = [(part.result, []) for part in parts]
            for part in parts:
                part.result.name_hint = "part"
            self._initialise(stage, into, places)
            own = [guard for guard in guards if guard not in uniform]
            update = lambda inner, _: self._update(stage, inner, places)  # noqa: E731
            self._nest(reduced, own, into, update, opened=crossing)
            into.add_ops(loads := [tir.LoadOp(*place) for place in places])
            combiner = Copier().copy_block(compute.combiner.block)
            assert combiner.last_op is not None
            Rewriter.replace_op(combiner.last_op, tir.CombinedOp(*combiner.last_op.operands))
            counters = [self._threads[loop] for loop in crossing]
            into.add_op(
                all_ := tir.AllreduceOp([x.result for x in loads], counters, Region(combiner))
            )
            first = [-variable(loop) for loop in crossing] * (stage.scope != "local")
            into = self._guarded([g for g in spatial if g not in uniform] + first, into)
            _store(all_.results, self._places(stage), into)

        self._nest([loop for loop in stage.loops if not loop.reduced], uniform, block, reduction)

    def _guarded(self, guards: Sequence[Index], block: Block) -> Block:
        if not guards:
            return block
        test = tir.TestOp([substitute(guard, self._counters) for guard in guards])
        block.add_ops([test, tir.IfOp(test.result, guarded := Block())])
        return guarded

    def _nest(
        self,
        loops: Sequence[Loop],
        guards: list[Index],
        block: Block,
        innermost: Callable[[Block, list[Index]], None],
        *,
        attach: bool = True,
        pending: Sequence[Loop] = (),
        opened: Sequence[Loop] = (),
    ) -> None:
        """Each guard goes just inside the last loop that it depends on.

        One that tells the threads of a block apart also waits for the stages that need them all.
        """
        bodies = []

        def place_guards(unopened: Sequence[Loop], still_to_attach: Sequence[Loop]) -> None:
            nonlocal block, guards
            waiting = {*unopened, *pending}
            stages = (s for loop in (*still_to_attach, *pending) for s in loop.attached)
            together = attach and any(map(is_collective, stages))
            ready = [
                guard
                for guard in guards
                if not any(
                    k in waiting or (together and is_within_block(k)) for k in variables_of(guard)
                )
            ]
            guards = [guard for guard in guards if guard not in ready]
            block = self._guarded(ready, block)

        place_guards(loops, loops)
        for position, loop in enumerate(loops):
            block = block if loop in opened else self._open(loop, block)
            bodies.append(block)
            place_guards(loops[position + 1 :], loops[position:])
            if attach:
                self._emit_attached(loop, block)
                place_guards(loops[position + 1 :], loops[position + 1 :])
        innermost(block, guards)
        for loop, body in zip(loops, bodies, strict=True):
            for op in loop.annotations:
                if isinstance(op, te.AutoUnrollOp):
                    unroll_short_nests(body, op.steps.data, with_own_loop=loop.extent != 1)

    def _emit_attached(self, loop: Loop, block: Block) -> None:
        for op in loop.annotations:
            if isinstance(op, te.PrefetchOp):
                if (producer := self._stages.get(op.tensor)) and producer.site is not None:
                    raise ScheduleError(
                        f"{describe(op)}: {producer.name} must be computed whole to be prefetched"
                    )
                emit_prefetch(op, loop, self.buffer(op.tensor), self._counters, block)
        for stage in loop.attached:
            self.emit_stage(stage, block)

    def _open(self, loop: Loop, block: Block) -> Block:
        if loop.extent == 1 and loop.axis not in tir.GPU_AXES:
            self._counters[loop] = 0
            return block
        body = Block(arg_types=[IndexType()])
        body.args[0].name_hint = loop.name
        self._counters[loop] = 0 if loop.extent == 1 else variable(body.args[0])
        block.add_op(op := tir.ForOp(0, loop.extent, loop.kind, body))
        if isinstance(loop.mark, te.BindOp):
            op.thread, op.location = loop.mark.thread, loop.mark.location
            self._threads[loop] = op.counter
        return body

    def _places(self, stage: Stage) -> list[_Place]:
        point = list(stage.axis_values().values())[: len(stage.origin)]
        return [(self.buffer(t), self.address(stage, t, point)) for t in stage.op.results]

    def _initialise(self, stage: Stage, block: Block, places: Sequence[_Place] = ()) -> None:
        numbers = [a for a in stage.compute.identity if isinstance(a, FloatAttr | IntegerAttr)]
        block.add_ops(constants := [arith.ConstantOp(number) for number in numbers])
        _store([constant.result for constant in constants], places or self._places(stage), block)

    def _update(self, stage: Stage, block: Block, places: Sequence[_Place] = ()) -> None:
        places = places or self._places(stage)
        values = _BodyCopier(self, stage).copy_yielding(stage.compute.body.block, block)
        if stage.compute.is_reduction:
            block.add_ops(loads := [tir.LoadOp(*place) for place in places])
            combiner = stage.compute.combiner.block
            operands = [load.result for load in loads] + values
            copier = Copier(values=dict(zip(combiner.args, operands, strict=True)))
            values = copier.copy_yielding(combiner, block)
        _store(values, places, block)


def _store(values: Sequence[SSAValue], places: Sequence[_Place], block: Block) -> None:
    for value, place in zip(values, places, strict=True):
        block.add_op(tir.StoreOp(value, *place))


def _is_own_reduced(key: object, stage: Stage) -> bool:
    return isinstance(key, Loop) and key.reduced and key.stage is stage


def _guards(stage: Stage) -> list[Index]:
    """Skip the excess of uneven splits, and the part of the box that lies outside the tensor."""
    # A predicate compares an axis of the tensor, not of the box that is computed at the site.
    whole = {axis: variable(axis) + s for axis, s in zip(stage.axes, stage.origin, strict=False)}
    guards = stage.excess_guards() + [substitute(p, whole) for p in stage.predicates]
    for axis, start, extent in zip(stage.axes, stage.origin, stage.op.shape, strict=False):
        if (start, axis.extent) != (0, extent):
            guards += [variable(axis) + start, extent - 1 - start - variable(axis)]
    for use in (use for result in stage.op.results for use in result.uses):
        if isinstance(scan := use.operation, te.ScanOp) and use.index < len(scan.results):
            # A scan of symbolic length may have fewer steps than its init.
            guards.append(scan.tensors[0].type.shape[0] - 1 - variable(stage.axes[0]))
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
        if isinstance(op, te.ReadOp):
            return self._nests.address(self._stage, op.tensor, indices)
        return [self._nests.concrete(self._stage, index) for index in indices]

    def copy_op(self, op: Operation, into: Block) -> Sequence[SSAValue]:
        if not isinstance(op, te.ReadOp):
            return super().copy_op(op, into)
        load = tir.LoadOp(self._nests.buffer(op.tensor), self.indices_of(op))
        load.location = op.location
        into.add_op(load)
        return load.results
