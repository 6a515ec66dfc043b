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
    instruction_overhead: int
    """A module decodes an instruction, moves its tokens, and fills and drains its pipeline."""
    burst_latency: int
    """DRAM starts a burst, which is one row of a transfer."""
    weight_word_cycles: float
    """A burst moves one bus word of weights. Any other word takes the design's one cycle."""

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
        return (
            round(rows * words * self.weight_word_cycles) if memory is Memory.WGT else rows * words
        )


CYCLES = CycleModel(
    run_overhead=1000, instruction_overhead=10, burst_latency=44, weight_word_cycles=2.16
)
"""Frozen: tilings are chosen and compared under these numbers, so they must not follow a tiler."""
