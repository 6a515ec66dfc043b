"""Where each field of an instruction or micro-op lies, given how many bits index each SRAM."""

from typing import NamedTuple

INSTRUCTION_BITS = 128
MICRO_OP_BITS = 32
SRAM_BASE_BITS = 16
SIZE_BITS = 16
PAD_BITS = 4
ITERATION_BITS = 14
IMMEDIATE_BITS = 16


class Field(NamedTuple):
    name: str
    offset: int
    width: int


Layout = tuple[Field, ...]


def _place(**widths: int) -> Layout:
    """Fields follow each other from bit 0, but none straddles the two 64-bit words."""
    fields, offset = [], 0
    for name, width in widths.items():
        if offset < 64 < offset + width:
            offset = 64
        fields.append(Field(name, offset, width))
        offset += width
    return tuple(fields)


def bits_used(layout: Layout) -> int:
    return layout[-1].offset + layout[-1].width


_HEADER = {"opcode": 3, "tokens": 4}

FINISH = _place(**_HEADER)
TRANSFER = _place(
    **_HEADER,
    memory_type=3,
    sram_base=SRAM_BASE_BITS,
    dram_base=32,
    y_size=SIZE_BITS,
    x_size=SIZE_BITS,
    x_stride=SIZE_BITS,
    y_pad_0=PAD_BITS,
    y_pad_1=PAD_BITS,
    x_pad_0=PAD_BITS,
    x_pad_1=PAD_BITS,
)


class IndexBits(NamedTuple):
    """log2 of each SRAM's depth."""

    uop: int
    inp: int
    wgt: int
    acc: int

    def gemm(self) -> Layout:
        return self._loop_nest(self.inp, wgt_factor_out=self.wgt, wgt_factor_in=self.wgt)

    def alu(self) -> Layout:
        return self._loop_nest(self.acc, alu_opcode=3, use_imm=1, imm=IMMEDIATE_BITS)

    def micro_op(self, *, narrow_source: bool = False) -> Layout:
        """The hardware design gives `src_idx` only INP's bits, though the ALU indexes ACC by it."""
        source = self.inp if narrow_source else max(self.inp, self.acc)
        return _place(dst_idx=self.acc, src_idx=source, wgt_idx=self.wgt)

    def _loop_nest(self, source: int, **rest: int) -> Layout:
        return _place(
            **_HEADER,
            reset_reg=1,
            uop_bgn=self.uop,
            uop_end=self.uop + 1,
            iter_out=ITERATION_BITS,
            iter_in=ITERATION_BITS,
            dst_factor_out=self.acc,
            dst_factor_in=self.acc,
            src_factor_out=source,
            src_factor_in=source,
            **rest,
        )
