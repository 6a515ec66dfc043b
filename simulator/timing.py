"""When each instruction runs, and what it is known to run after.

Tokens carry no data and no instruction branches, so all this follows from the stream alone. The
simulator works it out first, and then executes the instructions in the order in which they start.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from stepwell.simulator.behaviour import Behaviour, Fault, FaultKind
from stepwell.targets.vta.config import Queue, VtaConfig
from stepwell.targets.vta.cycles import CycleModel
from stepwell.targets.vta.encoding import (
    CHANNELS,
    Alu,
    Channel,
    Finish,
    Gemm,
    Instruction,
    queue_of,
    step_count,
)

INSTRUCTION_FIFO = 512
TOKEN_FIFO = 1024

Clock: TypeAlias = tuple[int, ...]
"""A vector clock: at each `Queue`'s number, that module's last instruction known to be done."""

_NOTHING_DONE: Clock = (-1,) * (max(Queue) + 1)


@dataclass(frozen=True)
class Timing:
    """Except for `order`, each list has an entry for each instruction."""

    order: list[int]
    """Instruction numbers, by their start."""
    queues: list[Queue]
    starts: list[int]
    ends: list[int]
    clocks: list[Clock]
    """What the tokens prove to be done before it starts, however long anything takes."""
    leftovers: list[tuple[Channel, int]]
    """Each token that nothing pops, with the instruction that pushed it."""
    cycles: int


def time_stream(
    instructions: Sequence[Instruction], config: VtaConfig, behaviour: Behaviour, model: CycleModel
) -> Timing:
    """Raises a `Fault` for a deadlock."""
    return _Simulation(instructions, config, behaviour, model).run()


def _cost(instruction: Instruction, config: VtaConfig, model: CycleModel) -> tuple[int, int]:
    """The cycles that it takes without the port to DRAM, and then with it."""
    if isinstance(instruction, Gemm):
        return model.gemm_cycles(step_count(instruction)), 0
    if isinstance(instruction, Alu):
        return model.alu_cycles(step_count(instruction)), 0
    if isinstance(instruction, Finish) or not instruction.x_size:
        return model.instruction_overhead, 0
    memory, rows, length = instruction.memory, instruction.y_size, instruction.x_size
    height, width = instruction.padded_shape
    port = model.port_cycles(config, memory, rows, length)
    return model.dma_cycles(
        config, memory, rows, length, height * width - rows * length
    ) - port, port


_Tokens: TypeAlias = deque[tuple[int, Clock]]


class _Module:
    def __init__(self, queue: Queue, tokens: dict[Channel, _Tokens]) -> None:
        self.queue = queue
        self.inputs = [(c.pop, tokens[c]) for c in CHANNELS if c.receiver is queue]
        self.outputs = [(c.push, tokens[c]) for c in CHANNELS if c.sender is queue]
        self.fifo: deque[int] = deque()
        self.running: int | None = None
        self.own_cycles = self.port_cycles = 0
        """What the running instruction has left to do, in this order."""
        self.clock = _NOTHING_DONE


class _Simulation:
    def __init__(
        self,
        instructions: Sequence[Instruction],
        config: VtaConfig,
        behaviour: Behaviour,
        model: CycleModel,
    ) -> None:
        count = len(instructions)
        bounded = behaviour is Behaviour.HARDWARE
        self._instruction_limit = INSTRUCTION_FIFO if bounded else count
        self._token_limit = TOKEN_FIFO if bounded else count
        self._flags = [instruction.tokens for instruction in instructions]
        self._queues = list(map(queue_of, instructions))
        self._costs = [_cost(instruction, config, model) for instruction in instructions]
        self._tokens: dict[Channel, _Tokens] = {channel: deque() for channel in CHANNELS}
        self._modules = {queue: _Module(queue, self._tokens) for queue in Queue}
        self._fetched = 0
        self._now = model.run_overhead
        self._order: list[int] = []
        self._starts, self._ends = [0] * count, [0] * count
        self._clocks = [_NOTHING_DONE] * count

    def run(self) -> Timing:
        modules = list(self._modules.values())
        while True:
            moved = True
            while moved:
                moved = self._fetch()
                for module in modules:
                    moved |= self._start(module) if module.running is None else self._retire(module)
            if not (busy := [m for m in modules if m.own_cycles or m.port_cycles]):
                break
            self._advance(busy)
        if any(module.fifo or module.running is not None for module in modules):
            raise self._deadlock()
        leftovers = [(c, number) for c, tokens in self._tokens.items() for number, _ in tokens]
        return Timing(
            self._order, self._queues, self._starts, self._ends, self._clocks, leftovers, self._now
        )

    def _fetch(self) -> bool:
        before = self._fetched
        while self._fetched < len(self._queues):
            fifo = self._modules[self._queues[self._fetched]].fifo
            if len(fifo) >= self._instruction_limit:
                break
            fifo.append(self._fetched)
            self._fetched += 1
        return self._fetched > before

    def _start(self, module: _Module) -> bool:
        if not module.fifo:
            return False
        flags = self._flags[module.fifo[0]]
        needed = [tokens for flag, tokens in module.inputs if flags & flag]
        if not all(needed):
            return False
        for tokens in needed:
            module.clock = tuple(map(max, module.clock, tokens.popleft()[1]))
        number = module.running = module.fifo.popleft()
        module.own_cycles, module.port_cycles = self._costs[number]
        self._order.append(number)
        self._starts[number], self._clocks[number] = self._now, module.clock
        return True

    def _retire(self, module: _Module) -> bool:
        if module.own_cycles or module.port_cycles or (number := module.running) is None:
            return False
        pushed = [tokens for flag, tokens in module.outputs if self._flags[number] & flag]
        if pushed and max(map(len, pushed)) >= self._token_limit:
            return False
        module.clock = (*module.clock[: module.queue], number, *module.clock[module.queue + 1 :])
        for tokens in pushed:
            tokens.append((number, module.clock))
        module.running, self._ends[number] = None, self._now
        return True

    def _advance(self, busy: list[_Module]) -> None:
        """Go to the next event. Transfers that need the port at once get equal shares of it."""
        sharing = sum(not module.own_cycles for module in busy)
        elapsed = min(module.own_cycles or module.port_cycles * sharing for module in busy)
        self._now += elapsed
        for module in busy:
            if module.own_cycles:
                module.own_cycles -= elapsed
            else:
                module.port_cycles -= elapsed // sharing

    def _deadlock(self) -> Fault:
        stuck = []
        for queue, module in self._modules.items():
            if (number := module.running) is not None:
                wanted = [c for c in CHANNELS if c.sender is queue and self._flags[number] & c.push]
                names = [c.name for c in wanted if len(self._tokens[c]) >= self._token_limit]
                reason = f"room in {' and '.join(names)}, which holds {TOKEN_FIFO} tokens"
            elif module.fifo:
                number = module.fifo[0]
                wanted = [
                    c for c in CHANNELS if c.receiver is queue and self._flags[number] & c.pop
                ]
                reason = "a token in " + " and ".join(c.name for c in wanted if not self._tokens[c])
            else:
                continue
            stuck.append((number, f"{queue.name.lower()} waits at {number} for {reason}"))
        reasons = [reason for _, reason in sorted(stuck)]
        if self._fetched < len(self._queues):
            reasons.append(
                f"fetch waits at {self._fetched} for room in a FIFO that holds {INSTRUCTION_FIFO}"
            )
        return Fault(FaultKind.DEADLOCK, min(stuck)[0], "; ".join(reasons))
