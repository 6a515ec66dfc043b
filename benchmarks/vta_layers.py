"""The ten ResNet-18 convolutions that upstream timed on a Pynq board, scheduled as it did.

Tilings and times are the ResNet-18 entries of TopHub's `vta_v0.10.log`. Each layer is followed by
a shift right by 8, a bias and a clip to 0..127, and uses the default configuration.
"""

import functools
import itertools
from typing import NamedTuple

from stepwell.simulator.commands import CommandQueue
from stepwell.simulator.dram import DRAM
from stepwell.simulator.kernels import ALU_MODE, Kernel, Loop, Operation
from stepwell.simulator.run import Run
from stepwell.targets.vta.config import AluOpcode, Memory, Queue, VtaConfig
from stepwell.targets.vta.encoding import MicroOp

CONFIG = VtaConfig(target="pynq")
THREADS = 2
LOAD, COMPUTE, STORE = Queue


class Layer(NamedTuple):
    name: str
    size: int
    """The input's height and width."""
    in_channels: int
    out_channels: int
    kernel: int
    pad: int
    stride: int
    uses: int
    """How many layers of ResNet-18 have this shape."""
    tile: tuple[int, int, int]
    """Output rows, columns and channel blocks."""
    threads_on: str
    """Which tiles the two virtual threads share out: `oc` for channels, or `h` for rows."""
    board_ms: float

    @property
    def out_size(self) -> int:
        return (self.size + 2 * self.pad - self.kernel) // self.stride + 1


LAYERS = (
    Layer("C2", 56, 64, 64, 3, 1, 1, 4, (8, 56, 2), "oc", 5.699),
    Layer("C3", 56, 64, 128, 3, 1, 2, 1, (7, 28, 4), "oc", 2.966),
    Layer("C4", 56, 64, 128, 1, 0, 2, 1, (7, 28, 4), "h", 1.349),
    Layer("C5", 28, 128, 128, 3, 1, 1, 3, (14, 28, 2), "h", 5.183),
    Layer("C6", 28, 128, 256, 3, 1, 2, 1, (14, 14, 4), "oc", 2.669),
    Layer("C7", 28, 128, 256, 1, 0, 2, 1, (7, 14, 8), "oc", 1.029),
    Layer("C8", 14, 256, 256, 3, 1, 1, 3, (14, 14, 4), "oc", 4.934),
    Layer("C9", 14, 256, 512, 3, 1, 2, 1, (7, 7, 16), "oc", 3.994),
    Layer("C10", 14, 256, 512, 1, 0, 2, 1, (7, 7, 16), "oc", 1.081),
    Layer("C11", 7, 512, 512, 3, 1, 1, 3, (7, 7, 16), "oc", 7.348),
)


class ListedSchedule:
    """One layer's packed tensors in device memory, and the commands that compute its output."""

    def __init__(self, layer: Layer) -> None:
        self._layer = layer
        self._rows, columns, self._blocks = layer.tile
        assert columns == layer.out_size, "every listed tile spans whole rows"
        self._in_blocks = layer.in_channels // CONFIG.block
        self._out_blocks = layer.out_channels // CONFIG.block
        self._pixels = self._rows * columns
        self._window = [(n - 1) * layer.stride + layer.kernel for n in (self._rows, columns)]
        self._taps = layer.kernel**2
        self.data, self.weights, self.bias, self.output = (
            DRAM.allocate(elements * CONFIG.element_bytes(memory))
            for memory, elements in [
                (Memory.INP, self._in_blocks * layer.size**2),
                (Memory.WGT, self._out_blocks * self._in_blocks * self._taps),
                (Memory.ACC, self._out_blocks),
                (Memory.OUT, self._out_blocks * layer.out_size**2),
            ]
        )
        self._kernels = [self._thread_kernels(thread) for thread in range(THREADS)]

    def run(self, queue: CommandQueue) -> Run:
        rows = range(0, self._layer.out_size, self._rows)
        blocks = range(0, self._out_blocks, self._blocks)
        if self._layer.threads_on == "oc":
            tiles = [(row, block) for row in rows for block in blocks]
        else:
            pairs = zip(rows[::THREADS], rows[1::THREADS], strict=True)
            tiles = [(row, block) for pair in pairs for block in blocks for row in pair]
        for _ in range(THREADS):
            queue.push(STORE, COMPUTE)
        for first in range(0, len(tiles), THREADS):
            self._interleave(queue, tiles[first : first + THREADS])
        for _ in range(THREADS):
            queue.pop(STORE, COMPUTE)
        return queue.synchronize()

    def _interleave(self, queue: CommandQueue, tiles: list[tuple[int, int]]) -> None:
        """Each thread computes one tile, and they take turns at each change of module."""
        for reset, *_ in self._kernels:
            queue.pop(STORE, COMPUTE)
            queue.compute(reset)
            queue.push(COMPUTE, LOAD)
        for in_block in range(self._in_blocks):
            for thread, (row, block) in enumerate(tiles):
                queue.pop(COMPUTE, LOAD)
                self._load(queue, thread, row, block, in_block)
                queue.push(LOAD, COMPUTE)
            for _, gemm, *_ in self._kernels:
                queue.pop(LOAD, COMPUTE)
                queue.compute(gemm)
                queue.push(COMPUTE, LOAD)
        for _ in tiles:
            queue.pop(COMPUTE, LOAD)
        for thread, (_, block) in enumerate(tiles):
            queue.load(Memory.ACC, self._bias_base(thread), self.bias, block, self._blocks)
            for kernel in self._kernels[thread][2:]:
                queue.compute(kernel)
            queue.push(COMPUTE, STORE)
        size = self._layer.out_size
        for thread, (row, block) in enumerate(tiles):
            queue.pop(COMPUTE, STORE)
            shape = _merged_rows(self._pixels, self._blocks, size**2)
            queue.store(self._acc_base(thread), self.output, (block * size + row) * size, *shape)
            queue.push(STORE, COMPUTE)

    def _load(self, queue: CommandQueue, thread: int, row: int, block: int, in_block: int) -> None:
        size, pad, (height, width) = self._layer.size, self._layer.pad, self._window
        top = row * self._layer.stride - pad
        y_pads, x_pads = (
            (max(0, -top), max(0, top + height - size)),
            (pad, max(0, width - pad - size)),
        )
        offset = (in_block * size + max(0, top)) * size
        shape = width - sum(x_pads), height - sum(y_pads), size
        queue.load(Memory.INP, thread * height * width, self.data, offset, *shape, x_pads, y_pads)
        offset = (block * self._in_blocks + in_block) * self._taps
        shape = self._taps, self._blocks, self._in_blocks * self._taps
        queue.load(Memory.WGT, thread * self._blocks * self._taps, self.weights, offset, *shape)

    def _acc_base(self, thread: int) -> int:
        return thread * self._blocks * self._pixels

    def _bias_base(self, thread: int) -> int:
        return self._acc_base(THREADS) + thread * self._blocks

    def _thread_kernels(self, thread: int) -> list[Kernel]:
        """The reset, the GEMM, and then the ALU stages."""
        acc, whole = self._acc_base(thread), self._blocks * self._pixels

        def immediate(opcode: AluOpcode, value: int) -> Kernel:
            operation = Operation(ALU_MODE, opcode=opcode, use_imm=1, imm=value)
            return Kernel(operation, [MicroOp(acc, acc)], [Loop(whole, 1, 1)])

        add_bias = Kernel(
            Operation(ALU_MODE, opcode=AluOpcode.ADD),
            [MicroOp(acc, self._bias_base(thread))],
            [Loop(self._blocks, self._pixels, 1), Loop(self._pixels, 1)],
        )
        return [
            Kernel(Operation(reset_out=1), [MicroOp(acc)], [Loop(whole, 1)]),
            self._gemm(thread),
            immediate(AluOpcode.SHR, 8),
            add_bias,
            immediate(AluOpcode.MIN, 127),
            immediate(AluOpcode.MAX, 0),
        ]

    def _gemm(self, thread: int) -> Kernel:
        """The two outermost loops that iterate are the hardware's, and the rest are unrolled."""
        layer, (height, width) = self._layer, self._window
        nest = [
            Loop(layer.out_size, 1, layer.stride, 0),
            Loop(layer.kernel, 0, 1, 1),
            Loop(layer.kernel, 0, width, layer.kernel),
            Loop(self._blocks, self._pixels, 0, self._taps),
            Loop(self._rows, layer.out_size, layer.stride * width, 0),
        ]
        nest = [loop for loop in nest if loop.extent > 1]
        base = self._acc_base(thread), thread * height * width, thread * self._blocks * self._taps
        moves = [[[n * f for f in factors] for n in range(extent)] for extent, *factors in nest[2:]]
        micro_ops = [
            MicroOp(*map(sum, zip(base, *chosen, strict=True)))
            for chosen in itertools.product(*moves)
        ]
        return Kernel(Operation(), micro_ops, nest[:2])


def _merged_rows(length: int, rows: int, stride: int) -> tuple[int, int, int]:
    """Rows that adjoin in DRAM become one."""
    return (length * rows, 1, length * rows) if length == stride else (length, rows, stride)


@functools.cache
def listed_run(layer: Layer) -> Run:
    return ListedSchedule(layer).run(CommandQueue(CONFIG))


def listed_stream_cycles(layer: Layer) -> int:
    """What the cycle model gives the listed tiling, with the host's overhead."""
    return listed_run(layer).cycles
