"""Lower the blocks of one graph: its calls, views, branches and loops.

What a branch yields, and what a loop carries or stacks, is copied to memory of the op's own.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue

from stepwell.dialects import relay, tir
from stepwell.dialects.locations import describe
from stepwell.dialects.relay.control import symbols_bound_by, yielded
from stepwell.dialects.relay.requirements import RequireOp
from stepwell.dialects.relay.views import last_uses_in, place_of, storage_of
from stepwell.dialects.tir.builder import Scalar
from stepwell.dialects.verify import verify_op
from stepwell.lowering.host_memory import Fixed, Home, Slots, plan_of
from stepwell.lowering.host_writer import INT64, HostWriter
from stepwell.lowering.signatures import buffer_for
from stepwell.support.errors import IRError
from stepwell.support.index import Index, variable
from stepwell.support.limits import MAX_SYMBOL


class Subroutines(NamedTuple):
    names: Collection[str]
    params: Mapping[str, tir.BufferType]
    """Each takes all that any of them reads."""
    depth: str
    """The symbol that counts the calls around this one."""


@dataclass
class BlockLowering:
    writer: HostWriter
    slots: Slots
    functions: Mapping[str, func.FuncOp]
    subroutines: Subroutines
    params: Mapping[str, SSAValue] | None
    """A subroutine's arguments for them; None in an entry."""
    buffers: dict[SSAValue, SSAValue]
    homes: dict[SSAValue, Home]
    """By the tensor that owns the memory. To begin with, those of the function's results."""

    def lower(self, block: Block, known: set[str]) -> list[Home | None]:
        """`known` are the symbols in scope. Returns the homes that the terminator still needs."""
        self._lay_out(block)
        known, dying = set(known), defaultdict[int, list[SSAValue]](list)
        last_uses, last = last_uses_in(block), len(block.ops) - 1
        for position, op in enumerate(block.ops):
            for symbol in known.intersection(symbols_bound_by(op)):
                raise IRError(f"{describe(op)}: {symbol} is bound already; choose another name")
            known.update(symbols_bound_by(op))
            self.writer.require_bound(op, op.result_types, known)
            with self.writer.lowering(op):
                self._op(op, known)
            for storage in map(storage_of, op.results):
                if storage.owner.parent is block:
                    dying[max(last_uses.get(storage, 0), position)].append(storage)
            for storage in dying.pop(position, ()) if position < last else ():
                self.slots.give_back(self.homes.pop(storage, None))
        return [self.homes.pop(storage, None) for storage in dying[last]]

    def _lay_out(self, block: Block) -> None:
        plan = plan_of(block)
        if self.params is None and (plan := {v: o for v, o in plan.items() if v not in self.homes}):
            size = max(offset + buffer_for(value).static_bytes for value, offset in plan.items())
            arena = self.writer.add(tir.AllocOp(tir.byte_buffer(size)), "arena")
            self.homes.update({value: Fixed(arena, offset) for value, offset in plan.items()})

    def _op(self, op: Operation, known: set[str]) -> None:
        writer = self.writer
        if isinstance(op, relay.ParamOp):
            param = self._param(op.key.data, buffer_for(op.result), op.result.name_hint)
            self.buffers[op.result] = param
        elif isinstance(op, relay.ReshapeOp):
            view = tir.ViewOp(self.buffers[op.input], 0, buffer_for(op.result))
            self.buffers[op.result] = writer.add(view, op.result.name_hint)
        elif isinstance(op, relay.JoinOp):
            verify_op(op)  # a rewrite since it was made may have given a part another use
            self._provide(op.result)
        elif isinstance(op, relay.CallOp):
            self._call(op)
        elif isinstance(op, relay.BindSizeOp):
            size = writer.load(self.buffers[op.count]).as_index()
            reason = f"a size is not from 0 to {MAX_SYMBOL:,}"
            writer.require([size, MAX_SYMBOL - size], reason)
            writer.define(op.symbol.data, size)
        elif isinstance(op, RequireOp):
            writer.require(op.conditions.data, op.message.data)
        elif isinstance(op, relay.IfOp):
            self._branch(op, known - set(op.symbols))
        elif isinstance(op, relay.LoopOp):
            self._loop(op, known)

    def _param(self, key: str, type_: tir.BufferType, name: str | None = None) -> SSAValue:
        if self.params is not None:
            return self.params[key]
        return self.writer.add(tir.ParamOp(key, type_), name)

    def _new_home(self, tensor: SSAValue) -> Home:
        if (type_ := buffer_for(tensor)).symbols or self.params is not None:
            return self.slots.take()
        return Fixed(self.writer.add(tir.AllocOp(type_), tensor.name_hint))

    def _home(self, tensor: SSAValue) -> Home:
        if tensor not in self.homes:
            self.homes[tensor] = self._new_home(tensor)
        return self.homes[tensor]

    def _provide(self, tensor: SSAValue) -> SSAValue:
        if tensor not in self.buffers:
            type_, (storage, within) = buffer_for(tensor), place_of(tensor)
            home = (
                self._home(tensor) if storage is tensor else Fixed(self._provide(storage), within)
            )
            self.buffers[tensor] = home.open(self.writer, type_, tensor.name_hint)
        return self.buffers[tensor]

    def _call(self, op: relay.CallOp) -> None:
        name = op.callee.string_value()
        buffers = [*map(self.buffers.__getitem__, op.operands), *map(self._provide, op.results)]
        bound = relay.bind_symbols(self.functions[name].function_type.inputs.data, op.operand_types)
        sizes = {symbol: size for symbol, size in bound.items() if size != variable(symbol)}
        if is_subroutine := name in self.subroutines.names:
            depth = self.subroutines.depth
            sizes[depth] = 0 if self.params is None else variable(depth) + 1
            params = self.subroutines.params.items()
            buffers += [self.slots.table, *(self._param(key, type_) for key, type_ in params)]
        call = tir.CallOp(name, buffers, sizes) if sizes else func.CallOp(name, buffers, [])
        self.writer.builder.insert(call)
        if is_subroutine:
            self.writer.stop_if_failed()

    def _hand_over(
        self,
        op: relay.RegionOp,
        sources: Sequence[SSAValue],
        homes: Sequence[Home],
        cells: Mapping[str, SSAValue],
    ) -> None:
        """Copy buffers to the homes of the op's first results, and note the sizes that it binds."""
        for source, home in zip(sources, homes, strict=True):
            self.writer.copy(source, home.open(self.writer, tir.buffer_type(source)))
        for symbol, size in op.sizes_in(op.result_types[: len(sources)], sources).items():
            self.writer.store_size(size, cells[symbol])

    def _define(self, cells: Mapping[str, SSAValue]) -> None:
        for symbol, cell in cells.items():
            self.writer.define(symbol, self.writer.load(cell).as_index())

    def _release(self, homes: Sequence[Home | None]) -> None:
        for home in homes:
            self.slots.give_back(home)

    def _branch(self, op: relay.IfOp, known: set[str]) -> None:
        writer, homes, blocks = self.writer, list(map(self._home, op.results)), (Block(), Block())
        cells = {symbol: writer.cell("int64", symbol) for symbol in op.symbols}
        condition = writer.load(self.buffers[op.condition])
        for region, block in zip(op.regions, blocks, strict=True):
            with writer.inside(block):
                used = self.lower(region.block, known)
                self._hand_over(op, [self.buffers[v] for v in yielded(region.block)], homes, cells)
                self._release(used)
        writer.builder.insert(tir.IfOp(condition.value, *blocks))
        self._define(cells)
        for result in op.results:
            self._provide(result)

    def _loop(self, op: relay.LoopOp, known: set[str]) -> None:
        writer, body, count = self.writer, Block(), op.count_symbol if op.condition else None
        homes = list(map(self._home, op.results))
        carried = homes[: len(op.carried)]
        cells = {symbol: writer.cell("int64", symbol) for symbol in op.symbols if symbol != count}
        counter, again = (
            writer.cell("int64", op.counter.name_hint or "i"),
            writer.cell("bool", "again"),
        )
        self._hand_over(op, [self.buffers[value] for value in op.initial], carried, cells)
        self._advance(op, writer.constant(0, INT64), op.condition, counter, again)
        with writer.inside(body):
            writer.stop_if_failed()
            self._define(cells)
            self.buffers[op.counter] = counter
            for value, home in zip(op.carried, carried, strict=True):
                self.buffers[value] = home.open(writer, buffer_for(value), value.name_hint)
            used = self.lower(op.body.block, known - {count})
            passes = writer.load(counter)
            self._stack_rows(op, passes.as_index(), count, homes[len(carried) :])
            following = [self._kept(op, k, used) for k in range(len(carried))]
            condition = op.condition and yielded(op.body.block)[0]
            self._advance(op, passes + 1, condition, counter, again)
            self._hand_over(op, following, carried, cells)
            self._release(used)
        writer.builder.insert(tir.WhileOp(again, body))
        self._define(cells | ({count: counter} if count else {}))
        for result in op.results:
            self._provide(result)

    def _advance(
        self,
        op: relay.LoopOp,
        passes: Scalar,
        condition: SSAValue | None,
        counter: SSAValue,
        again: SSAValue,
    ) -> None:
        writer = self.writer
        tests = [] if condition is None else [writer.load(self.buffers[condition])]
        tests += [] if op.limit is None else [passes < writer.index_value(op.limit, INT64)]
        writer.store(tests[0] if len(tests) == 1 else tests[0] & tests[1], again)
        writer.store(passes, counter)

    def _stack_rows(
        self, op: relay.LoopOp, position: Index, count: str | None, homes: Sequence[Home]
    ) -> None:
        if count is not None:
            self.writer.define(count, position + 1)
        for row, stack, home in zip(op.rows, op.stacks, homes, strict=True):
            type_, whole = buffer_for(row), home.open(self.writer, buffer_for(stack))
            place = Fixed(whole, position * type_.size * type_.dtype.itemsize)
            self.writer.copy(self.buffers[row], place.open(self.writer, type_))

    def _kept(self, op: relay.LoopOp, position: int, used: list[Home | None]) -> SSAValue:
        """A value for the next pass, copied aside if it is in memory that is about to change."""
        value = op.following[position]
        storage = storage_of(value)
        if storage.owner is not op.body.block or storage is op.carried[position]:
            return self.buffers[value]
        used.append(home := self._new_home(value))
        self.writer.copy(self.buffers[value], aside := home.open(self.writer, buffer_for(value)))
        return aside
