"""The SRAMs, and what each instruction does to them and to DRAM."""

from collections.abc import Callable

import numpy as np

from stepwell.simulator.behaviour import Behaviour, Fault, FaultKind
from stepwell.simulator.checks import DramAccess, Unchecked
from stepwell.simulator.dram import AddressSpace, Bytes
from stepwell.simulator.gemm import GemmUnit
from stepwell.simulator.lanes import Values, dtype_for, pack, unpack, wrapped
from stepwell.simulator.steps import MAX_STEPS, Indices, Steps, steps_of
from stepwell.targets.vta.config import AluOpcode, Memory, VtaConfig
from stepwell.targets.vta.encoding import (
    Alu,
    Gemm,
    Instruction,
    Opcode,
    Transfer,
    encoding_of,
    step_count,
)

_ARITHMETIC: dict[int, Callable[[Values, Values], Values]] = {
    AluOpcode.MIN: np.minimum,
    AluOpcode.MAX: np.maximum,
    AluOpcode.ADD: np.add,
    AluOpcode.MUL: np.multiply,
}


class Srams:
    """Each is [depth, lanes]. They start as junk, so that relying on zeros shows in the results."""

    def __init__(self, config: VtaConfig) -> None:
        def junk(memory: Memory, width_of: Memory, least_bits: int) -> Values:
            bits = config.lane_bits(width_of)
            shape = config.depth(memory), config.lanes(memory)
            return wrapped(np.full(shape, 0x55, dtype_for(max(bits, least_bits))), bits)

        self.arrays = {
            Memory.UOP: np.zeros((config.depth(Memory.UOP), 1), dtype_for(32)),
            Memory.INP: junk(Memory.INP, Memory.INP, 8),
            Memory.WGT: junk(Memory.WGT, Memory.WGT, 8),
            # At least 32 bits, so that an immediate fits. OUT is cut to its width when stored.
            Memory.ACC: junk(Memory.ACC, Memory.ACC, 32),
            Memory.OUT: junk(Memory.OUT, Memory.ACC, 32),
        }
        self.gemm_unit = GemmUnit(config)


def as_executed(transfer: Transfer, behaviour: Behaviour) -> Transfer | None:
    """`transfer` without the fields that this behaviour ignores, or None if it does nothing."""
    if behaviour is Behaviour.FSIM:
        return transfer if transfer.x_size and transfer.padded_shape[0] else None
    memory = Memory.OUT if transfer.opcode == Opcode.STORE else transfer.memory_type
    if memory > Memory.OUT or (memory == Memory.OUT and transfer.opcode == Opcode.LOAD):
        return None
    if memory not in (Memory.INP, Memory.ACC):
        rows = 1 if memory == Memory.UOP else transfer.y_size
        transfer = transfer._replace(
            memory_type=memory, y_size=rows, y_pad_0=0, y_pad_1=0, x_pad_0=0, x_pad_1=0
        )
    return transfer if all(transfer.padded_shape) else None


class Datapath:
    """Executes the instructions of one run, each as a whole."""

    def __init__(
        self,
        config: VtaConfig,
        behaviour: Behaviour,
        srams: Srams,
        dram: AddressSpace,
        checker: Unchecked,
    ) -> None:
        self._behaviour, self._dram, self._checker = behaviour, dram, checker
        self._hardware = behaviour is Behaviour.HARDWARE
        self._srams, self._gemm_unit = srams.arrays, srams.gemm_unit
        self._acc, self._out = srams.arrays[Memory.ACC], srams.arrays[Memory.OUT]
        self._bits = {memory: config.lane_bits(memory) for memory in Memory}
        self._bytes = {memory: config.element_bytes(memory) for memory in Memory}
        self._layout = encoding_of(config, narrow_source=self._hardware).micro_op_layout

    def execute(self, number: int, instruction: Instruction) -> None:
        if isinstance(instruction, Transfer):
            if transfer := as_executed(instruction, self._behaviour):
                (self._load if transfer.opcode == Opcode.LOAD else self._store)(number, transfer)
        elif isinstance(instruction, Gemm) and step_count(instruction):
            steps = self._steps(number, instruction)
            (self._reset if instruction.reset_reg else self._gemm)(number, steps)
        elif isinstance(instruction, Alu) and step_count(instruction):
            self._alu(number, instruction, self._steps(number, instruction))

    def _load(self, number: int, load: Transfer) -> None:
        memory = load.memory
        sram = Memory.ACC if memory is Memory.ACC_8BIT else memory
        height, width = load.padded_shape
        elements = self._range(number, sram, load.sram_base, height * width)
        self._checker.write(number, sram, elements)
        block = self._srams[sram][elements].reshape(height, width, -1)
        if (height, width) != (load.y_size, load.x_size):
            block[:] = 0
            block = block[load.y_pad_0 :, load.x_pad_0 :][: load.y_size, : load.x_size]
        if block.size:
            values = unpack(self._dram_rows(number, load, memory), self._bits[memory])
            block[:] = values.reshape(block.shape)

    def _store(self, number: int, store: Transfer) -> None:
        sram = Memory.OUT if self._hardware else Memory.ACC
        elements = self._range(number, sram, store.sram_base, store.y_size * store.x_size)
        self._checker.read(number, sram, elements)
        data = pack(self._srams[sram][elements].reshape(store.y_size, -1), self._bits[Memory.OUT])
        rows = self._dram_rows(number, store, Memory.OUT)
        if store.x_stride >= store.x_size:
            rows[:] = data
        else:
            for row, content in zip(rows, data, strict=True):  # Where they overlap, the last wins.
                row[:] = content

    def _dram_rows(self, number: int, transfer: Transfer, memory: Memory) -> Bytes:
        size = self._bytes[memory]
        start, stride = transfer.dram_base * size, transfer.x_stride * size
        access = DramAccess(number, start, transfer.y_size, transfer.x_size * size, stride)
        if (span := self._dram.view(start, access.end)) is None:
            detail = f"it reaches DRAM bytes {start} to {access.end - 1}, which are not all mapped"
            raise Fault(FaultKind.RANGE, number, f"{detail}; DRAM ends at {self._dram.end}")
        self._checker.transfer(access)
        return np.ndarray((access.rows, access.length), np.uint8, span, strides=(stride, 1))

    def _range(self, number: int, memory: Memory, first: int, count: int) -> slice:
        self._check_index(number, memory, first + count - 1)
        return slice(first, first + count)

    def _check_index(self, number: int, memory: Memory, index: int) -> None:
        if index >= (depth := len(self._srams[memory])):
            detail = f"it reaches {memory.name}[{index}], and {memory.name} has {depth} elements"
            raise Fault(FaultKind.RANGE, number, detail)

    def _steps(self, number: int, instruction: Gemm | Alu) -> Steps:
        first = instruction.uop_bgn
        elements = self._range(number, Memory.UOP, first, instruction.uop_end - first)
        if (count := step_count(instruction)) > MAX_STEPS:
            detail = f"it has {count} steps, and the simulator takes at most {MAX_STEPS} at once"
            raise Fault(FaultKind.RANGE, number, detail)
        self._checker.read(number, Memory.UOP, elements)
        steps = steps_of(instruction, self._srams[Memory.UOP][elements].tobytes(), self._layout)
        self._check_index(number, Memory.ACC, steps.highest[0])
        self._checker.kernel(number, steps)
        return steps

    def _gemm(self, number: int, steps: Steps) -> None:
        self._check_index(number, Memory.INP, steps.highest[1])
        self._check_index(number, Memory.WGT, steps.highest[2])
        dst, (src, wgt) = steps.written, steps.operands
        self._checker.read(number, Memory.INP, src)
        self._checker.read(number, Memory.WGT, wgt)
        self._checker.read(number, Memory.ACC, dst)
        self._accumulate(steps.without_lost_updates if self._hardware else steps, self._acc)
        self._wrote(number, dst)

    def _reset(self, number: int, steps: Steps) -> None:
        dst = steps.written
        self._checker.write(number, Memory.ACC, dst)
        if self._hardware:
            # OUT gets the sum that the reset discards, from operands that nothing has waited for.
            self._checker.write(number, Memory.OUT, dst, defined=False)
            self._out[dst] = self._acc[dst]
            if len(dst) < len(steps):
                self._out[np.flatnonzero(np.bincount(steps.without_lost_updates.dst) > 1)] = 0
            self._accumulate(steps.last_writes, self._out)
        self._acc[dst] = 0

    def _accumulate(self, steps: Steps, sums: Values) -> None:
        self._gemm_unit.accumulate(steps, sums, self._srams[Memory.INP], self._srams[Memory.WGT])

    def _alu(self, number: int, instruction: Alu, steps: Steps) -> None:
        self._check_index(number, Memory.ACC, steps.highest[1])
        acc, dst, opcode = self._acc, steps.written, instruction.alu_opcode
        if self._hardware and opcode == AluOpcode.MUL:
            self._checker.write(number, Memory.OUT, dst, defined=False)
            return
        self._checker.read(number, Memory.ACC, dst)
        if instruction.use_imm:
            steps = steps.ignoring_sources
        else:
            self._checker.read(number, Memory.ACC, steps.operands[0])
        for wave in (steps.without_lost_updates if self._hardware else steps).waves:
            a = acc.take(wave.dst, axis=0)
            if instruction.use_imm:
                b = np.array([instruction.imm], acc.dtype)
            else:
                b = acc.take(wave.src, axis=0)
            result = (
                self._shift(number, a, b) if opcode == AluOpcode.SHR else _ARITHMETIC[opcode](a, b)
            )
            acc[wave.dst] = wrapped(result, self._bits[Memory.ACC])
        self._wrote(number, dst)

    def _shift(self, number: int, values: Values, amounts: Values) -> Values:
        self._checker.shift(number, amounts)
        if self._hardware:
            amounts = wrapped(amounts, self._bits[Memory.ACC].bit_length() - 1)
        shifted: Values = values >> np.maximum(amounts, 0) << -np.minimum(amounts, 0)
        return shifted

    def _wrote(self, number: int, dst: Indices) -> None:
        self._checker.write(number, Memory.ACC, dst)
        if self._hardware:
            self._checker.write(number, Memory.OUT, dst)
            self._out[dst] = self._acc.take(dst, axis=0)
