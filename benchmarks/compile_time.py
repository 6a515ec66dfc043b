"""How long a compile takes, cold and warm, how that grows with depth, and what a load costs."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onnx

from benchmarks.models import MODELS
from benchmarks.network import Network
from benchmarks.timing import header, row
from stepwell.support.host import usable_cores
from stepwell.targets.target import parse_target

# A process inherits its parent's peak memory, so a small process stands between.
PEAK = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen([sys.executable, *sys.argv[1:]]).pid, 0)
print(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
sys.exit(os.waitstatus_to_exitcode(status))
"""
RUN_ONNXRUNTIME = """
import sys, numpy, onnxruntime
onnxruntime.disable_telemetry_events()
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
types = {"tensor(float)": "float32", "tensor(int64)": "int64"}
shapes = {i: [d if isinstance(d, int) else 1 for d in i.shape] for i in session.get_inputs()}
session.run(None, {i.name: numpy.ones(shape, types[i.type]) for i, shape in shapes.items()})
"""
LOAD = """
import sys, time
from stepwell.runtime import load_module
start = time.perf_counter()
load_module(sys.argv[1])
print(time.perf_counter() - start)
"""
BUILD = """
import sys, time, onnx
from stepwell import relay
from stepwell.frontend import onnx as _
model = onnx.load(sys.argv[1])
start = time.perf_counter()
relay.build(relay.frontend.from_onnx(model)[0])
print(time.perf_counter() - start)
"""
STEPWELL = ("-m", "stepwell.tools.cli")


def deep_network(blocks: int, distinct: bool) -> onnx.ModelProto:
    """Residual blocks of seven nodes. If `distinct`, no two convolutions share a kernel."""
    net = Network()
    x = net.input("data", [1, 16, 14, 14])
    for k in range(blocks):
        y = net.conv(x, f"a{k}", 16 + 8 * k * distinct, 1)
        y = net.relu(net.batch_norm(y, f"a{k}.norm"))
        y = net.batch_norm(net.conv(y, f"b{k}", 16, 1), f"b{k}.norm", 0.1)
        x = net.relu(net.node("Add", [x, y]))
    return net.finish(x)


class Bench:
    """Runs each measurement in a process of its own, with a cache of its own."""

    def __init__(self, folder: Path, rounds: int) -> None:
        self._folder, self._rounds = folder, rounds
        self._environment = {k: v for k, v in os.environ.items() if k != "STEPWELL_NO_CACHE"}
        self._empty_cache()

    def _empty_cache(self) -> None:
        self._environment["XDG_CACHE_HOME"] = tempfile.mkdtemp(dir=self._folder)

    def _python(self, *arguments: object) -> str:
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, env=self._environment, capture_output=True, check=False)
        if done.returncode:
            sys.exit(done.stderr.decode())
        return done.stdout.decode()

    def _figure(self, *arguments: object) -> float:
        return float(self._python(*arguments).split()[-1])

    def _compile(self, model: Path, cold: bool) -> float:
        if cold:
            self._empty_cache()
        start = time.perf_counter()
        self._python(*STEPWELL, "compile", model, "-o", model.with_suffix(".tar"))
        return time.perf_counter() - start

    def model(self, name: str) -> str:
        onnx.save(MODELS[name](), model := self._folder / f"{name}.onnx")
        archive, rounds = model.with_suffix(".tar"), range(self._rounds)
        seconds = [
            [self._compile(model, cold=True) for _ in rounds],
            [self._compile(model, cold=False) for _ in rounds],
            [self._figure("-c", LOAD, archive) for _ in rounds],
        ]
        megabytes = [
            archive.stat().st_size / 1e6,
            self._figure("-c", PEAK, *STEPWELL, "run", archive, "--fill-mode", "ones"),
            self._figure("-c", PEAK, "-c", RUN_ONNXRUNTIME, model),
        ]
        medians = map(statistics.median, seconds)
        return row(name, *(f"{s:.2f}" for s in medians), *(f"{m:.0f}" for m in megabytes))

    def scaling(self, blocks: int, distinct: bool) -> str:
        """Start-up would flatter the ratio, so it is left out."""
        seconds = []
        for depth in (blocks, 10 * blocks):
            onnx.save(deep_network(depth, distinct), model := self._folder / "deep.onnx")
            self._empty_cache()
            seconds.append(self._figure("-c", BUILD, model))
        cells = [f"{s:.2f}" for s in (*seconds, seconds[1] / seconds[0])]
        return row("distinct" if distinct else "repeated", f"{7 * blocks}, {70 * blocks}", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compile_time", description=__doc__)
    parser.add_argument("--models", nargs="*", choices=MODELS, default=["resnet50"])
    parser.add_argument("--repeated", nargs="*", type=int, default=[50], metavar="BLOCKS")
    parser.add_argument("--distinct", nargs="*", type=int, default=[8], metavar="BLOCKS")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print(f"{parse_target('llvm').cpu}, {usable_cores()} cores")
    with tempfile.TemporaryDirectory(prefix="stepwell-") as folder:
        bench = Bench(Path(folder), arguments.rounds)
        times = ("Cold (s)", "Warm (s)", "Load (s)")
        print(header("Model", *times, "Archive (MB)", "Run peak (MB)", "ONNX Runtime's (MB)"))
        for name in arguments.models:
            print(bench.model(name), flush=True)
        print(header("Layers", "Nodes", "Small (s)", "Large (s)", "Ratio"))
        for distinct, sizes in enumerate((arguments.repeated, arguments.distinct)):
            for blocks in sizes:
                print(bench.scaling(blocks, bool(distinct)), flush=True)


if __name__ == "__main__":
    main()
