"""Running a GPU's kernels on the CPU, with every access checked."""

from stepwell.simulator.gpu.emulator import Emulator

__all__ = ["Emulator"]
