"""What a search from a bare definition reaches: `python -m benchmarks.auto_schedule`.

A matrix product is timed beside NumPy's BLAS, and the convolution of `examples/auto_schedule.py`
beside its naive schedule.
"""

import argparse
import functools
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import stepwell
from benchmarks.timing import alternate, header, row
from examples.auto_schedule import conv3d, in_numpy
from stepwell import auto_scheduler, te
from stepwell.support.host import usable_cores

ROUNDS = 11


def matmul(size: int):
    a, b = te.placeholder((size, size), name="A"), te.placeholder((size, size), name="B")
    k = te.reduce_axis((0, size), "k")
    return [a, b, te.compute(a.shape, lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), "C")]


def beside_blas(function, args):
    a, b = np.random.default_rng(0).random((2, *args[0].shape), np.float32)
    ours, theirs = np.zeros_like(a), np.zeros_like(a)
    with threadpool_limits(usable_cores()):
        runners = [lambda: function(a, b, ours), lambda: np.matmul(a, b, out=theirs)]
        # OpenBLAS's threads spin for a long time after a call.
        figures = alternate(runners, ROUNDS, settle_seconds=0.3)
    stepwell.testing.assert_allclose(ours, theirs, rtol=1e-5)
    return figures


def beside_naive(function, args):
    random = np.random.default_rng(0)
    arrays = [random.uniform(-1, 1, tensor.shape).astype(np.float32) for tensor in args]
    function(*arrays)
    stepwell.testing.assert_allclose(arrays[-1], in_numpy(*arrays[:-1]), atol=1e-3)
    naive = stepwell.build(te.create_schedule(args[-1].op), args)
    return alternate([functools.partial(f, *arrays) for f in (function, naive)], ROUNDS)


CASES = {
    "matmul": (matmul, (1024,), "NumPy", beside_blas),
    "conv3d": (conv3d, (32, 8, 28), "naive", beside_naive),
}


def run(name: str, trials: int, seed: int, records: Path) -> str:
    definition, sizes, rival, compare = CASES[name]
    task, start = auto_scheduler.SearchTask(definition, sizes, target="llvm"), time.monotonic()
    record = auto_scheduler.RecordToFile(records)
    options = auto_scheduler.TuningOptions(trials, measure_callbacks=[record])
    task.tune(options, auto_scheduler.SketchPolicy(task, seed=seed))
    seconds, (schedule, args) = time.monotonic() - start, task.apply_best(records)
    print(task.print_best(records).splitlines()[0])
    ours, theirs, ratio = compare(stepwell.build(schedule, args), args)
    figures = f"{seconds:.0f}", f"{ours:.2f}", rival, f"{theirs:.2f}", f"{ratio:.3g}"
    return row(task.workload_key, usable_cores(), *figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--records", type=Path, help="keep the trials here, and resume from them")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        records = options.records or Path(folder, "records.jsonl")
        rows = [run(name, options.trials, options.seed, records) for name in options.cases]
    columns = "Search (s)", "Searched (ms)", "Rival", "Rival (ms)", "Ratio"
    print(header("Definition", "Threads", *columns), *rows, sep="\n")


if __name__ == "__main__":
    main()
