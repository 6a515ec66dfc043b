"""Measuring each kernel call, and the most that this machine can do with the same instructions."""

import statistics
import time
from collections import Counter

import numpy as np

from stepwell._building import build
from stepwell.dialects.text import parse_module
from stepwell.lowering.pipelines import Options
from stepwell.runtime.executable import Instance
from stepwell.runtime.profile import trace_run
from stepwell.runtime.timing import measure
from stepwell.targets.target import CpuTarget

PEAK_STEPS = 1 << 15
_TASKS_PER_THREAD = 8
_PEAK_REPEATS = 40
_FEWEST_RUNS, _MOST_RUNS, _SECONDS = 5, 200, 1.0

_PEAK_LOOP = """
func.func @main(%x: {buffer}, %c: !tir.buffer<2x{lanes}xf32>, %y: {buffer})
    attributes {{stepwell.inputs = ["x", "c"], stepwell.outputs = ["y"]}} {{
  tir.for %task in 0 to {tasks} parallel {{
    %sums = tir.alloc : !tir.buffer<{sums}x{lanes}xf32>
    %scale = tir.load %c[0, lane] : {vector}
    %shift = tir.load %c[1, lane] : {vector}
    tir.for %i in 0 to {sums} unroll {{
      %first = tir.load %x[%task, %i, lane] : {vector}
      tir.store %first, %sums[%i, lane]
    }}
    tir.for %step in 0 to {steps} {{
      tir.for %j in 0 to {sums} unroll {{
        %old = tir.load %sums[%j, lane] : {vector}
        %product = arith.mulf %old, %scale : {vector}
        %new = arith.addf %product, %shift : {vector}
        tir.store %new, %sums[%j, lane]
      }}
    }}
    tir.for %k in 0 to {sums} unroll {{
      %last = tir.load %sums[%k, lane] : {vector}
      tir.store %last, %y[%task, %k, lane]
    }}
  }}
  func.return
}}
"""


def peak_loop(target: CpuTarget, threads: int) -> str:
    """TIR that does `PEAK_STEPS` multiply-adds on each element, in nearly all of the registers."""
    tasks, sums, lanes = threads * _TASKS_PER_THREAD, target.vector_registers - 4, target.lanes(4)
    return _PEAK_LOOP.format(
        tasks=tasks,
        sums=sums,
        lanes=lanes,
        steps=PEAK_STEPS,
        buffer=f"!tir.buffer<{tasks}x{sums}x{lanes}xf32>",
        vector=f"vector<{lanes}xf32>",
    )


def measure_peak(target: CpuTarget, threads: int) -> float:
    """Float32 operations a second, in the best of many short runs."""
    executable = build(parse_module(peak_loop(target, threads)), {}, Options(target.text)).load()
    instance = Instance(executable, threads)
    for tensor in executable.inputs:
        instance.set_input(tensor.name, np.ones(tensor.dims, tensor.dtype))
    seconds = measure(instance.run, 1, _PEAK_REPEATS).min
    return 2 * PEAK_STEPS * instance.output(0).size / seconds


def fill_inputs(instance: Instance) -> None:
    generator = np.random.default_rng(0)
    for tensor in instance.executable.inputs:
        if tensor.dtype.kind == "f":  # the others stay zero, which is a valid index
            instance.set_input(tensor.name, generator.uniform(-1, 1, tensor.dims))


def measure_calls(instance: Instance) -> tuple[list[float], int]:
    """The median seconds of each call, and how many runs were timed."""
    fill_inputs(instance)
    instance.run_unchecked()
    runs, end = list[list[float]](), time.perf_counter() + _SECONDS
    while len(runs) < _FEWEST_RUNS or (len(runs) < _MOST_RUNS and time.perf_counter() < end):
        runs.append(seconds := [0.0] * len(instance.executable.manifest["graph"]))
        calls = trace_run(instance)
        counts = Counter(call.position for call in calls)
        for call in calls:  # one in a loop is made many times, and one in a branch perhaps never
            seconds[call.position] += call.seconds / counts[call.position]
    return [statistics.median(times) for times in zip(*runs, strict=True)], len(runs)
