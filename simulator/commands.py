"""The command queue: it turns commands into a stream, and runs that on the machine."""

import dataclasses
import enum
import weakref
from collections.abc import Callable

import numpy as np

from stepwell.simulator.behaviour import Behaviour, Fault, FaultKind, MisuseError
from stepwell.simulator.capture import compacted
from stepwell.simulator.dram import DRAM, AddressSpace, Bytes, DeviceBuffer
from stepwell.simulator.kernels import Kernel, MicroOpCache
from stepwell.simulator.machine import Machine
from stepwell.simulator.run import COUNTERS, Run
from stepwell.simulator.stream import Stream, channel_between, serialised
from stepwell.targets.vta.assembly import disassemble
from stepwell.targets.vta.config import Memory, VtaConfig
from stepwell.targets.vta.encoding import (
    INSTRUCTION_BYTES,
    EncodingError,
    Instruction,
    Opcode,
    Transfer,
    encoding_of,
)

MAX_RUN_BYTES = 1 << 25
"""Of instructions in one run, and again of micro-ops."""
_CLOSING_SLOTS = 6
_MICRO_OP_BYTES = 4


class Debug(enum.IntFlag):
    PRINT_INSTRUCTIONS = 2
    PRINT_MICRO_OPS = 4
    SKIP_READ_BARRIER = 8
    SKIP_WRITE_BARRIER = 16
    SERIALISE = 32


class CommandQueue:
    """The runtime API for Python callers. Mistakes raise at once, or at `synchronize`."""

    def __init__(self, config: VtaConfig) -> None:
        self.config = config
        self.behaviour = Behaviour.FSIM
        self.checks = False
        """Whether to look for races, undefined reads, hazards and undefined shifts."""
        self.capture_dram = False
        """Whether each `Run` gets a compact image of DRAM, and instructions that point into it."""
        self.on_run: Callable[[Run], None] | None = None
        self.debug = Debug(0)
        self.counters = dict.fromkeys(COUNTERS, 0)
        self._machine = Machine(config)
        self._encoding = encoding_of(config)
        self._element_bytes = {memory.value: config.element_bytes(memory) for memory in Memory}
        self._encoded: dict[bool, weakref.WeakKeyDictionary[Kernel, bytes]] = {
            narrow: weakref.WeakKeyDictionary() for narrow in (False, True)
        }
        self.discard()

    def discard(self) -> None:
        """Forget the commands since the last run."""
        self._stream = Stream()
        self._cache = MicroOpCache(self.config.depth(Memory.UOP))
        self._buffers: dict[int, Bytes] = {}
        self._micro_ops = bytearray()
        self._offsets: dict[Kernel, int] = {}
        self._kernel_loads: list[int] = []

    def forget_srams(self) -> None:
        """With checks on, what follows may not read what earlier runs left there."""
        self._machine.forget()

    def require_synchronized(self) -> None:
        """Instructions left waiting would never run, or would run as part of other code."""
        if count := len(self._stream.instructions):
            self.discard()
            raise MisuseError(f"{count} VTA instruction(s) were never run; end with vta.sync")

    def clear_counters(self) -> None:
        self.counters = dict.fromkeys(COUNTERS, 0)

    def uses(self, buffer: DeviceBuffer) -> bool:
        """Whether an instruction that has yet to run names this buffer."""
        return buffer.address in self._buffers

    def load(
        self,
        memory: int,
        sram_index: int,
        buffer: DeviceBuffer,
        offset: int,
        x_size: int,
        y_size: int = 1,
        x_stride: int | None = None,
        x_pads: tuple[int, int] = (0, 0),
        y_pads: tuple[int, int] = (0, 0),
    ) -> None:
        sizes = y_size, x_size, x_size if x_stride is None else x_stride, *y_pads, *x_pads
        self._transfer(Transfer(Opcode.LOAD, 0, memory, sram_index, offset, *sizes), buffer)

    def store(
        self,
        sram_index: int,
        buffer: DeviceBuffer,
        offset: int,
        x_size: int,
        y_size: int = 1,
        x_stride: int | None = None,
        memory: int = Memory.OUT,
    ) -> None:
        sizes = y_size, x_size, x_size if x_stride is None else x_stride
        self._transfer(Transfer(Opcode.STORE, 0, memory, sram_index, offset, *sizes), buffer)

    def compute(self, kernel: Kernel) -> None:
        """Append a GEMM or ALU instruction, after a LOAD of its micro-ops if they are not there."""
        size = len(kernel.micro_ops)
        if (start := self._cache.resident.get(kernel)) is None:
            offset = self._in_dram(kernel)
            start = self._cache.place(kernel)
            self._kernel_loads.append(len(self._stream.instructions))
            self._stream.append(Transfer(Opcode.LOAD, 0, Memory.UOP, start, offset, 1, size, size))
        self._stream.append(kernel.instruction._replace(uop_bgn=start, uop_end=start + size))
        self._make_room()

    def push(self, sender: int, receiver: int) -> None:
        self._stream.push(channel_between(sender, receiver))
        self._make_room()

    def pop(self, sender: int, receiver: int) -> None:
        self._stream.pop(channel_between(sender, receiver))
        self._make_room()

    def synchronize(self) -> Run:
        """Close the stream, run it, and start an empty one."""
        try:
            run = self._run()
        finally:
            self.discard()
        self.counters = {name: total + run.counters[name] for name, total in self.counters.items()}
        if self.on_run is not None:
            self.on_run(run)
        return run

    def _transfer(self, transfer: Transfer, buffer: DeviceBuffer) -> None:
        """`transfer.dram_base` is so far an offset within `buffer`."""
        if transfer.memory_type not in self._element_bytes:
            raise MisuseError(f"memory_type is {transfer.memory_type}; the known ones are 0 to 5")
        size = self._element_bytes[transfer.memory]
        base, misalignment = divmod(buffer.address, size)
        first, span = transfer.dram_base, transfer.dram_span
        if span and (misalignment or first < 0 or (first + span) * size > len(buffer.array)):
            raise Fault(
                FaultKind.RANGE,
                len(self._stream.instructions),
                f"it reaches {transfer.memory.name} elements {first} to "
                f"{first + span - 1} of a buffer that holds {len(buffer.array) // size}",
            )
        self._buffers[buffer.address] = buffer.array
        # A transfer that is all padding may start anywhere, even before its buffer.
        self._stream.append(transfer._replace(dram_base=(base + first) % (1 << 32)))
        self._make_room()

    def _in_dram(self, kernel: Kernel) -> int:
        """Where its micro-ops are among those of this run. An evicted kernel stays here."""
        if kernel not in self._offsets:
            narrow = self.behaviour == Behaviour.HARDWARE
            if (code := self._encoded[narrow].get(kernel)) is None:
                encode = encoding_of(self.config, narrow_source=narrow).encode_micro_ops
                try:
                    code = self._encoded[narrow][kernel] = encode(kernel.micro_ops)
                except EncodingError as error:
                    number = len(self._stream.instructions) + 1
                    raise Fault(FaultKind.RANGE, number, f"in a micro-op, {error}") from None
            if len(self._micro_ops) + len(code) > MAX_RUN_BYTES:
                self._split_run()
            self._offsets[kernel] = len(self._micro_ops) // _MICRO_OP_BYTES
            self._micro_ops += code
        return self._offsets[kernel]

    def _make_room(self) -> None:
        used = len(self._stream.instructions) + sum(self._stream.in_flight.values())
        if MAX_RUN_BYTES // INSTRUCTION_BYTES - used < _CLOSING_SLOTS:
            self._split_run()

    def _split_run(self) -> None:
        """Synchronise unasked. A run must leave no tokens, so the next one pushes them anew."""
        tokens = [c for c, count in self._stream.in_flight.items() for _ in range(count)]
        for channel in tokens:
            self._stream.pop(channel)
        self.synchronize()
        for channel in tokens:
            self._stream.push(channel)

    def _run(self) -> Run:
        micro_ops = DRAM.allocate(len(self._micro_ops))
        micro_ops.array[:] = np.frombuffer(self._micro_ops, np.uint8)
        dram = AddressSpace({**self._buffers, micro_ops.address: micro_ops.array})
        instructions = self._closed(micro_ops.address // _MICRO_OP_BYTES)
        code = self._encode(instructions)
        self._print(code)
        if not self.capture_dram:
            return self._machine.run(code, dram, self.behaviour, self.checks)
        moved, image = compacted(instructions, dram, self.config)
        run = self._machine.run(code, dram, self.behaviour, self.checks)
        return dataclasses.replace(
            run, instructions=self._encode(moved), decoded=moved, captured_dram=image
        )

    def _closed(self, micro_op_base: int) -> list[Instruction]:
        stream = self._stream
        for number in self._kernel_loads:
            load = stream.instructions[number]
            assert isinstance(load, Transfer)
            stream.instructions[number] = load._replace(dram_base=micro_op_base + load.dram_base)
        if self.debug & Debug.SERIALISE:
            stream = serialised(stream.instructions)
        stream.close()
        return stream.instructions

    def _encode(self, instructions: list[Instruction]) -> bytes:
        codes = []
        for number, instruction in enumerate(instructions):
            try:
                codes.append(self._encoding.encode(instruction))
            except EncodingError as error:
                raise Fault(FaultKind.RANGE, number, str(error)) from None
        return b"".join(codes)

    def _print(self, code: bytes) -> None:
        if self.debug & Debug.PRINT_MICRO_OPS:
            for kernel, offset in self._offsets.items():
                for k, (dst, src, wgt) in enumerate(kernel.micro_ops):
                    print(f"micro-op {offset + k}: dst={dst} src={src} wgt={wgt}")
        if self.debug & Debug.PRINT_INSTRUCTIONS:
            print(disassemble(code, self.config), end="")
