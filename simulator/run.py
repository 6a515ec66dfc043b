"""The record of one run: what it moved and computed, and when."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from stepwell.simulator.timing import Timing
from stepwell.support.errors import RunError
from stepwell.targets.vta.assembly import mnemonic
from stepwell.targets.vta.config import Memory, Queue, VtaConfig
from stepwell.targets.vta.encoding import Alu, Gemm, Instruction, Opcode, Transfer, step_count

_LOAD_COUNTERS: dict[int, str] = {
    Memory.INP: "inp_load_nbytes",
    Memory.WGT: "wgt_load_nbytes",
    Memory.ACC: "acc_load_nbytes",
    Memory.ACC_8BIT: "acc_load_nbytes",
    Memory.UOP: "uop_load_nbytes",
}
COUNTERS = (
    *dict.fromkeys(_LOAD_COUNTERS.values()),
    "out_store_nbytes",
    "gemm_counter",
    "alu_counter",
)


class Span(NamedTuple):
    """One instruction at work. Cycles count from when the host began the run."""

    queue: Queue
    kind: str
    """Its mnemonic, such as `load.inp`, `gemm` or `alu.add`."""
    start: int
    end: int


@dataclass(frozen=True, eq=False)
class Run:
    config: VtaConfig
    instructions: bytes = field(repr=False)
    decoded: Sequence[Instruction] = field(repr=False)
    timing: Timing = field(repr=False)
    captured_dram: bytes | None = field(default=None, repr=False)

    def dram_image(self) -> bytes:
        """DRAM as it was before the run, on which `instructions` can be replayed."""
        if self.captured_dram is None:
            raise RunError("this run has no image of DRAM; set capture_dram before it")
        return self.captured_dram

    @property
    def cycles(self) -> int:
        """By the cycle model, with the host's overhead."""
        return self.timing.cycles

    @property
    def seconds(self) -> float:
        return self.cycles / self.config.clock_hz

    @property
    def utilisation(self) -> float:
        """The share of cycles with a GEMM step, other than a reset's."""
        return self.counters["gemm_counter"] / self.cycles

    @functools.cached_property
    def counters(self) -> dict[str, int]:
        """As upstream's simulator counts: ACC_8BIT as ACC, and neither padding nor resets."""
        sizes = {memory.value: self.config.element_bytes(memory) for memory in Memory}
        sizes[Memory.ACC_8BIT] = sizes[Memory.ACC]
        counters = dict.fromkeys(COUNTERS, 0)
        for i in self.decoded:
            if isinstance(i, Transfer) and (elements := i.x_size * i.y_size):
                if i.opcode == Opcode.STORE:
                    counters["out_store_nbytes"] += elements * sizes[Memory.OUT]
                else:
                    counters[_LOAD_COUNTERS[i.memory_type]] += elements * sizes[i.memory_type]
            elif isinstance(i, Gemm) and not i.reset_reg:
                counters["gemm_counter"] += step_count(i)
            elif isinstance(i, Alu):
                counters["alu_counter"] += step_count(i)
        return counters

    @functools.cached_property
    def dram_bytes(self) -> int:
        """What loads and stores move, with ACC_8BIT at its true size."""
        return sum(
            i.x_size * i.y_size * self.config.element_bytes(i.memory)
            for i in self.decoded
            if isinstance(i, Transfer) and i.x_size
        )

    @functools.cached_property
    def timeline(self) -> list[Span]:
        """In the order of the stream."""
        timing = self.timing
        return list(
            map(Span, timing.queues, map(mnemonic, self.decoded), timing.starts, timing.ends)
        )

    @functools.cached_property
    def busy(self) -> dict[Queue, int]:
        """The cycles that each module spends on instructions, as opposed to waiting for tokens."""
        timing, busy = self.timing, dict.fromkeys(Queue, 0)
        for queue, start, end in zip(timing.queues, timing.starts, timing.ends, strict=True):
            busy[queue] += end - start
        return busy
