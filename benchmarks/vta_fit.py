"""Fit the constants of VTA's cycle model to the times that upstream measured on a board.

Run `python -m benchmarks.vta_fit`. It prints the best constants, and changes no file.
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import numpy as np

from benchmarks.vta_layers import CONFIG, LAYERS, Layer, listed_run
from stepwell.simulator.behaviour import Behaviour
from stepwell.simulator.timing import time_stream
from stepwell.support.tables import format_table
from stepwell.targets.vta.cycles import CYCLES, CycleModel

LEAST = CycleModel(
    run_overhead=1000, instruction_overhead=10, burst_latency=0, weight_word_cycles=1
)
"""Assumed floors. Ten long layers say little of the overheads, and a tiler would exploit a zero."""
RESOLUTION = CycleModel(
    run_overhead=500, instruction_overhead=2, burst_latency=1, weight_word_cycles=0.01
)


@functools.cache
def _module_cycles(layer: Layer, model: CycleModel) -> int:
    return time_stream(listed_run(layer).decoded, CONFIG, Behaviour.HARDWARE, model).cycles


def milliseconds(layer: Layer, model: CycleModel) -> float:
    cycles = _module_cycles(layer, dataclasses.replace(model, run_overhead=0)) + model.run_overhead
    return 1000 * cycles / CONFIG.clock_hz


def error(layer: Layer, model: CycleModel) -> float:
    """Relative to the board's time."""
    return milliseconds(layer, model) / layer.board_ms - 1


def rms_error(layers: Sequence[Layer], model: CycleModel) -> float:
    return float(np.sqrt(np.mean([error(layer, model) ** 2 for layer in layers])))


def neighbours(model: CycleModel, scale: int = 1) -> list[CycleModel]:
    """The models that move any of the constants by `scale` times its resolution."""
    choices = [
        sorted({max(least, round(value + k * scale * step, 2)) for k in (-1, 0, 1)})
        for value, step, least in zip(
            *map(dataclasses.astuple, (model, RESOLUTION, LEAST)), strict=True
        )
    ]
    return list(itertools.starmap(CycleModel, itertools.product(*choices)))


def fit(layers: Sequence[Layer]) -> CycleModel:
    """A pattern search, since which module is the bottleneck makes the error piecewise."""
    model, loss = LEAST, functools.partial(rms_error, layers)
    for scale in (32, 16, 8, 4, 2, 1):
        while loss(best := min(neighbours(model, scale), key=loss)) < loss(model):
            model = best
    return model


def main() -> None:
    print(f"fitted: {fit(LAYERS)}\nfrozen: {CYCLES}\n")
    rows = [("Layer", "Board ms", "Model ms", "Error", "Error if left out of the fit")]
    for layer in LAYERS:
        without = fit([other for other in LAYERS if other != layer])
        times = f"{layer.board_ms:.3f}", f"{milliseconds(layer, CYCLES):.3f}"
        rows.append((layer.name, *times, *(f"{error(layer, m):+.1%}" for m in (CYCLES, without))))
    print(format_table(rows, "<>>>>"))
    print(f"\nroot mean square error: {rms_error(LAYERS, CYCLES):.1%}")


if __name__ == "__main__":
    main()
