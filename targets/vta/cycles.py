"""What instructions cost, in cycles of the accelerator's clock.

The rates of GEMM and ALU steps are the hardware design's. The rest is fitted to times measured on
a Pynq board, by `python -m benchmarks.vta_fit`; docs/simulator.md gives the error.
"""

from dataclasses import dataclass

from stepwell.targets.vta.config import Memory, VtaConfig

GEMM_STEP_CYCLES = 1
ALU_STEP_CYCLES = 2


@dataclass(frozen=True)
class CycleModel:
    run_overhead: int
    """The host starts a run, and notices its end."""
    host_per_instruction: int
    """The host writes one instruction. It writes them all before the run starts."""
    instruction_overhead: int
    """A module decodes an instruction, moves its tokens, and fills and drains its pipeline."""
    burst_latency: int
    """DRAM starts a burst, which is one row of a transfer."""
    cycles_per_word: float
    """The port to DRAM moves one bus word of a burst."""

    def gemm_cycles(self, steps: int) -> int:
        """One GEMM instruction. The steps of a reset count too."""
        return self.instruction_overhead + GEMM_STEP_CYCLES * steps

    def alu_cycles(self, steps: int) -> int:
        return self.instruction_overhead + ALU_STEP_CYCLES * steps

    def dma_cycles(
        self, config: VtaConfig, memory: Memory, rows: int, row_length: int, pads: int = 0
    ) -> int:
        """One LOAD or STORE that has the port to itself. `pads` is how many elements it zeroes."""
        waiting = self.instruction_overhead + (self.burst_latency * rows if row_length else 0)
        return waiting + pads + self.port_cycles(config, memory, rows, row_length)

    def port_cycles(self, config: VtaConfig, memory: Memory, rows: int, row_length: int) -> int:
        """The part of `dma_cycles` that needs the port, which the three modules share."""
        bus_bytes = 4 if memory is Memory.UOP else config.bus_bits // 8
        words = -(-row_length * config.element_bytes(memory) // bus_bytes)
        return round(rows * words * self.cycles_per_word)

    def host_cycles(self, instructions: int) -> int:
        """What one run costs besides the time of the three modules."""
        return self.run_overhead + self.host_per_instruction * instructions


CYCLES = CycleModel(
    run_overhead=20000,
    host_per_instruction=50,
    instruction_overhead=10,
    burst_latency=30,
    cycles_per_word=2.0,
)
