"""Time many tilings of many products on a GPU, to see how far the default one is from the best.

The constants of `stepwell.targets.gpu_tiles.cycles` can be fitted to the file that it writes.
"""

import argparse
import functools
import json
import multiprocessing
import random
import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from xdsl.dialects.builtin import StringAttr

from benchmarks.network import Network
from benchmarks.timing import header, row
from stepwell._building import build
from stepwell.dialects.module import KNOBS, functions
from stepwell.frontend.onnx import OnnxWeights, import_model
from stepwell.lowering.pipelines import Level, Options, lower
from stepwell.runtime.executable import Instance
from stepwell.runtime.profile import profile
from stepwell.support.host import usable_cores
from stepwell.targets.gpu_tiles import Product, Tiling, cycles, tilings
from stepwell.targets.knobs import format_knobs
from stepwell.targets.target import parse_target


class Layer(NamedTuple):
    """A convolution of `count` images, or if it has no `side`, a dense layer of so many rows."""

    count: int
    inputs: int
    outputs: int
    side: int = 0
    window: int = 1

    def model(self) -> onnx.ModelProto:
        net = Network()
        if self.side:
            x = net.input("x", [self.count, self.inputs, self.side, self.side])
            x = net.conv(x, "before", self.inputs, 1, groups=self.inputs)  # for its layout
            y = net.conv(x, "layer", self.outputs, self.window)
        else:
            weight = net.weight("weight", (self.inputs, self.outputs), 0, 1)
            y = net.node("MatMul", [net.input("x", [self.count, self.inputs]), weight])
        return net.finish(net.relu(y))

    @property
    def product(self) -> Product:
        rows = self.count * max(self.side, 1) ** 2
        return Product(1, rows, self.outputs, self.inputs * self.window**2, 4)


LAYERS = [
    *(
        Layer(count, *sizes)
        for count in (1, 24)
        for sizes in (
            (64, 64, 60, 3),
            (64, 256, 48, 1),
            (96, 128, 30, 3),
            (512, 128, 26, 1),
            (256, 256, 15, 3),
            (256, 1024, 13, 1),
            (512, 512, 8, 3),
            (2048, 512, 6, 1),
        )
    ),
    *(
        Layer(*sizes)
        for sizes in (
            (16, 2048, 1000),
            (100, 512, 512),
            (128, 1280, 320),
            (197, 768, 3072),
            (1000, 1000, 1000),
            (3000, 384, 384),
            (4096, 64, 128),
            (3072, 3072, 3072),
        )
    ),
]


def microseconds(target: str, device_in_use: object, layer: Layer, tiling: Tiling) -> float:
    weights = OnnxWeights(model := layer.model(), None)
    lower(module := import_model(model, weights), Level.FUSED, Options(target, weights=weights))
    knobs = {"block": tiling.tile, "step": tiling.step, "parts": tiling.parts}
    (kernel,) = (f for f in functions(module) if "relu" in f.sym_name.data)
    kernel.attributes[KNOBS], name = StringAttr(format_knobs(knobs)), kernel.sym_name.data
    instance = Instance(build(module, weights, Options(target)).load())
    (data,) = instance.executable.inputs
    instance.set_input(0, np.random.default_rng(0).random(data.shape, np.float32))
    with device_in_use:
        return 1e6 * sum(call.seconds for call in profile(instance, 5).calls if call.kernel == name)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_tiles", description=__doc__)
    parser.add_argument("--target", default="cuda -arch=sm_90")
    parser.add_argument("--tilings", type=int, default=40, help="for each layer")
    parser.add_argument("--output", type=Path, default=Path("build/benchmarks/gpu_tiles.jsonl"))
    arguments = parser.parse_args()
    gpu, context = parse_target(arguments.target).gpu, multiprocessing.get_context("forkserver")
    arguments.output.parent.mkdir(parents=True, exist_ok=True)

    def candidates(product: Product) -> list[Tiling]:
        """The default, its runners-up, and a sample of those that come after them."""
        ranked = sorted(tilings(product), key=lambda tiling: cycles(product, tiling, gpu))
        first, rest = ranked[: (n := arguments.tilings) // 3], ranked[n // 3 : 4 * n]
        return first + random.Random(0).sample(rest, min(n - len(first), len(rest)))

    print(header("Layer", "Default (µs)", "Best (µs)", "Ratio", "Best tiling"))
    ratios = []
    with (
        context.Manager() as manager,
        ProcessPoolExecutor(usable_cores(), context) as pool,
        arguments.output.open("w", buffering=1) as output,
    ):
        submit = functools.partial(pool.submit, microseconds, arguments.target, manager.Lock())
        jobs = {layer: {t: submit(layer, t) for t in candidates(layer.product)} for layer in LAYERS}
        for layer, own in jobs.items():
            times = {tiling: job.result() for tiling, job in own.items()}
            for tiling, time in times.items():
                print(json.dumps([layer, layer.product, tiling, time]), file=output)
            default, best = next(iter(times.values())), min(times, key=times.__getitem__)
            ratios.append(default / times[best])
            figures = f"{default:.1f}", f"{times[best]:.1f}", f"{ratios[-1]:.2f}"
            print(row(tuple(layer), *figures, (*best.tile, *best[1:])), flush=True)
    print(f"\ngeometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
