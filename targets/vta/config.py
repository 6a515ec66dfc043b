"""A VTA configuration, as `vta_config.json` gives it, and the sizes that follow from it."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from stepwell.support.errors import TargetError, suggest


class Memory(enum.IntEnum):
    """By the number that an instruction's `memory_type` holds."""

    UOP = 0
    WGT = 1
    INP = 2
    ACC = 3
    OUT = 4
    ACC_8BIT = 5


class Queue(enum.IntEnum):
    """The three modules, by the number that `VTADepPush` takes."""

    LOAD = 1
    COMPUTE = 2
    STORE = 3


class AluOpcode(enum.IntEnum):
    MIN = 0
    MAX = 1
    ADD = 2
    SHR = 3
    MUL = 4


@dataclass(frozen=True)
class VtaConfig:
    """Each field is the key of `vta_config.json` with the same name in capitals."""

    target: str = "sim"
    hw_ver: str = "0.0.2"
    log_inp_width: int = 3
    log_wgt_width: int = 3
    log_acc_width: int = 5
    log_batch: int = 0
    log_block: int = 4
    log_uop_buff_size: int = 15
    log_inp_buff_size: int = 15
    log_wgt_buff_size: int = 18
    log_acc_buff_size: int = 17
    alu_mul_en: bool = False
    """Whether compiled code may multiply in the ALU, which the hardware design cannot."""
    acc_8bit_en: bool = False
    """Whether compiled code may load int8 into the accumulator, likewise."""

    @classmethod
    def from_json(cls, settings: Mapping[str, Any]) -> VtaConfig:
        known = [field.name.upper() for field in fields(cls)]
        for key in settings:
            if key not in known:
                raise TargetError(f"unknown VTA setting '{key}'" + suggest(key, known))
        return cls(**{key.lower(): value for key, value in settings.items()})

    def to_json(self) -> dict[str, Any]:
        return {field.name.upper(): getattr(self, field.name) for field in fields(self)}

    @property
    def batch(self) -> int:
        return 1 << self.log_batch

    @property
    def block(self) -> int:
        return 1 << self.log_block

    def lanes(self, memory: Memory) -> int:
        """How many values one element holds."""
        if memory is Memory.UOP:
            return 1
        return self.block * (self.block if memory is Memory.WGT else self.batch)

    def lane_bits(self, memory: Memory) -> int:
        """The width of one value in DRAM."""
        logs = {Memory.UOP: 5, Memory.WGT: self.log_wgt_width, Memory.ACC: self.log_acc_width}
        return 1 << logs.get(memory, self.log_inp_width)

    def element_bytes(self, memory: Memory) -> int:
        return self.lanes(memory) * self.lane_bits(memory) // 8

    def depth(self, memory: Memory) -> int:
        """How many elements the SRAM holds."""
        logs = {
            Memory.UOP: self.log_uop_buff_size,
            Memory.WGT: self.log_wgt_buff_size,
            Memory.INP: self.log_inp_buff_size,
        }
        if memory not in logs:
            return (1 << self.log_acc_buff_size) // self.element_bytes(Memory.ACC)
        return (1 << logs[memory]) // self.element_bytes(memory)

    def index_bits(self, memory: Memory) -> int:
        return self.depth(memory).bit_length() - 1
