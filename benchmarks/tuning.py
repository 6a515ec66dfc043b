"""Tune each model for a while, and then time it in alternation with the untuned one."""

import argparse
import functools
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.__main__ import CASES, prepare
from benchmarks.engines import stepwell_runner
from benchmarks.timing import alternate, header, row
from stepwell.support.host import usable_cores
from stepwell.targets.record_files import read_records


def stepwell(*words: object) -> None:
    subprocess.run([sys.executable, "-m", "stepwell.tools.cli", *map(str, words)], check=True)


def compare(name: str, folder: Path, seconds: float, rounds: int) -> str:
    model, inputs = prepare(name, folder, "llvm")
    records, tuned = model.with_suffix(".jsonl"), folder / f"{name}-tuned.tar"
    shapes = " ".join(f"{key}:{list(array.shape)}" for key, array in inputs.items())
    start = time.monotonic()
    if seconds:
        records.unlink(missing_ok=True)
        stepwell("tune", model, "--input-shapes", shapes, "--time-budget", seconds, "-o", records)
    spent = time.monotonic() - start
    stepwell("compile", model, "--input-shapes", shapes, "--tuning-records", records, "-o", tuned)
    load = functools.partial(stepwell_runner, inputs=inputs, threads=usable_cores())
    runners = [load(tuned), load(model)]
    after, before = (run() for run in runners)
    difference = np.abs(after - before).max() / np.abs(before).max()
    trials = sum(record.verdict is None for record in read_records(records))
    new, old, ratio = alternate(runners, rounds, settle_seconds=0.01)
    times = f"{old:.2f}", f"{new:.2f}", f"{ratio:.3f}"
    return row(name, f"{spent:.0f}", trials, *times, f"{difference:.0e}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tuning", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=CASES, default=["resnet50", "mobilenet-v2"])
    parser.add_argument("--seconds", type=float, default=600, help="0 uses the last records")
    parser.add_argument("--rounds", type=int, default=61)
    parser.add_argument("--folder", type=Path, default=Path("build/benchmarks"))
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    settings = arguments.folder, arguments.seconds, arguments.rounds
    rows = [compare(name, *settings) for name in arguments.models]
    columns = "Tuning (s)", "Trials", "Untuned (ms)", "Tuned (ms)", "Ratio", "Difference"
    print(header("Model", *columns), *rows, sep="\n")


if __name__ == "__main__":
    main()
