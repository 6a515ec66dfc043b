"""The cycle model: its frozen constants, its error against the board, and how modules overlap."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks import vta_fit
from benchmarks.vta_layers import CONFIG, LAYERS, ListedSchedule, listed_run, listed_stream_cycles
from stepwell.simulator.behaviour import Behaviour
from stepwell.simulator.commands import CommandQueue
from stepwell.simulator.machine import Machine
from stepwell.targets.vta.assembly import assemble
from stepwell.targets.vta.config import Memory, Queue, VtaConfig
from stepwell.targets.vta.cycles import CYCLES, CycleModel

PAGE = Path(__file__).parent.parent / "docs/simulator.md"


def run(text, config=CONFIG):
    return Machine(config).run(assemble(text, config), np.zeros(1 << 16, np.uint8), checks=False)


def test_the_constants_are_frozen_where_the_fit_left_them():
    assert CycleModel(1000, 10, 44, 2.16) == CYCLES
    errors = {model: vta_fit.rms_error(LAYERS, model) for model in vta_fit.neighbours(CYCLES)}
    assert min(errors, key=errors.get) == CYCLES


@pytest.mark.parametrize("layer", LAYERS, ids=lambda layer: layer.name)
def test_each_layer_is_near_the_board_as_the_docs_say(layer):
    ms = listed_stream_cycles(layer) / 100_000
    error = ms / layer.board_ms - 1
    assert abs(error) < 0.06
    row = f"| {layer.name} | {layer.board_ms:.3f} | {ms:.3f} | {error:+.1%} |"
    assert row in PAGE.read_text("utf-8")


def test_the_listed_streams_give_the_counters_that_upstream_published():
    published = {"inp_load_nbytes": 5549568, "wgt_load_nbytes": 12763136, "gemm_counter": 6623232}
    for name, total in published.items():
        assert sum(layer.uses * listed_run(layer).counters[name] for layer in LAYERS) == total


@pytest.mark.parametrize("layer", [LAYERS[k] for k in (1, 2, 3, 9)], ids=lambda layer: layer.name)
def test_a_listed_stream_is_a_correct_convolution(layer):
    schedule, queue, random = ListedSchedule(layer), CommandQueue(CONFIG), np.random.default_rng(0)
    n, k, step = layer.out_size, layer.kernel, layer.stride
    data = schedule.data.array.view(np.int8).reshape(-1, layer.size, layer.size, 16)
    weights = schedule.weights.array.view(np.int8).reshape(-1, len(data), k, k, 16, 16)
    bias = schedule.bias.array.view(np.int32).reshape(-1, 1, 1, 16)
    for array in (data, weights, bias):
        array[:] = random.integers(-30, 31, array.shape)
    queue.behaviour, queue.checks = Behaviour.HARDWARE, True
    schedule.run(queue)
    padded = np.pad(data, [(0, 0), (layer.pad,) * 2, (layer.pad,) * 2, (0, 0)]).astype(float)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (k, k), (1, 2))[:, ::step, ::step]
    sums = np.einsum("chwiyx,dcyxoi->dhwo", windows, weights, optimize=True).astype(int)
    result = schedule.output.array.reshape(-1, n, n, 16)
    np.testing.assert_array_equal(result, np.clip((sums >> 8) + bias, 0, 127))


def test_each_instruction_takes_what_the_cost_functions_say():
    result = run("""
        load.acc cols=5 rows=3 xpad=1,0
        gemm.reset uops=0:2 loops=3,4
        alu.add uops=0:1 loops=1,7 imm=1
        finish
    """)
    durations = [span.end - span.start for span in result.timeline]
    assert durations == [10 + 3 * (44 + 5 * 8) + 3, 10 + 24, 10 + 2 * 7, 10]
    load = CYCLES.dma_cycles(CONFIG, Memory.ACC, 3, 5, pads=3)
    assert durations[:3] == [load, CYCLES.gemm_cycles(24), CYCLES.alu_cycles(7)]
    assert result.cycles == CYCLES.run_overhead + sum(durations)
    assert result.busy == {Queue.LOAD: 0, Queue.COMPUTE: sum(durations), Queue.STORE: 0}


def test_modules_overlap_unless_a_token_orders_them():
    text = "load.inp cols=1000 push=l2c\ngemm uops=0:1 loops=1,3000 {}\nfinish {}"
    together, in_turn = run(text.format("", "pop=l2c")), run(text.format("pop=l2c", ""))
    assert in_turn.cycles - together.cycles == CYCLES.dma_cycles(CONFIG, Memory.INP, 1, 1000)
    assert together.utilisation == 3000 / together.cycles


def test_transfers_share_the_port():
    result = run("load.inp cols=1000 push=l2c\nstore cols=100 push=s2c\nfinish pop=l2c,s2c")
    load, store, _ = result.timeline
    assert (load.end - load.start, store.end - store.start) == (54 + 2000 + 200, 54 + 2 * 200)
    assert result.dram_bytes == 1100 * 16


def test_the_board_sets_the_bus_and_the_clock():
    pynq, ultra96 = (run("load.acc cols=100\nfinish", VtaConfig(t)) for t in ("pynq", "ultra96"))
    assert pynq.cycles - ultra96.cycles == 100 * (8 - 4)
    assert (pynq.seconds, ultra96.seconds) == (pynq.cycles / 100e6, ultra96.cycles / 333e6)
