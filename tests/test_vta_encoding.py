"""VTA's instructions as bits and as text."""

import random

import pytest

from stepwell.targets.vta.assembly import assemble, disassemble
from stepwell.targets.vta.config import VtaConfig
from stepwell.targets.vta.encoding import (
    Alu,
    EncodingError,
    Finish,
    Gemm,
    MicroOp,
    Transfer,
    encoding_of,
)

DEFAULT = VtaConfig()
SMALL = VtaConfig(
    log_uop_buff_size=8, log_inp_buff_size=10, log_wgt_buff_size=12, log_acc_buff_size=13
)


def word(instruction, config=DEFAULT):
    return int.from_bytes(encoding_of(config).encode(instruction), "little")


def test_fields_move_with_the_configuration_and_never_straddle_bit_64():
    # 6 bits index UOP and INP, 4 WGT and 7 ACC, so the loop counts end at bit 48.
    bare = word(Gemm(iter_out=0, iter_in=0), SMALL)
    offsets = [
        (word(Gemm(iter_out=0, iter_in=0)._replace(**{name: 1}), SMALL) - bare).bit_length() - 1
        for name in Gemm._fields[2:]
    ]
    assert offsets == [7, 8, 14, 21, 35, 49, 56, 64, 70, 76, 80]


def test_the_hardware_has_a_narrower_source_index():
    words = [
        encoding_of(SMALL, narrow_source=narrow).encode_micro_ops([MicroOp(1, 1, 1)])
        for narrow in (False, True)
    ]
    assert [int.from_bytes(w, "little") for w in words] == [1 | 1 << 7 | 1 << k for k in (14, 13)]


@pytest.mark.parametrize(
    ("instruction", "message"),
    [
        (Transfer(x_pad_1=16), "x_pad_1 is 16, and its field holds 0 to 15"),
        (Transfer(x_stride=-1), "x_stride is -1"),
        (Gemm(iter_in=16384), "holds 0 to 16383"),
        (Alu(imm=32768), "holds -32768 to 32767"),
        (Alu(imm=-32769), "holds -32768 to 32767"),
    ],
)
def test_a_value_too_wide_is_refused(instruction, message):
    with pytest.raises(EncodingError, match=f"instruction 1: .*{message}"):
        encoding_of(DEFAULT).encode_stream([Finish(), instruction])


def test_unused_bits_are_ignored():
    load = Transfer(dram_base=2**32 - 1, y_size=3)
    code = (word(load) | 63 << 58).to_bytes(16, "little")
    assert encoding_of(DEFAULT).decode_stream(code) == [load]


@pytest.mark.parametrize("config", [DEFAULT, SMALL], ids=lambda config: config.name)
def test_any_bytes_round_trip_through_text(config):
    encoding, noise = encoding_of(config), random.Random(0)
    codes = [noise.randbytes(16) for _ in range(600)]
    cleaned = [encoding.encode(encoding.decode(code)) for code in codes if code[0] % 8 < 5]
    stream = b"".join(codes + cleaned)
    text = disassemble(stream, config)
    assert assemble(text, config) == stream
    assert {".raw", "gemm", "load.acc", "finish"} <= {line.split()[1] for line in text.splitlines()}


def test_the_syntax():
    text = """\
0: load.inp    sram=1 dram=2 rows=3 cols=4 stride=5 ypad=6,7 xpad=8,9 pop=c2l
1: gemm.reset  uops=1:2 loops=3,4 dst=5,6 src=7,8 wgt=9,10 pop=l2c,s2c
2: alu.shr     uops=0:1 imm=0 push=c2l,c2s
3: store       sram=0 dram=16 cols=4
4: nop.store   push=s2c
"""
    instructions = [
        Transfer(0, 2, 2, *range(1, 10)),
        Gemm(2, 3, 1, *range(1, 11)),
        Alu(tokens=12, uop_end=1, alu_opcode=3, use_imm=1),
        Transfer(1, 0, 4, 0, 16, 1, 4, 4),
        Transfer(1, 4),
    ]
    stream = encoding_of(DEFAULT).encode_stream(instructions)
    assert disassemble(stream, DEFAULT) == text
    assert (
        assemble(text.replace("dram=16", "dram = 0x10").replace("\n", " # é\r\n"), DEFAULT)
        == stream
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gem", "unknown instruction 'gem'; did you mean 'gemm'"),
        ("store col=1", "no operand 'col'; did you mean 'cols'"),
        ("nop.load cols=1", "no operand 'cols'"),
        ("store cols=1 cols=2", "cols is given twice"),
        ("store cols", "write it like cols=1"),
        ("gemm uops=1,2", "write it like uops=1:2"),
        ("load.inp xpad=16,0", "x_pad_0 is 16"),
        ("load.inp pop=l2c", "the load module can pop c2l"),
        ("gemm push=c2l,c2l", "once"),
        (".raw 12", "one hexadecimal number"),
    ],
)
def test_a_mistake_names_its_line(line, message):
    with pytest.raises(EncodingError, match=f"^a.s:3: .*{message}"):
        assemble(f"# comment\n\n{line}\nfinish", DEFAULT, "a.s")
