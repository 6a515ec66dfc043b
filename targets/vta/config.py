"""A VTA configuration, as `vta_config.json` gives it, and the sizes that follow from it."""

from __future__ import annotations

import enum
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from stepwell.support.errors import TargetError, suggest
from stepwell.support.files import PathLike, open_for_reading
from stepwell.support.tables import printable
from stepwell.targets.vta import layout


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


class _Board(NamedTuple):
    clock_mhz: int
    bus_bits: int


_PYNQ, _ULTRA96 = _Board(100, 64), _Board(333, 128)
_BOARDS = {
    **dict.fromkeys(["sim", "tsim", "pynq", "de10nano", "intelfocl"], _PYNQ),
    **dict.fromkeys(["ultra96", "zcu104"], _ULTRA96),
}
_SIZE_KEYS = {
    Memory.UOP: "LOG_UOP_BUFF_SIZE",
    Memory.INP: "LOG_INP_BUFF_SIZE",
    Memory.WGT: "LOG_WGT_BUFF_SIZE",
    Memory.ACC: "LOG_ACC_BUFF_SIZE",
}
_LARGEST = {
    "LOG_INP_WIDTH": 5,
    "LOG_WGT_WIDTH": 5,
    "LOG_ACC_WIDTH": 6,
    "LOG_BATCH": 7,
    "LOG_BLOCK": 7,
    **dict.fromkeys(_SIZE_KEYS.values(), 30),
}
_LARGEST_FILE = 1 << 20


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

    def __post_init__(self) -> None:
        _check_values(self.to_json())
        _check_memories(self)
        _check_encoding(self)

    @classmethod
    def from_json(cls, settings: Mapping[str, Any]) -> VtaConfig:
        """Missing keys take their defaults. Keys that upstream derives must agree with the rest."""
        known = [field.name.upper() for field in fields(cls)]
        own = {key: value for key, value in settings.items() if key in known}
        if "LOG_BLOCK_IN" in settings:
            own.setdefault("LOG_BLOCK", settings["LOG_BLOCK_IN"])
        derived = {key: value for key, value in settings.items() if key not in known}
        for key in derived:
            if key not in _derived_settings(cls()):
                hint = suggest(str(key).upper(), known, list_up_to=len(known))
                raise TargetError(f"unknown VTA setting '{printable(str(key))}'{hint}")
        config = cls(**{key.lower(): value for key, value in own.items()})
        for key, value in derived.items():
            if value != (expected := _derived_settings(config)[key]):
                raise _refusal(key, value, f"the other settings make it {expected}")
        return config

    def to_json(self) -> dict[str, Any]:
        return {field.name.upper(): getattr(self, field.name) for field in fields(self)}

    @property
    def name(self) -> str:
        """As upstream names bitstreams, such as `1x16_i8w8a32_15_15_18_17`."""
        inp, wgt, acc = (self.lane_bits(m) for m in (Memory.INP, Memory.WGT, Memory.ACC))
        sizes = "_".join(str(getattr(self, key.lower())) for key in _SIZE_KEYS.values())
        return f"{self.batch}x{self.block}_i{inp}w{wgt}a{acc}_{sizes}"

    @property
    def clock_hz(self) -> int:
        return _BOARDS[self.target].clock_mhz * 1_000_000

    @property
    def bus_bits(self) -> int:
        """The width of the port to DRAM."""
        return _BOARDS[self.target].bus_bits

    @property
    def has_acc_8bit(self) -> bool:
        """Whether `Memory.ACC_8BIT` exists at these widths."""
        return (self.lane_bits(Memory.INP), self.lane_bits(Memory.ACC)) == (8, 32)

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

    @property
    def all_index_bits(self) -> layout.IndexBits:
        return layout.IndexBits(*map(self.index_bits, _SIZE_KEYS))


def load_config(path: PathLike) -> VtaConfig:
    """Read a `vta_config.json`, in any encoding that JSON allows."""
    with open_for_reading(path, TargetError) as stream:
        content = stream.read(_LARGEST_FILE)
    try:
        settings = json.loads(content, object_pairs_hook=_without_duplicates)
        if not isinstance(settings, dict):
            raise TargetError('expected a JSON object of settings, such as {"LOG_BLOCK": 4}')
        return VtaConfig.from_json(settings)
    except json.JSONDecodeError as error:
        raise TargetError(f"{path}:{error.lineno}:{error.colno}: not JSON: {error.msg}") from None
    except (ValueError, RecursionError):
        raise TargetError(f"{path}: not JSON text; expected a vta_config.json") from None
    except TargetError as error:
        raise TargetError(f"{path}: {error}") from None


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    settings = {}
    for key, value in pairs:
        if key in settings:
            raise TargetError(f"VTA setting '{printable(key)}' is given twice; keep one")
        settings[key] = value
    return settings


def _derived_settings(config: VtaConfig) -> dict[str, int]:
    narrowing = config.log_acc_width - config.log_inp_width
    return {
        "LOG_BLOCK_IN": config.log_block,
        "LOG_BLOCK_OUT": config.log_block,
        "LOG_OUT_WIDTH": config.log_inp_width,
        "LOG_OUT_BUFF_SIZE": config.log_acc_buff_size - narrowing,
    }


def _refusal(key: str, value: object, reason: str) -> TargetError:
    return TargetError(f"VTA setting {key} is {json.dumps(value, default=repr)[:40]}; {reason}")


def _check_values(settings: Mapping[str, Any]) -> None:
    if not isinstance(target := settings["TARGET"], str) or target not in _BOARDS:
        raise _refusal("TARGET", target, "expected one of: " + ", ".join(_BOARDS))
    if not isinstance(label := settings["HW_VER"], str) or not re.fullmatch(r"[\w.+-]+", label):
        raise _refusal("HW_VER", label, 'expected a label without spaces, such as "0.0.2"')
    for key, value in settings.items():
        if key in _LARGEST and (type(value) is not int or not 0 <= value <= _LARGEST[key]):
            raise _refusal(key, value, f"expected a whole number from 0 to {_LARGEST[key]}")
        if key.endswith("_EN") and not isinstance(value, bool):
            raise _refusal(key, value, "expected true or false")


def _check_memories(config: VtaConfig) -> None:
    if config.log_acc_width < config.log_inp_width:
        reason = f"outputs are cut from it, so it must be at least {config.log_inp_width}"
        raise _refusal("LOG_ACC_WIDTH", config.log_acc_width, f"{reason}, which is LOG_INP_WIDTH")
    if config.acc_8bit_en and not config.has_acc_8bit:
        raise _refusal("ACC_8BIT_EN", True, "that needs LOG_INP_WIDTH 3 and LOG_ACC_WIDTH 5")
    for memory, key in _SIZE_KEYS.items():
        if (bits := config.lanes(memory) * config.lane_bits(memory)) < 8:
            reason = f"an {memory.name} element would have {bits} bits, and must fill whole bytes"
            raise _refusal("LOG_BLOCK", config.log_block, f"{reason}: raise it or the width")
        size = config.element_bytes(memory)
        least, most = size.bit_length(), size.bit_length() - 1 + layout.SRAM_BASE_BITS
        if not least <= (value := getattr(config, key.lower())) <= most:
            reason = (
                f"the SRAM must hold 2 to {1 << layout.SRAM_BASE_BITS} elements of {size} bytes"
            )
            raise _refusal(key, value, f"{reason}, so expected {least} to {most}")


def _check_encoding(config: VtaConfig) -> None:
    bits = config.all_index_bits
    uop, inp, wgt, acc = _SIZE_KEYS
    for what, placed, limit, memories in [
        ("a micro-op", bits.micro_op(), layout.MICRO_OP_BITS, [acc, inp, wgt]),
        ("a GEMM instruction", bits.gemm(), layout.INSTRUCTION_BITS, [uop, acc, inp, wgt]),
        ("an ALU instruction", bits.alu(), layout.INSTRUCTION_BITS, [uop, acc]),
    ]:
        if (used := layout.bits_used(placed)) > limit:
            keys = ", ".join(
                f"{_SIZE_KEYS[m]} ({getattr(config, _SIZE_KEYS[m].lower())}, which takes "
                f"{config.index_bits(m)} index bits)"
                for m in memories
            )
            raise TargetError(
                f"in this VTA configuration {what} needs {used} bits, and has {limit}; "
                f"lower some of {keys}"
            )
