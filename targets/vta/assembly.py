"""Instruction streams as text, one instruction a line. docs/simulator.md gives the syntax."""

import re
from collections.abc import Iterator

from stepwell.support.errors import suggest
from stepwell.support.tables import printable
from stepwell.targets.vta.config import AluOpcode, Memory, VtaConfig
from stepwell.targets.vta.encoding import (
    CHANNELS,
    INSTRUCTION_BYTES,
    NO_OPS,
    Alu,
    Encoding,
    EncodingError,
    Finish,
    Gemm,
    Instruction,
    Opcode,
    Transfer,
    encoding_of,
    queue_of,
    split_stream,
)

_MNEMONICS: dict[str, Instruction] = {
    **{f"nop.{queue.name.lower()}": no_op for queue, no_op in NO_OPS.items()},
    **{
        f"load.{memory.name.lower()}": Transfer(memory_type=memory, y_size=1)
        for memory in Memory
        if memory is not Memory.OUT
    },
    "store": Transfer(Opcode.STORE, memory_type=Memory.OUT, y_size=1),
    "gemm": Gemm(),
    "gemm.reset": Gemm(reset_reg=1),
    **{f"alu.{opcode.name.lower()}": Alu(alu_opcode=opcode) for opcode in AluOpcode},
    "finish": Finish(),
}
"""What each stands for when it has no operands."""

_LOOP_OPERANDS = {
    "uops": ("uop_bgn", "uop_end"),
    "loops": ("iter_out", "iter_in"),
    "dst": ("dst_factor_out", "dst_factor_in"),
    "src": ("src_factor_out", "src_factor_in"),
}
_OPERANDS: dict[type[Instruction], dict[str, tuple[str, ...]]] = {
    Transfer: {
        "sram": ("sram_base",),
        "dram": ("dram_base",),
        "rows": ("y_size",),
        "cols": ("x_size",),
        "stride": ("x_stride",),
        "ypad": ("y_pad_0", "y_pad_1"),
        "xpad": ("x_pad_0", "x_pad_1"),
    },
    Gemm: {**_LOOP_OPERANDS, "wgt": ("wgt_factor_out", "wgt_factor_in")},
    Alu: {**_LOOP_OPERANDS, "imm": ("imm",)},
    Finish: {},
}
_ALWAYS_SHOWN = ("sram", "dram", "cols", "uops")


def mnemonic(instruction: Instruction) -> str:
    if isinstance(instruction, Gemm):
        return "gemm.reset" if instruction.reset_reg else "gemm"
    if isinstance(instruction, Alu):
        return f"alu.{_name(AluOpcode, instruction.alu_opcode)}"
    if isinstance(instruction, Finish):
        return "finish"
    if instruction._replace(tokens=0) in NO_OPS.values():
        return f"nop.{queue_of(instruction).name.lower()}"
    if instruction.opcode == Opcode.STORE:
        return "store"
    return f"load.{_name(Memory, instruction.memory_type)}"


def _name(kind: type[Memory | AluOpcode], number: int) -> str:
    return kind(number).name.lower() if number < len(kind) else str(number)


def disassemble(stream: bytes, config: VtaConfig) -> str:
    """Text that `assemble` turns back into the same bytes, whatever they are."""
    encoding, codes = encoding_of(config), split_stream(stream)
    width = len(str(len(codes) - 1))
    return "".join(f"{k:{width}}: {_line(code, encoding)}\n" for k, code in enumerate(codes))


def _line(code: bytes, encoding: Encoding) -> str:
    try:
        text = _format(encoding.decode(code))
        if _encode_line(text, encoding) == code:
            return text
        remark = f"{text}, with ignored or illegal bits set"
    except EncodingError as error:
        remark = str(error)
    return f"{'.raw':<11} 0x{int.from_bytes(code, 'little'):032x}  # {remark}"


def _format(instruction: Instruction) -> str:
    name = mnemonic(instruction)
    operands = [] if name.startswith("nop") else list(_format_operands(instruction, name))
    for verb in ("pop", "push"):
        flags = _token_flags(instruction, verb)
        if channels := [channel for channel, flag in flags.items() if instruction.tokens & flag]:
            operands.append(f"{verb}={','.join(channels)}")
    return f"{name:<11} {' '.join(operands)}".rstrip()


def _format_operands(instruction: Instruction, name: str) -> Iterator[str]:
    defaults = _bare(name)._asdict()
    if isinstance(instruction, Transfer):
        defaults["x_stride"] = instruction.x_size
    for key, fields in _OPERANDS[type(instruction)].items():
        values = [getattr(instruction, field) for field in fields]
        shown = key in _ALWAYS_SHOWN or values != [defaults[field] for field in fields]
        if instruction.use_imm if isinstance(instruction, Alu) and key == "imm" else shown:
            yield f"{key}={_separator(key).join(str(int(value)) for value in values)}"


def _separator(key: str) -> str:
    return ":" if key == "uops" else ","


def _token_flags(instruction: Instruction, verb: str) -> dict[str, int]:
    """The flag for each channel that its module can pop, or push."""
    queue = queue_of(instruction)
    if verb == "pop":
        return {c.name: c.pop for c in CHANNELS if c.receiver is queue}
    return {c.name: c.push for c in CHANNELS if c.sender is queue}


def assemble(text: str, config: VtaConfig, filename: str = "<text>") -> bytes:
    encoding, codes = encoding_of(config), []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if code := re.sub(r"^\s*\d+\s*:", "", line.partition("#")[0]).strip():
            try:
                codes.append(_encode_line(code, encoding))
            except EncodingError as error:
                raise EncodingError(f"{filename}:{number}: {printable(str(error))}") from None
    return b"".join(codes)


def _bare(name: str) -> Instruction:
    if name not in _MNEMONICS:
        raise EncodingError(
            f"unknown instruction '{name[:40]}'" + suggest(name, _MNEMONICS, list_up_to=20)
        )
    return _MNEMONICS[name]


def _encode_line(line: str, encoding: Encoding) -> bytes:
    name, *words = re.sub(r"\s*([=,:])\s*", r"\1", line).split()
    if name == ".raw":
        if len(words) != 1 or not re.fullmatch(r"0x[0-9a-fA-F]{1,32}", words[0]):
            raise EncodingError(".raw takes one hexadecimal number of up to 128 bits, such as 0x3")
        return int(words[0], 16).to_bytes(INSTRUCTION_BYTES, "little")
    instruction = _bare(name)
    operands = {} if name.startswith("nop") else _OPERANDS[type(instruction)]
    fields, seen = {"tokens": 0}, set()
    for word in words:
        key, _, value = word.partition("=")
        if key in seen:
            raise EncodingError(f"{key} is given twice")
        seen.add(key)
        if key in ("pop", "push"):
            fields["tokens"] |= _parse_tokens(instruction, key, value)
        elif key in operands:
            fields.update(
                zip(operands[key], _parse_numbers(key, value, len(operands[key])), strict=True)
            )
        else:
            hint = suggest(key, [*operands, "pop", "push"])
            raise EncodingError(f"{name} has no operand '{key[:40]}'{hint}")
    if "cols" in seen:
        fields.setdefault("x_stride", fields["x_size"])
    if "imm" in seen:
        fields["use_imm"] = 1
    return encoding.encode(instruction._replace(**fields))


def _parse_numbers(key: str, text: str, count: int) -> list[int]:
    words = text.split(_separator(key))
    if len(words) != count or not all(
        re.fullmatch(r"-?(0x[0-9a-fA-F]{1,16}|[0-9]{1,20})", w) for w in words
    ):
        example = _separator(key).join("12"[:count])
        raise EncodingError(f"cannot read '{key}={text[:40]}'; write it like {key}={example}")
    return [int(word, 16 if "x" in word else 10) for word in words]


def _parse_tokens(instruction: Instruction, verb: str, text: str) -> int:
    flags, tokens = _token_flags(instruction, verb), 0
    for channel in text.split(","):
        if channel not in flags or tokens & flags[channel]:
            module = queue_of(instruction).name.lower()
            raise EncodingError(
                f"cannot {verb} '{channel[:40]}' here; an instruction of the {module} module can "
                f"{verb} {' and '.join(flags)}, once"
            )
        tokens |= flags[channel]
    return tokens
