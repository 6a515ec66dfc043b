"""Micro-op kernels: recording them, and keeping them in UOP SRAM."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stepwell.simulator.behaviour import MisuseError
from stepwell.targets.vta.encoding import HAZARD_DISTANCE, Alu, Gemm, MicroOp

GEMM_MODE, ALU_MODE = 0, 1


class Loop(NamedTuple):
    extent: int = 1
    dst_factor: int = 0
    src_factor: int = 0
    wgt_factor: int = 0


class Operation(NamedTuple):
    """What all the micro-ops of a kernel share."""

    mode: int = GEMM_MODE
    reset_out: int = 0
    opcode: int = 0
    use_imm: int = 0
    imm: int = 0


@dataclass(frozen=True, eq=False)
class Kernel:
    """The micro-op cache tells kernels apart by identity, as a board's runtime does."""

    operation: Operation
    micro_ops: Sequence[MicroOp]
    loops: Sequence[Loop] = ()
    """Outermost first."""

    def __post_init__(self) -> None:
        if not self.micro_ops or len(self.loops) > 2:
            raise MisuseError(
                "a kernel needs at least one micro-op and at most two loops, and this one has "
                f"{len(self.micro_ops)} and {len(self.loops)}"
            )
        written = [micro_op.dst_idx for micro_op in self.micro_ops]
        for position, dst in enumerate(written):
            if dst in written[max(0, position - HAZARD_DISTANCE) : position]:
                raise MisuseError(
                    f"accumulator hazard: micro-op {position} writes ACC[{dst}], as does one of "
                    f"the {HAZARD_DISTANCE} before it"
                )

    @functools.cached_property
    def instruction(self) -> Gemm | Alu:
        """With no range of micro-ops yet. A lone loop is a GEMM's outer, and an ALU's inner."""
        mode, reset, opcode, use_imm, imm = self.operation
        missing = [Loop()] * (2 - len(self.loops))
        outer, inner = [*self.loops, *missing] if mode == GEMM_MODE else [*missing, *self.loops]
        shared = {
            "reset_reg": reset,
            "iter_out": outer.extent,
            "iter_in": inner.extent,
            "dst_factor_out": outer.dst_factor,
            "dst_factor_in": inner.dst_factor,
            "src_factor_out": outer.src_factor,
            "src_factor_in": inner.src_factor,
        }
        if mode == GEMM_MODE:
            return Gemm(**shared, wgt_factor_out=outer.wgt_factor, wgt_factor_in=inner.wgt_factor)
        return Alu(**shared, alu_opcode=opcode, use_imm=use_imm, imm=imm)


class Recorder:
    """Collects the calls that a kernel's `finit` makes."""

    def __init__(self, mode: int) -> None:
        self._mode = mode
        self._operation: Operation | None = None
        self._micro_ops: list[MicroOp] = []
        self._loops: list[Loop] = []
        self._open_loops = 0

    def begin_loop(self, loop: Loop) -> None:
        if self._micro_ops or self._open_loops < len(self._loops):
            raise MisuseError("a kernel's loops must nest, and open before its first micro-op")
        self._loops.append(loop)
        self._open_loops += 1

    def end_loop(self) -> None:
        if not self._open_loops:
            raise MisuseError("no loop is open")
        self._open_loops -= 1

    def push(self, operation: Operation, micro_op: MicroOp) -> None:
        if self._open_loops < len(self._loops):
            raise MisuseError("a micro-op must be inside all of its kernel's loops")
        if operation.mode != self._mode:
            raise MisuseError(f"mode is {operation.mode}, and this kernel's is {self._mode}")
        self._operation = self._operation or operation
        for name, first, value in zip(Operation._fields, self._operation, operation, strict=True):
            if value != first:
                raise MisuseError(f"{name} is {value}, and {first} earlier in the same kernel")
        self._micro_ops.append(micro_op)

    def finish(self) -> Kernel:
        if self._open_loops:
            raise MisuseError("the kernel leaves a loop open; call VTAUopLoopEnd for each")
        return Kernel(self._operation or Operation(self._mode), self._micro_ops, self._loops)


class MicroOpCache:
    """Which kernels are in UOP SRAM, and where."""

    def __init__(self, depth: int) -> None:
        self._depth = depth
        self._next = 0
        self.resident: dict[Kernel, int] = {}

    def place(self, kernel: Kernel) -> int:
        """After the last one placed, or else at 0, evicting what it overlaps."""
        if (size := len(kernel.micro_ops)) > self._depth:
            raise MisuseError(f"the kernel has {size} micro-ops, and UOP holds {self._depth}")
        start = self._next if self._next + size <= self._depth else 0
        self._next = start + size
        self.resident = {
            other: at
            for other, at in self.resident.items()
            if at >= self._next or at + len(other.micro_ops) <= start
        }
        self.resident[kernel] = start
        return start
