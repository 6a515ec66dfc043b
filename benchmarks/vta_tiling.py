"""Automatic tilings against the listed ones, in cycles: `python -m benchmarks.vta_tiling`.

The listed tiling is run twice: as upstream's compiler streamed it, and as ours does.
"""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import StringAttr
from xdsl.passes import ModulePass

from benchmarks.timing import header, row
from benchmarks.vta_layers import LAYERS, Layer, listed_stream_cycles
from stepwell._building import build
from stepwell.dialects.module import DEVICE, functions
from stepwell.dialects.text import parse_module
from stepwell.lowering.pipelines import Level, Options
from stepwell.lowering.schedules.vta import TILING
from stepwell.runtime.executable import Instance
from stepwell.vta.testing import simulator

LAYER = """
func.func @main(%x: !relay.tensor<1x{i}x{size}x{size}xi8>) -> !relay.tensor<{out}xi8> {{
  %w = relay.weight "w" : !relay.tensor<{o}x{i}x{kernel}x{kernel}xi8>
  %bias = relay.weight "bias" : !relay.tensor<{o}x1x1xi32>
  %shift = relay.constant [8] : !relay.tensor<i32>
  %sum = relay.conv %x, %w strides {strides} dilations [1, 1] pads {pads} groups 1 widen
    : !relay.tensor<{out}xi32>
  %y = relay.requantize %sum, %bias, %shift low 0 high 127 : !relay.tensor<{out}xi8>
  func.return %y : !relay.tensor<{out}xi8>
}}
"""


@dataclass(frozen=True)
class FixTiling(ModulePass):
    name = "fix-tiling"
    tiling: str

    def apply(self, ctx, op) -> None:
        for kernel in functions(op):
            if DEVICE in kernel.attributes:
                kernel.attributes[TILING] = StringAttr(self.tiling)


def compiled_cycles(layer: Layer, tiling: str | None = None, *, hiding: bool = True) -> int:
    i, o, kernel = layer.in_channels, layer.out_channels, layer.kernel
    out = f"1x{o}x{layer.out_size}x{layer.out_size}"
    geometry = {"strides": [layer.stride] * 2, "pads": [layer.pad] * 4}
    module = parse_module(
        LAYER.format(i=i, o=o, size=layer.size, kernel=kernel, out=out, **geometry)
    )
    weights = {"w": np.ones((o, i, kernel, kernel), np.int8), "bias": np.ones((o, 1, 1), np.int32)}
    options = Options(
        "vta",
        disabled=frozenset([] if hiding else ["vta-expand-threads"]),
        extra_passes=((Level.FUSED, FixTiling(tiling)),) if tiling else (),
    )
    instance = Instance(build(module, weights, options).load())
    simulator.clear_stats()
    instance.run_unchecked()
    return simulator.cycles()


def listed_tiling(layer: Layer) -> str:
    rows, columns, blocks = layer.tile
    return f"1 {blocks} {rows} {columns} 1 nothing"


def main() -> None:
    columns = ["Listed, upstream's stream", "Listed, our stream", "Automatic", "Ratio to listed"]
    print(header("Layer", *columns, "Utilisation", "Without latency hiding"))
    table = {}
    for layer in LAYERS:
        steps = (layer.out_size * layer.kernel) ** 2 * layer.in_channels * layer.out_channels // 256
        table[layer.name] = np.array(
            [
                listed_stream_cycles(layer),
                compiled_cycles(layer, listed_tiling(layer)),
                compiled_cycles(layer),
                compiled_cycles(layer, hiding=False),
                steps,
            ]
        )
    table["Weighted sum"] = sum(table[layer.name] * layer.uses for layer in LAYERS)
    for name, (upstream, listed, automatic, serial, steps) in table.items():
        cycles = (f"{count:,}" for count in (upstream, listed, automatic))
        ratios = f"{automatic / upstream:.3f}, {automatic / listed:.3f}"
        print(row(name, *cycles, ratios, f"{steps / automatic:.0%}", f"{steps / serial:.0%}"))


if __name__ == "__main__":
    main()
