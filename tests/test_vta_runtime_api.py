"""VTA's C runtime API, called through its native addresses, and device memory."""

import ctypes
import itertools
import re
import signal

import numpy as np
import pytest

from stepwell.simulator import commands
from stepwell.simulator.device import DRAM, Behaviour, Simulator
from stepwell.simulator.dram import Dram
from stepwell.simulator.machine import Machine
from stepwell.support.errors import RunError
from stepwell.targets.vta.assembly import disassemble
from stepwell.targets.vta.config import AluOpcode, Memory, Queue, VtaConfig

LOAD, COMPUTE, STORE = Queue
FINIT = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
CLOSING = ["nop.store push=s2c", "nop.load push=l2c", "nop.compute pop=l2c,s2c", "finish"]

# Written out from the C header, in `p`ointers, `z` for size_t, `u`int32_t, `i`nt and `v`oid.
PROTOTYPES = {
    "BufferAlloc": "p z",
    "BufferFree": "v p",
    "BufferCopy": "v pzpzzi",
    "TLSCommandHandle": "p ",
    "RuntimeShutdown": "v ",
    "BufferCPUPtr": "p pp",
    "ReadBarrier": "v ppuuu",
    "WriteBarrier": "v ppuuu",
    "SetDebugMode": "v pi",
    "LoadBuffer2D": "v ppuuuuuuuuuu",
    "StoreBuffer2D": "v puupuuuu",
    "PushGEMMOp": "i pppi",
    "PushALUOp": "i pppi",
    "UopLoopBegin": "v uuuu",
    "UopLoopEnd": "v ",
    "UopPush": "v uuuuuuui",
    "DepPush": "i pii",
    "DepPop": "i pii",
    "Synchronize": "v pu",
}
TYPES = {
    "p": ctypes.c_void_p,
    "z": ctypes.c_size_t,
    "u": ctypes.c_uint32,
    "i": ctypes.c_int,
    "v": None,
}


class Host:
    """Stands for compiled code."""

    def __init__(self, config=None):
        self.simulator, self.runs = Simulator(config or VtaConfig()), []
        self.simulator.on_run = self.runs.append
        for name, prototype in PROTOTYPES.items():
            function = ctypes.CFUNCTYPE(*(TYPES[letter] for letter in prototype.replace(" ", "")))
            setattr(self, name, function(self.simulator.symbols[f"VTA{name}"]))
        self.cmd, self.buffer = self.TLSCommandHandle(), DRAM.allocate(4096)

    def load(self, memory, count=1, offset=0, sram=0, pads=(0, 0, 0, 0), buffer=None):
        handle = buffer or self.buffer.handle
        self.LoadBuffer2D(self.cmd, handle, offset, count, 1, count, *pads, sram, memory)

    def push(self, sender, receiver):
        return self.DepPush(self.cmd, sender, receiver)

    def pop(self, sender, receiver):
        return self.DepPop(self.cmd, sender, receiver)

    def kernel(self, body, mode=0, slot=None, signature=None):
        def finit(pointer):
            body()
            return 0

        slot = ctypes.c_void_p() if slot is None else slot
        value = (None, 0) if signature is None else (ctypes.byref(ctypes.c_int(signature)), 4)
        return (self.PushALUOp if mode else self.PushGEMMOp)(
            ctypes.byref(slot), FINIT(finit), *value
        )

    def uop(self, dst=0, mode=0, reset=0, opcode=0, imm=None):
        self.UopPush(mode, reset, dst, 0, 0, opcode, imm is not None, imm or 0)

    def looped(self, *loops, **uop):
        for loop in loops:
            self.UopLoopBegin(*loop)
        self.uop(**uop)
        for _ in loops:
            self.UopLoopEnd()

    def synchronize(self):
        self.Synchronize(self.cmd, 1 << 31)
        self.simulator.raise_pending()

    def listing(self):
        """Run the stream, and give it as text without numbers and DRAM addresses."""
        self.synchronize()
        text = disassemble(self.runs[-1].instructions, self.simulator.config)
        return [" ".join(re.sub(r"dram=\d+", "", line).split()[1:]) for line in text.splitlines()]

    def add(self, source, result, tiles):
        """result = source + 5, a tile at a time, with two tiles in flight."""
        slot = ctypes.c_void_p()
        self.push(STORE, COMPUTE), self.push(STORE, COMPUTE)
        for tile in range(tiles):
            half = tile % 2
            self.pop(STORE, COMPUTE)
            self.load(Memory.ACC, offset=tile, sram=half, buffer=source)
            self.kernel(lambda d=half: self.uop(d, 1, opcode=AluOpcode.ADD, imm=5), 1, slot, half)
            self.push(COMPUTE, STORE), self.pop(COMPUTE, STORE)
            self.StoreBuffer2D(self.cmd, half, Memory.OUT, result, tile, 1, 1, 1)
            self.push(STORE, COMPUTE)
        self.pop(STORE, COMPUTE), self.pop(STORE, COMPUTE)
        self.synchronize()


@pytest.fixture
def host():
    return Host()


def adds_five(host, tiles=12):
    values, result = np.arange(16 * tiles, dtype=np.int32), np.zeros(16 * tiles, np.uint8)
    source, output = host.BufferAlloc(values.nbytes), host.BufferAlloc(result.nbytes)
    host.simulator.checks = True
    host.BufferCopy(values.ctypes.data, 0, source, 0, values.nbytes, 1)
    host.ReadBarrier(host.cmd, source, 32, 0, len(values))
    host.add(source, output, tiles)
    host.WriteBarrier(host.cmd, output, 8, 0, len(values))
    host.BufferCopy(output, 0, result.ctypes.data, 0, result.nbytes, 2)
    host.BufferFree(source), host.BufferFree(output)
    host.simulator.raise_pending()
    np.testing.assert_array_equal(result, (values + 5).astype(np.uint8))


@pytest.mark.parametrize("behaviour", Behaviour)
def test_a_double_buffered_sum_and_its_counters(host, behaviour):
    host.simulator.behaviour = behaviour
    adds_five(host), adds_five(host)
    assert host.simulator.counters["alu_counter"] == 24 == 2 * host.runs[0].counters["alu_counter"]
    host.simulator.clear_counters()
    assert not any(host.simulator.counters.values())


def test_a_full_stream_synchronises_by_itself_with_tokens_in_flight(host, monkeypatch):
    monkeypatch.setattr(commands, "MAX_RUN_BYTES", 20 * 16)
    adds_five(host)
    assert len(host.runs) > 3


def test_serialising_leaves_no_overlap(host):
    def overlaps():
        spans = [span for span in host.runs[-1].timeline if not span.kind.startswith("nop")]
        return any(a.end > b.start for a, b in itertools.pairwise(spans))

    adds_five(host)
    assert overlaps()
    host.SetDebugMode(host.cmd, 32)
    adds_five(host)
    assert not overlaps()


def test_debug_flags_print(host, capsys):
    host.SetDebugMode(host.cmd, 2 | 4)
    adds_five(host)
    assert re.search(
        r"micro-op 1: dst=1 .*\d+: alu.add .* imm=5", capsys.readouterr().out, re.DOTALL
    )


def test_a_captured_run_replays_from_a_small_image(host):
    host.simulator.capture_dram = True
    far = DRAM.allocate(1 << 28), DRAM.allocate(1 << 28)
    far[0].array.view(np.int32)[:64] = range(64)
    host.add(far[0].handle, far[1].handle, 4)
    (run,) = host.runs
    image = np.frombuffer(run.dram_image(), np.uint8).copy()
    assert len(image) < 8192 and far[1].array[:64].tobytes() not in image.tobytes()
    replay = Machine(VtaConfig()).run(run.instructions, image)
    assert bytes(range(5, 69)) in image.tobytes()
    assert (replay.counters, replay.cycles) == (run.counters, run.cycles)


def test_where_tokens_go(host):
    host.load(Memory.INP, pads=(1, 2, 3, 4))
    host.push(LOAD, COMPUTE), host.push(LOAD, COMPUTE), host.push(LOAD, COMPUTE)
    host.pop(LOAD, COMPUTE), host.pop(LOAD, COMPUTE)
    host.load(Memory.ACC)
    host.push(COMPUTE, LOAD), host.push(COMPUTE, STORE)
    host.pop(LOAD, COMPUTE), host.push(COMPUTE, LOAD)
    host.pop(COMPUTE, LOAD), host.pop(COMPUTE, STORE), host.pop(COMPUTE, LOAD)
    assert host.listing() == [
        "load.inp sram=0 cols=1 ypad=2,4 xpad=1,3 push=l2c",
        "nop.load push=l2c",
        "nop.load push=l2c",
        "nop.compute pop=l2c",
        "load.acc sram=0 cols=1 pop=l2c push=c2l,c2s",
        "nop.compute pop=l2c",
        "nop.compute push=c2l",
        "nop.load pop=c2l",
        "nop.store pop=c2s push=s2c",
        "nop.load pop=c2l",
        *CLOSING[1:],
    ]


def test_a_lone_loop_is_outer_for_gemm_and_inner_for_alu(host):
    host.kernel(lambda: host.looped((4, 1, 2, 3)))
    host.kernel(lambda: host.looped((4, 1, 2, 0), mode=1, opcode=1, imm=-7), 1)
    host.kernel(lambda: host.looped((2, 4, 5, 6), (3, 1, 2, 3), reset=1))
    assert host.listing()[1:6:2] == [
        "gemm uops=0:1 loops=4,1 dst=1,0 src=2,0 wgt=3,0",
        "alu.max uops=1:2 loops=1,4 dst=0,1 src=0,2 imm=-7",
        "gemm.reset uops=2:3 loops=2,3 dst=4,1 src=5,2 wgt=6,3",
    ]


def test_a_kernel_is_recorded_once_for_each_signature_and_for_good():
    slot, recorded = ctypes.c_void_p(), []
    for config in (VtaConfig(), VtaConfig(log_batch=1)):
        host = Host(config)
        for signature in (0, 98, 0, None):
            body = lambda host=host, s=signature: (recorded.append(s), host.uop())  # noqa: E731
            assert host.kernel(body, slot=slot, signature=signature) == 0
        assert [line.split()[0] for line in host.listing()].count("load.uop") == 3
    assert recorded == [0, 98, None]


def test_the_micro_op_cache_wraps_evicts_and_empties():
    host = Host(VtaConfig(log_uop_buff_size=5))
    slot, host.simulator.checks = ctypes.c_void_p(), True
    for k in (0, 1, 0, 2, 1, 0):
        body = lambda k=k: [host.uop(3 * k + n, reset=1) for n in range(3)]  # noqa: E731
        host.kernel(body, slot=slot, signature=k)
    host.push(COMPUTE, STORE), host.pop(COMPUTE, STORE)
    host.StoreBuffer2D(host.cmd, 0, Memory.OUT, host.buffer.handle, 0, 9, 1, 9)
    places = [re.search(r"(sram|uops)=\d+", line)[0] for line in host.listing()[:10]]
    assert (
        " ".join(places) == "sram=0 uops=0 sram=3 uops=3 uops=0 sram=0 uops=0 uops=3 sram=3 uops=3"
    )
    host.kernel(None, slot=slot, signature=0)
    assert host.listing()[0] == "load.uop sram=0 cols=3"


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda h: h.push(LOAD, STORE), "VTADepPush: no tokens go from queue 1 to 3"),
        (lambda h: h.pop(2, 2), "VTADepPop: no tokens go"),
        (lambda h: h.pop(LOAD, COMPUTE), "deadlock"),
        (lambda h: h.DepPush(None, 1, 2), "cmd is 0x0"),
        (lambda h: h.SetDebugMode(h.cmd, 64), "flags is 64"),
        (lambda h: h.load(6), "memory_type is 6"),
        (lambda h: h.load(Memory.INP, pads=(16, 0, 0, 0)), "instruction 0: .* x_pad_0 is 16"),
        (lambda h: h.load(Memory.WGT, 2, 15), "elements 15 to 16 of a buffer that holds 16"),
        (lambda h: h.load(Memory.INP, offset=-1), "out of range"),
        (lambda h: h.load(Memory.INP, buffer=h.buffer.array.ctypes.data), "not the handle"),
        (lambda h: h.load(Memory.INP, buffer=DRAM.allocate(16).handle), "not the handle"),
        (lambda h: h.BufferFree(h.buffer.handle), "not a live buffer from VTABufferAlloc"),
        (lambda h: (h.load(2, buffer=(b := h.BufferAlloc(16))), h.BufferFree(b)), "yet to run"),
        (lambda h: h.BufferAlloc(1 << 32), "out of device memory"),
        (lambda h: h.BufferCopy(b"ab", 0, h.buffer.handle, 4095, 2, 1), "2 bytes at 4095"),
        (lambda h: h.BufferCopy(b"ab", 0, h.buffer.handle, 0, 2, 2), "not a host pointer"),
        (lambda h: h.BufferCopy(b"ab", 0, h.buffer.handle, 0, 2, 3), "kind is 3"),
        (lambda h: h.uop(), "VTAUopPush: only the finit"),
        (lambda h: h.kernel(lambda: None), "at least one micro-op"),
        (lambda h: h.kernel(lambda: h.looped(*[(2, 1, 0, 0)] * 3)), "at most two loops"),
        (lambda h: h.kernel(lambda: (h.uop(), h.looped((2, 1, 0, 0)))), "open before"),
        (lambda h: h.kernel(lambda: (h.looped((2, 1, 0, 0)), h.uop())), "inside all"),
        (lambda h: h.kernel(lambda: (h.UopLoopBegin(2, 1, 0, 0), h.uop())), "leaves a loop open"),
        (lambda h: h.kernel(h.UopLoopEnd), "no loop is open"),
        (lambda h: h.kernel(lambda: h.push(1, 2)), "finit may only"),
        (lambda h: h.kernel(lambda: h.uop(mode=1)), "mode is 1"),
        (lambda h: h.kernel(lambda: (h.uop(), h.uop(1, reset=1))), "reset_out is 1, and 0"),
        (lambda h: h.kernel(lambda: [h.uop(d) for d in (0, 1, 0)]), "hazard: micro-op 2"),
        (lambda h: h.kernel(lambda: [h.uop(d % 9) for d in range(8193)]), "UOP holds 8192"),
        (lambda h: h.kernel(lambda: h.uop(2048)), "dst_idx is 2048"),
        (lambda h: h.kernel(lambda: h.uop(mode=1, imm=40000), 1), "imm is 40000"),
        (lambda h: h.kernel(lambda: h.looped((16384, 0, 0, 0))), "iter_out is 16384"),
        (lambda h: h.kernel(h.uop, signature=99), "expected 0 to 98"),
        (lambda h: h.kernel(h.uop, slot=ctypes.c_void_p(1)), "must start as null"),
    ],
)
def test_misuse_is_raised_later_and_leaves_an_empty_queue(host, misuse, message):
    misuse(host)
    with pytest.raises(RunError, match=message):
        host.synchronize()
    assert not host.runs
    assert host.listing() == CLOSING


def test_after_a_failure_only_memory_still_works(host):
    slot = ctypes.c_void_p()
    assert host.kernel(lambda: (host.uop(), host.uop(1, mode=1)), slot=slot) != 0
    assert host.push(LOAD, STORE) != 0 and host.simulator.failed
    assert host.BufferCPUPtr(host.cmd, host.buffer.handle) == host.buffer.array.ctypes.data
    assert host.BufferCPUPtr(host.cmd, 0x1234) == 0x1234
    with pytest.raises(RunError, match="mode is 1"):
        host.synchronize()
    host.kernel(lambda: (host.uop(), host.uop(1)), slot=slot)
    assert host.listing()[1] == "gemm uops=0:2"


@pytest.mark.parametrize("when", ["between calls", "in a run"])
def test_an_interrupt_waits_for_the_native_code_to_return(host, when):
    previous, returned = signal.signal(signal.SIGINT, signal.default_int_handler), []
    host.simulator.on_run = lambda run: (signal.raise_signal(signal.SIGINT), returned.append(run))
    try:
        with pytest.raises(KeyboardInterrupt), host.simulator.native_call():
            if when == "between calls":
                signal.raise_signal(signal.SIGINT)
            host.Synchronize(host.cmd, 0)
            returned.append(True)
        assert returned == [True] and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)


def test_device_memory_is_reused_once_no_view_is_left():
    dram = Dram(capacity=4 * 4096)
    first, second, third = (dram.allocate(size) for size in (0, 1, 4096))
    assert [buffer.address for buffer in (first, second, third)] == [4096, 8192, 12288]
    handle, view = third.handle, third.array[16:].view(np.int32)
    view[:] = 1
    del second, third
    with pytest.raises(RunError, match="out of device memory"):
        dram.allocate(8192)
    assert dram.find(handle).array[16] == 1
    del view
    again = dram.allocate(8192)
    assert again.address == 8192 and not again.array.any() and dram.find(handle) is None
