"""A stream under construction, and the rules by which tokens become flags of its instructions."""

from __future__ import annotations

from collections.abc import Iterable

from stepwell.simulator.behaviour import MisuseError
from stepwell.targets.vta.config import Queue
from stepwell.targets.vta.encoding import (
    CHANNELS,
    NO_OPS,
    Channel,
    Finish,
    Instruction,
    Opcode,
    Transfer,
    queue_of,
)

_CHANNELS: dict[tuple[int, int], Channel] = {(c.sender, c.receiver): c for c in CHANNELS}


def channel_between(sender: int, receiver: int) -> Channel:
    if (channel := _CHANNELS.get((sender, receiver))) is None:
        raise MisuseError(
            f"no tokens go from queue {sender} to {receiver}; they go between compute (2) and "
            "either load (1) or store (3)"
        )
    return channel


class Stream:
    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.in_flight = dict.fromkeys(CHANNELS, 0)
        """Pushes less pops."""
        self._pending_pops = dict.fromkeys(Queue, 0)

    def append(self, instruction: Instruction) -> None:
        """Add an instruction that has no flags, and give it its module's pending pops."""
        if pops := self._pending_pops[queue := queue_of(instruction)]:
            instruction, self._pending_pops[queue] = instruction._replace(tokens=pops), 0
        self.instructions.append(instruction)

    def pop(self, channel: Channel) -> None:
        if self._pending_pops[channel.receiver] & channel.pop:
            self._flush(channel.receiver)
        self._pending_pops[channel.receiver] |= channel.pop
        self.in_flight[channel] -= 1

    def push(self, channel: Channel) -> None:
        self._flush(channel.sender)
        if not (self.instructions and _can_push(self.instructions[-1], channel)):
            self.instructions.append(NO_OPS[channel.sender])
        last = self.instructions[-1]
        self.instructions[-1] = last._replace(tokens=last.tokens | channel.push)
        self.in_flight[channel] += 1

    def close(self) -> None:
        """Add a FINISH that waits for the load and store modules."""
        channels = [channel_between(queue, Queue.COMPUTE) for queue in (Queue.STORE, Queue.LOAD)]
        for channel in channels:
            self.push(channel)
        for channel in channels:
            self.pop(channel)
        self._flush(Queue.COMPUTE)
        self.append(Finish())

    def _flush(self, queue: Queue) -> None:
        if self._pending_pops[queue]:
            self.append(NO_OPS[queue])


def _can_push(last: Instruction, channel: Channel) -> bool:
    if isinstance(last, Transfer) and last.opcode == Opcode.LOAD and not last.x_size:
        return False
    return queue_of(last) is channel.sender and not last.tokens & channel.push


def serialised(instructions: Iterable[Instruction]) -> Stream:
    """The same work, with other tokens that let only one instruction run at a time."""
    stream, active = Stream(), None
    for instruction in instructions:
        if (bare := instruction._replace(tokens=0)) in NO_OPS.values():
            continue
        queue = queue_of(bare)
        while active not in (None, queue):
            following = queue if active is Queue.COMPUTE else Queue.COMPUTE
            channel, active = channel_between(active or queue, following), following
            stream.push(channel)
            stream.pop(channel)
        stream.append(bare)
        active = queue
    return stream
