"""The VTA machine: upstream's vectors, each fault, both behaviours, and a naive oracle."""

import itertools
import json
import random
from pathlib import Path

import numpy as np
import pytest

from benchmarks.vta_layers import Layer, ListedSchedule
from stepwell.simulator.behaviour import Behaviour, Fault, FaultKind
from stepwell.simulator.commands import CommandQueue
from stepwell.simulator.machine import Machine
from stepwell.simulator.stream import serialised
from stepwell.targets.vta.assembly import assemble, disassemble
from stepwell.targets.vta.config import Memory, VtaConfig
from stepwell.targets.vta.encoding import Alu, Gemm, Transfer, encoding_of

FSIM, HARDWARE = Behaviour
DEFAULT = VtaConfig()
ENCODING = encoding_of(DEFAULT)
FLAGS = ["pop_prev_dep", "pop_next_dep", "push_prev_dep", "push_next_dep"]
VECTORS = Path(__file__).resolve().parents[2] / "shared/vta/vectors"
ONLY_FSIM = {1, 4, 7, 8, 15, 16}


def vector(number):
    if not VECTORS.is_dir():
        pytest.skip(f"upstream's vectors are not in {VECTORS}")
    (path,) = VECTORS.glob(f"{number:02}_*.npz")
    return np.load(path)


@pytest.mark.parametrize("number", range(1, 21))
def test_a_vector_decodes_to_its_fields_and_round_trips(number):
    case = vector(number)
    instructions = ENCODING.decode_stream(stream := case["insns"].tobytes())
    for instruction, expected in zip(instructions, json.loads(str(case["fields"])), strict=True):
        tokens = sum(expected.pop(flag) << bit for bit, flag in enumerate(FLAGS))
        assert instruction._asdict() == {**expected, "tokens": tokens}
    assert ENCODING.encode_stream(instructions) == stream
    assert ".raw" not in (text := disassemble(stream, DEFAULT))
    assert assemble(text, DEFAULT) == stream


@pytest.mark.parametrize("behaviour", Behaviour)
@pytest.mark.parametrize("number", range(1, 21))
def test_a_vector_reproduces_where_the_behaviours_agree(number, behaviour):
    case = vector(number)
    agrees, dram = behaviour is FSIM or number not in ONLY_FSIM, case["dram_in"]
    run = Machine(DEFAULT).run(case["insns"].tobytes(), dram, behaviour, checks=agrees)
    assert np.array_equal(dram, case["dram_out"]) == agrees
    assert run.counters == json.loads(str(case["profile"]))


def double_buffered(source):
    if source == "upstream":
        return vector(20)["insns"].tobytes(), vector(20)["dram_in"]
    queue = CommandQueue(DEFAULT)
    queue.capture_dram = True
    run = ListedSchedule(Layer("small", 8, 32, 32, 3, 1, 1, 1, (4, 8, 1), "oc", 0)).run(queue)
    return run.instructions, np.frombuffer(run.dram_image(), np.uint8)


def without(instructions, *flags):
    changed = list(instructions)
    for number, flag in flags:
        changed[number] = changed[number]._replace(tokens=changed[number].tokens & ~flag)
    return ENCODING.encode_stream(changed)


@pytest.mark.parametrize("source", ["upstream", "ours"])
def test_dropping_any_one_flag_is_reported(source):
    stream, dram = double_buffered(source)
    instructions, kinds = ENCODING.decode_stream(stream), set()
    for number, flag in itertools.product(range(len(instructions)), (1, 2, 4, 8)):
        if instructions[number].tokens & flag:
            with pytest.raises(Fault) as caught:
                Machine(DEFAULT).run(without(instructions, (number, flag)), dram.copy())
            kinds.add(caught.value.kind)
    assert {FaultKind.DEADLOCK, FaultKind.RACE} <= kinds


@pytest.mark.parametrize("behaviour", Behaviour)
@pytest.mark.parametrize("channel", ["l2c", "c2l", "c2s", "s2c"])
@pytest.mark.parametrize("source", ["upstream", "ours"])
def test_a_token_that_comes_too_early_is_a_race(source, channel, behaviour):
    """With one more token pushed first and popped last, each pop takes the one before its own."""
    stream, dram = double_buffered(source)
    *body, finish = disassemble(stream, DEFAULT).splitlines()
    sender, receiver = ({"l": "load", "c": "compute", "s": "store"}[c] for c in channel[::2])
    lines = [f"nop.{sender} push={channel}", *body, f"nop.{receiver} pop={channel}", finish]
    with pytest.raises(Fault, match=r"race: .* no token orders the two"):
        Machine(DEFAULT).run(assemble("\n".join(lines), DEFAULT), dram.copy(), behaviour)


def image(config=DEFAULT):
    """Micro-op 0 is all zeros, and micro-op 1 has `wgt` 1. Page 1 holds ones, and page 2 twos."""
    dram = np.zeros(4 * 4096, np.uint8)
    dram[4:8].view("<u4")[0] = 1 << encoding_of(config).micro_op_layout[2].offset
    dram[4096:8192], dram[8192:12288] = 1, 2
    return dram


def run(text, behaviour=FSIM, checks=True, config=DEFAULT):
    dram = image(config)
    Machine(config).run(assemble(text.replace(";", "\n"), config), dram, behaviour, checks)
    return dram


UOP = "load.uop cols=2;"
ACC = "load.uop cols=2; load.acc dram=64 cols=2;"
"""Two instructions, after which ACC[0] and ACC[1] hold 0x01010101."""
OPERANDS = "load.inp dram=256 cols=1; load.wgt dram=32 cols=2 push=l2c; nop.compute pop=l2c;"
"""Three instructions, after which each GEMM step adds 32."""
COPY = "alu.shr uops=0:1 imm=0;"
STORE = "nop.compute push=c2s; store dram=768 cols=1 pop=c2s push=s2c; finish pop=s2c"


@pytest.mark.parametrize("behaviour", Behaviour)
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "0: bad ending: the stream ends without a FINISH"),
        ("gemm; gemm", "1: bad ending: the stream ends without a FINISH"),
        ("gemm; finish; finish", "1: bad ending: FINISH must come last"),
        ("gemm; load.inp cols=1; finish", "1: bad ending: FINISH does not wait for it"),
        ("nop.store push=s2c; store cols=1; finish pop=s2c", "1: bad ending: .* from store"),
        ("gemm; gemm push=c2s; finish", "1: leftover token: .* c2s ends with 1"),
        ("gemm; finish pop=l2c,s2c", "1: deadlock: compute waits at 1 for a token in l2c and s2c"),
        (
            "nop.load pop=c2l push=l2c; gemm pop=l2c push=c2l; finish",
            "0: deadlock: load waits at 0 for a token in c2l; compute waits at 1",
        ),
        ("gemm; .raw 0x7; finish", "1: illegal instruction: its opcode is 7"),
        (".raw 0x108; finish", "0: illegal instruction: it sets pop_prev_dep"),
        (".raw 0x41; finish", "0: illegal instruction: it sets push_next_dep"),
        (f".raw {5 << 108 | 4:#x}; finish", "0: illegal instruction: its ALU opcode is 5"),
        (f".raw {1 << 80 | 4 << 7:#x}; finish", "0: illegal instruction: it loads memory type 4"),
        ("load.acc sram=2046 cols=1 xpad=1,1; finish", r"0: out of range: it reaches ACC\[2048\]"),
        ("load.uop dram=4095 cols=2; finish", "0: out of range: .* bytes 16380 to 16387"),
        ("store dram=1022 cols=1 rows=2 stride=2; finish", "0: out of range: .* DRAM"),
        ("store sram=2047 cols=2; finish", r"0: out of range: .*\[2048\]"),
        ("gemm uops=8191:8193; finish", r"0: out of range: it reaches UOP\[8192\]"),
        (f"{UOP} gemm.reset uops=0:1 loops=3,1 dst=1024,0; finish", r"1: out .* ACC\[2048\]"),
        (f"{UOP} gemm uops=0:1 loops=1,3 dst=0,1 src=0,1024; finish", r"1: out .* INP\[2048\]"),
        (f"{UOP} gemm uops=1:2 loops=1,2 dst=0,1 wgt=0,1023; finish", r"1: out .* WGT\[1024\]"),
        (f"{UOP} alu.add uops=0:1 loops=1,3 src=0,1024 imm=1; finish", r"1: out .* ACC\[2048\]"),
        ("gemm uops=0:8192 loops=16383,16383; finish", "0: out of range: it has .* steps"),
    ],
)
def test_a_fault_that_is_always_reported(text, message, behaviour):
    with pytest.raises(Fault, match=f"^VTA instruction {message}"):
        run(text, behaviour, checks=False)


SLOW = "gemm.reset uops=0:1 loops=1,2000 dst=0,1;"


@pytest.mark.parametrize("behaviour", Behaviour)
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gemm uops=0:1; finish", r"0: undefined read: it reads UOP\[0\]"),
        (f"{ACC} gemm uops=0:1; finish", r"2: undefined read: it reads INP\[0\]"),
        (f"{UOP} {OPERANDS} gemm uops=0:1; finish", r"4: undefined read: it reads ACC\[0\]"),
        (f"{ACC} alu.add uops=0:1 loops=1,2 dst=0,1 src=0,2; finish", r"2: undefined .* ACC\[2\]"),
        (STORE, r"1: undefined read: it reads (ACC|OUT)\[0\]"),
        (f"{ACC} {OPERANDS} gemm uops=0:2; finish", "5: accumulator hazard: its steps 0 and 1"),
        (f"{ACC} alu.add uops=0:1 loops=2,2 dst=0,1 imm=1; finish", "2: .* steps 0 and 2 both"),
        (f"{ACC} alu.shr uops=0:1 imm=32; finish", "2: undefined shift: it shifts by 32"),
        (f"{ACC} alu.shr uops=0:1; finish", "2: undefined shift: it shifts by 16843009"),
        # The loads are long done, or have not begun, but no token says so.
        (
            f"load.inp cols=1; load.wgt cols=1 push=l2c; {UOP} {SLOW} gemm uops=0:1;finish pop=l2c",
            r"4: race: instruction 4 \(compute\) reads INP\[0\], instruction 0 \(load\) writes",
        ),
        (
            f"load.inp sram=1 rows=99 cols=1; load.inp cols=1 push=l2c; {ACC} gemm uops=0:1;"
            "finish pop=l2c",
            r"4: race: instruction 4 \(compute\) reads INP\[0\], instruction 1 \(load\) writes",
        ),
        (
            f"{ACC} {COPY} nop.compute push=c2s; store dram=768 cols=1 pop=c2s push=s2c; {SLOW}"
            "finish pop=s2c",
            r"5: race: instruction 4 \(store\) reads (ACC|OUT)\[0\], instruction 5",
        ),
        (
            f"load.inp dram=766 rows=2 cols=1 stride=2 push=l2c; {ACC} {COPY} {STORE},l2c",
            r"5: race: instruction 0 \(load\) reads DRAM at 0x3000, instruction 5 \(store\)",
        ),
    ],
)
def test_a_fault_that_the_checks_find(text, message, behaviour):
    run(text, behaviour, checks=False)
    with pytest.raises(Fault, match=f"^VTA instruction {message}"):
        run(text, behaviour)


@pytest.mark.parametrize(
    "text",
    [
        f"load.inp dram=767 rows=2 cols=1 stride=2 push=l2c; {ACC} {COPY} {STORE},l2c",
        f"{UOP} gemm.reset uops=0:1 loops=5,3 dst=0,1 src=2047,0; finish",
        f"{ACC} alu.add uops=0:1 loops=1,2 dst=0,1 src=0,9 imm=1; {COPY} {COPY} finish",
        "gemm uops=8000:7000; alu.add uops=0:1 loops=0,5; load.acc sram=9999 cols=0; finish",
    ],
    ids=["rows that interleave", "three steps apart", "an unread source", "empty instructions"],
)
@pytest.mark.parametrize("behaviour", Behaviour)
def test_what_only_looks_like_a_fault(text, behaviour):
    run(text, behaviour)


def test_what_one_run_defines_the_next_may_read():
    machine, dram = Machine(DEFAULT), image()
    for text in (f"{ACC} finish", STORE):
        machine.run(assemble(text.replace(";", "\n"), DEFAULT), dram)
    assert dram[12288] == 1


JUNK = 0x55


@pytest.mark.parametrize(
    ("text", "fsim", "hardware"),
    [
        (ACC, 1, JUNK),
        (f"{ACC} {COPY} load.acc dram=128 cols=1;", 2, 1),
        (f"{ACC} {OPERANDS} gemm.reset uops=0:1;", 0, 33),
        (f"{ACC} {OPERANDS} gemm.reset uops=0:1; {COPY}", 0, 0),
        (f"{ACC} alu.mul uops=0:1 imm=3; {COPY}", 3, 1),
        (f"{ACC} load.acc_8bit dram=512 cols=1; {COPY}", 2, 1),
        (f"{ACC} alu.shr uops=0:1 imm=30;", 0, 4),
        (
            f"{ACC} {OPERANDS} load.wgt dram=16 cols=1 xpad=1,0 push=l2c; gemm uops=0:1 pop=l2c;",
            1,
            17,
        ),
        (
            f"{ACC} load.inp dram=256 cols=1; load.wgt dram=16 cols=2 stride=16 rows=2 push=l2c;"
            "load.wgt sram=1 dram=32 cols=1 push=l2c; load.uop dram=1 cols=1 xpad=1,0 pop=l2c;"
            "gemm uops=0:1 pop=l2c;",
            17,
            33,
        ),
        (f"{ACC} load.acc cols=0 xpad=1,0; {COPY}", 1, 0),
        (f"{ACC} {OPERANDS} gemm uops=0:1 loops=1,4;", 1 + 4 * 32, 1 + 2 * 32),
    ],
    ids=[
        "source of a store",
        "load then store",
        "reset then store",
        "reset then copy",
        "multiply",
        "8-bit load",
        "wide shift",
        "padded weights",
        "padded micro-ops",
        "only padding",
        "hazard",
    ],
)
def test_where_the_behaviours_differ(text, fsim, hardware):
    assert [run(text + STORE, b, checks=False)[12288] for b in Behaviour] == [fsim, hardware]


@pytest.mark.parametrize("text", ["", "gemm.reset uops=0:1;", f"{COPY} alu.mul uops=0:1 imm=1;"])
def test_only_the_hardware_can_store_what_is_not_a_result(text):
    run(ACC + text + STORE)
    with pytest.raises(Fault, match=r"undefined read: it reads OUT\[0\]"):
        run(ACC + text + STORE, HARDWARE)


@pytest.mark.parametrize("change", [{"memory_type": 3}, {"x_pad_0": 1}])
def test_only_fsim_looks_at_the_type_and_padding_of_a_store(change):
    store = Transfer(1, 5, Memory.OUT, 0, 768, 1, 1, 1)._replace(**change)
    raw = int.from_bytes(ENCODING.encode(store), "little")
    text = f"{ACC} {COPY} nop.compute push=c2s; .raw {raw:#x}; finish pop=s2c"
    assert run(text, HARDWARE)[12288] == 1
    with pytest.raises(Fault, match=r"4: illegal instruction: .*STORE"):
        run(text)


def test_the_hardware_reads_a_narrower_source_index():
    config = VtaConfig(log_inp_buff_size=14)
    weights = "load.wgt sram=2 dram=16 cols=1 push=l2c;"
    text = f"{ACC} {OPERANDS} {weights} gemm uops=1:2 pop=l2c; {STORE}"
    assert [run(text, b, config=config)[12288] for b in Behaviour] == [33, 17]


@pytest.mark.parametrize(
    ("stream", "most", "message"),
    [
        (
            lambda n: "gemm pop=l2c;" + "gemm;" * (n - 1) + "nop.load push=l2c; finish",
            512,
            "fetch waits at 512",
        ),
        (
            lambda n: (
                "nop.load push=l2c;" * n + "nop.load pop=c2l push=l2c;"
                "gemm pop=l2c push=c2l;" + "gemm pop=l2c;" * n + "finish"
            ),
            1024 + 512,
            "load waits at 1024 for room in l2c",
        ),
    ],
)
def test_only_the_hardware_has_bounded_queues(stream, most, message):
    run(stream(most), HARDWARE)
    run(stream(most + 1))
    with pytest.raises(Fault, match=f"deadlock: .*{message}"):
        run(stream(most + 1), HARDWARE)


def signed(value, bits):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


class Oracle:
    """One value at a time, in Python's integers, in the order of the stream."""

    def __init__(self, config, hardware, dram):
        self.config, self.hardware, self.dram = config, hardware, bytearray(dram)
        self.srams = {memory: {} for memory in Memory}

    def load(self, i):
        memory = Memory(i.memory_type)
        size, bits = self.config.element_bytes(memory), self.config.lane_bits(memory)
        rows = range(-i.y_pad_0, i.y_size + i.y_pad_1)
        for k, (y, x) in enumerate(
            itertools.product(rows, range(-i.x_pad_0, i.x_size + i.x_pad_1))
        ):
            at, inside = (
                (i.dram_base + y * i.x_stride + x) * size,
                0 <= y < i.y_size and 0 <= x < i.x_size,
            )
            whole = int.from_bytes(self.dram[at : at + size], "little") if inside else 0
            values = [signed(whole >> shift, bits) for shift in range(0, 8 * size, bits)]
            self.srams[memory][i.sram_base + k] = values

    def store(self, i):
        size, bits = self.config.element_bytes(Memory.OUT), self.config.lane_bits(Memory.OUT)
        sram = self.srams[Memory.OUT if self.hardware else Memory.ACC]
        for k, (y, x) in enumerate(itertools.product(range(i.y_size), range(i.x_size))):
            whole = sum(v % (1 << bits) << n * bits for n, v in enumerate(sram[i.sram_base + k]))
            at = (i.dram_base + y * i.x_stride + x) * size
            self.dram[at : at + size] = whole.to_bytes(size, "little")

    def steps(self, i):
        acc, inp = (self.config.index_bits(memory) for memory in (Memory.ACC, Memory.INP))
        source = inp if self.hardware else max(acc, inp)
        for a, b, u in itertools.product(
            range(i.iter_out), range(i.iter_in), range(i.uop_bgn, i.uop_end)
        ):
            (word,) = self.srams[Memory.UOP][u]
            w = a * i.wgt_factor_out + b * i.wgt_factor_in if isinstance(i, Gemm) else 0
            yield (
                word % (1 << acc) + a * i.dst_factor_out + b * i.dst_factor_in,
                (word >> acc) % (1 << source) + a * i.src_factor_out + b * i.src_factor_in,
                (word >> acc + source) + w,
            )

    def compute(self, i):
        acc, bits, block = (
            self.srams[Memory.ACC],
            self.config.lane_bits(Memory.ACC),
            self.config.block,
        )
        history = [dict(acc)] * 3
        for d, s, w in self.steps(i):
            old = history[-3][d] if self.hardware else acc[d]
            if isinstance(i, Gemm):
                x, y = self.srams[Memory.INP][s], self.srams[Memory.WGT][w]
                new = [
                    value
                    + sum(x[n - n % block + k] * y[n % block * block + k] for k in range(block))
                    for n, value in enumerate(old)
                ]
            else:
                operands = [i.imm] * len(old) if i.use_imm else acc[s]
                new = [
                    [min(a, b), max(a, b), a + b, None, a * b][i.alu_opcode]
                    if i.alu_opcode != 3
                    else (a >> b if b >= 0 else a << -b)
                    for a, b in zip(old, operands, strict=True)
                ]
            self.srams[Memory.OUT][d] = new = [signed(value, bits) for value in new]
            acc[d] = [0] * len(new) if isinstance(i, Gemm) and i.reset_reg else new
            history.append(dict(acc))

    def execute(self, i):
        (self.compute if i.opcode > 1 else self.store if i.opcode else self.load)(i)


USED = 16
"""How many elements of each SRAM a random stream uses."""


def random_case(config, hardware, noise):
    """Instructions without tokens, and DRAM. Every bit of ACC is stored at the end."""
    dram = bytearray(noise.randbytes(1 << 17))
    micro_ops = [(0, 0, 0)] + [[noise.randrange(8) for _ in range(3)] for _ in range(USED - 1)]
    dram[: 4 * USED] = encoding_of(config, narrow_source=hardware).encode_micro_ops(micro_ops)
    acc_bits, out_bits = config.lane_bits(Memory.ACC), config.lane_bits(Memory.OUT)
    copy = Alu(uop_end=1, iter_in=USED, dst_factor_in=1, alu_opcode=3, use_imm=1)
    stream = [Transfer(0, 0, memory, 0, 0, 1, USED, USED) for memory in range(4)] + [copy]
    outputs = itertools.count((1 << 16) // config.element_bytes(Memory.OUT), USED)

    def pick(*limits):
        return [noise.randrange(limit) for limit in limits]

    for _ in range(30):
        first = noise.randrange(USED - 4)
        nest = [first, first + noise.randint(1, 4), noise.randint(1, 3), noise.randint(1, 3)]
        shape = [noise.randint(1, 2), noise.randint(1, 3), noise.randrange(5)]
        if (kind := noise.randrange(7)) == 0:
            memory = noise.choice([Memory.INP, Memory.ACC, Memory.WGT])
            pads = pick(*[1 if hardware and memory is Memory.WGT else 2] * 3, 1)
            stream.append(Transfer(0, 0, memory, *pick(1, 20), *shape, *pads))
        elif kind == 1:
            stream.append(Transfer(1, 0, Memory.OUT, noise.randrange(8), next(outputs), *shape))
        elif kind < 5:
            stream.append(Gemm(2, 0, noise.random() < 0.2, *nest, *pick(*[3] * 6)))
        else:
            # Which steps the hardware's ALU loses is modelled only where no source is written.
            opcode = noise.randrange(4 if hardware else 5)
            use_imm = hardware or opcode == 3 or noise.random() < 0.3
            imm = noise.randint(-3, 3) if opcode == 3 else noise.randint(-32768, 32767)
            stream.append(Alu(4, 0, 0, *nest, *pick(*[3] * 4), opcode, use_imm, imm))
    stream.append(copy)
    for _ in range(acc_bits // out_bits):
        stream.append(Transfer(1, 0, Memory.OUT, 0, next(outputs), 1, USED, USED))
        stream += [copy._replace(imm=min(8, out_bits))] * max(1, out_bits // 8)
    return stream, dram


def small(block, batch=0, inp=3, wgt=3, acc=5):
    """A configuration whose INP is shallower than its ACC."""
    tile = block + batch - 3
    return VtaConfig(
        "sim",
        "0",
        inp,
        wgt,
        acc,
        batch,
        block,
        8,
        tile + inp + 5,
        2 * block + wgt + 2,
        tile + acc + 6,
    )


@pytest.mark.parametrize("behaviour", Behaviour)
@pytest.mark.parametrize(
    "config",
    [
        DEFAULT,
        small(3),
        small(5),
        small(3, batch=1),
        small(3, inp=2, wgt=1),
        small(3, inp=0, wgt=0, acc=3),
        small(2, inp=1, wgt=2, acc=4),
        small(2, batch=2, inp=4, wgt=4),
        small(1, inp=5, wgt=5, acc=6),
    ],
    ids=lambda config: config.name,
)
def test_random_streams_agree_with_a_naive_oracle(config, behaviour):
    for seed in range(2 if config.block > 8 else 6):
        stream, dram = random_case(config, behaviour is HARDWARE, random.Random(seed))
        oracle = Oracle(config, behaviour is HARDWARE, dram)
        for instruction in stream:
            oracle.execute(instruction)
        (closed := serialised(stream)).close()
        code = encoding_of(config).encode_stream(closed.instructions)
        Machine(config).run(code, np.frombuffer(dram, np.uint8), behaviour, checks=False)
        np.testing.assert_array_equal(dram, oracle.dram, f"seed {seed}")


def test_a_long_sum_of_extreme_values_is_exact():
    """A kernel that is cut into pieces, with odd sums far beyond what float32 holds."""
    dram, steps = image(), 401 * 401
    dram[4096:12288] = 127
    dram[4096] = 126
    text = f"{UOP} {OPERANDS} gemm.reset uops=0:1; gemm uops=0:1 loops=401,401; {STORE}"
    Machine(DEFAULT).run(assemble(text.replace(";", "\n"), DEFAULT), dram, checks=False)
    assert dram[12288] == steps * 127 * (15 * 127 + 126) % 256
