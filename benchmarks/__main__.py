"""Build the models, check their outputs, and time each runtime in alternation."""

import argparse
import os
import subprocess
import sys
import time
from importlib import metadata
from pathlib import Path

import numpy as np
import onnx

from benchmarks.engines import ENGINES
from benchmarks.models import MODELS
from benchmarks.timing import alternate, header, row
from stepwell.support.host import usable_cores
from stepwell.targets.target import parse_target

TOLERANCE = 1e-4

# A process inherits its parent's peak memory, so a small process stands between.
MEASURE = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(os.waitstatus_to_exitcode(status))
"""


def run_stepwell(*arguments: object) -> tuple[float, float]:
    """The seconds and peak megabytes of one `stepwell` command."""
    command = [sys.executable, "-c", MEASURE, sys.executable, "-m", "stepwell.tools.cli"]
    start = time.perf_counter()
    done = subprocess.run([*command, *map(str, arguments)], stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - start, int(done.stdout.split()[-1]) / 1e6


def compare(path: Path, data: np.ndarray, threads: int, rounds: int) -> str:
    runners = {name: make(path, data, threads) for name, make in ENGINES.items()}
    expected = runners["ONNX Runtime"]()
    errors = {
        n: np.abs(run() - expected).max() / np.abs(expected).max() for n, run in runners.items()
    }
    for name, error in errors.items():
        if not error <= TOLERANCE:
            sys.exit(f"{name} is wrong on {path.stem}: off by {error:.1e} of the largest output")
    figures = alternate(list(runners.values()), rounds)
    cells = [
        path.stem,
        threads,
        *(f"{x:.2f}" for x in figures),
        f"{errors['Stepwell']:.0e}",
    ]
    return row(*cells)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--threads", nargs="+", type=int, default=sorted({1, usable_cores()}))
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--target", default="llvm")
    parser.add_argument("--folder", type=Path, default=Path("build/benchmarks"))
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    versions = (
        f"{name} {metadata.version(name)}" for name in ("stepwell", "onnxruntime", "openvino")
    )
    print(f"{parse_target(arguments.target).cpu}, {os.cpu_count()} cores; {', '.join(versions)}")

    inputs = {}
    print(header("Model", "Compile (s)", "Compile peak (MB)", "Run peak (MB)"))
    for name in arguments.models:
        path, model = arguments.folder / f"{name}.onnx", MODELS[name]()
        onnx.save(model, path)
        shape = [d.dim_value or 1 for d in model.graph.input[0].type.tensor_type.shape.dim]
        inputs[path] = np.random.default_rng(1).normal(size=shape).astype(np.float32)
        flags = ["--target", arguments.target, "--input-shapes", f"data:{shape}"]
        seconds, peak = run_stepwell("compile", path, *flags, "-o", path.with_suffix(".tar"))
        _, run_peak = run_stepwell("run", path.with_suffix(".tar"), "--fill-mode", "ones")
        print(row(name, f"{seconds:.1f}", f"{peak:.0f}", f"{run_peak:.0f}"), flush=True)

    ratios = [f"Ratio to {name}" for name in list(ENGINES)[1:]]
    print(header("Model", "Threads", *(f"{name} (ms)" for name in ENGINES), *ratios, "Error"))
    for path, data in inputs.items():
        for threads in arguments.threads:
            print(compare(path, data, threads, arguments.rounds), flush=True)


if __name__ == "__main__":
    main()
