"""Build the models, check their outputs, and time each runtime in alternation."""

import argparse
import functools
import os
import subprocess
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import numpy as np
import onnx

from benchmarks import int8, models, transformers, unseen
from benchmarks.chart import draw
from benchmarks.engines import ENGINES, Inputs
from benchmarks.timing import alternate, header, row
from stepwell.support.host import usable_cores
from stepwell.targets.target import parse_target

TOLERANCE = 1e-4
LEAST_CORRELATION = 0.999
Case = Callable[[], tuple[onnx.ModelProto, Inputs]]


def with_an_image(network: Callable[[], onnx.ModelProto]) -> tuple[onnx.ModelProto, Inputs]:
    model = network()
    shape = [size.dim_value or 1 for size in model.graph.input[0].type.tensor_type.shape.dim]
    return model, {"data": np.random.default_rng(1).normal(size=shape).astype(np.float32)}


def image_cases(networks: dict) -> dict[str, Case]:
    return {name: functools.partial(with_an_image, network) for name, network in networks.items()}


SETS: dict[str, dict[str, Case]] = {
    "float32": {**image_cases(models.MODELS), "minilm": transformers.minilm},
    "int8": {"resnet50-int8": int8.resnet50_int8, "minilm-int8": int8.minilm_int8},
    "unseen": image_cases(unseen.MODELS),
}
CASES = {name: case for cases in SETS.values() for name, case in cases.items()}


def prepare(name: str, folder: Path, target: str) -> tuple[Path, Inputs]:
    path, (model, inputs) = folder / f"{name}.onnx", CASES[name]()
    onnx.save(model, path)
    shapes = " ".join(f"{key}:{list(array.shape)}" for key, array in inputs.items())
    flags = ["--target", target, "--input-shapes", shapes, "-o", path.with_suffix(".tar")]
    subprocess.run(
        [sys.executable, "-m", "stepwell.tools.cli", "compile", path, *flags], check=True
    )
    return path, inputs


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def agreement(name: str, actual: np.ndarray, expected: np.ndarray, peer: np.ndarray) -> str:
    """Int8 models amplify each difference in rounding, so they are compared by correlation.

    Where even the peers correlate less than is wanted, their figure is shown too, and only an
    output that is more than twice as far off stops the benchmark.
    """
    if name in SETS["int8"]:
        ours, theirs = correlation(actual, expected), correlation(peer, expected)
        right, figure = ours >= min(LEAST_CORRELATION, 1 - 2 * (1 - theirs)), f"{ours:.5f}"
        figure += f" (OpenVINO {theirs:.5f})" * bool(ours < LEAST_CORRELATION)
    else:
        error = np.abs(actual - expected).max() / np.abs(expected).max()
        right, figure = error <= TOLERANCE, f"{error:.0e}"
    if not right:
        sys.exit(f"Stepwell's output for {name} is too far from ONNX Runtime's: {figure}")
    return figure


def compare(path: Path, inputs: Inputs, threads: int, rounds: int) -> float:
    """Print a row, and return the ratio to the faster peer."""
    runners = {name: make(path, inputs, threads) for name, make in ENGINES.items()}
    figure = agreement(path.stem, *(run() for run in runners.values()))
    figures = alternate(list(runners.values()), rounds)
    times, ratio = figures[: len(runners)], max(figures[len(runners) :])
    print(row(path.stem, threads, *(f"{x:.2f}" for x in (*times, ratio)), figure), flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=["float32"])
    parser.add_argument("--models", nargs="+", choices=CASES, help="instead of whole sets")
    parser.add_argument("--threads", nargs="+", type=int, default=sorted({1, usable_cores()}))
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--target", default="llvm")
    parser.add_argument("--folder", type=Path, default=Path("build/benchmarks"))
    parser.add_argument("--chart", type=Path, help="draw the ratios in this .svg file")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    versions = (
        f"{name} {metadata.version(name)}" for name in ("stepwell", "onnxruntime", "openvino")
    )
    print(f"{parse_target(arguments.target).cpu}, {os.cpu_count()} cores; {', '.join(versions)}")

    names = arguments.models or [name for chosen in arguments.sets for name in SETS[chosen]]
    prepared = {name: prepare(name, arguments.folder, arguments.target) for name in names}
    times = (f"{name} (ms)" for name in ENGINES)
    print(header("Model", "Threads", *times, "Ratio to the faster", "Agreement"))
    ratios = {
        name: {threads: compare(*case, threads, arguments.rounds) for threads in arguments.threads}
        for name, case in prepared.items()
    }
    if arguments.chart:
        draw(ratios, arguments.chart)


if __name__ == "__main__":
    main()
