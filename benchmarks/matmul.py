"""The last step of `examples/matmul.py` beside NumPy's BLAS: `python -m benchmarks.matmul`."""

import os

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import stepwell
from benchmarks.timing import alternate, header, row
from examples.matmul import threaded
from stepwell.support.host import usable_cores

SIZE, ROUNDS = 1024, 11


def main() -> None:
    a, b = np.random.default_rng(0).random((2, SIZE, SIZE), np.float32)
    ours, theirs = np.zeros_like(a), np.zeros_like(a)
    for blas in threadpool_info():
        print(
            f"NumPy {np.__version__}, {blas['internal_api']} {blas['version']}, kernels for "
            f"{blas.get('architecture')}"
        )
    print(header("Threads", "Stepwell (ms)", "NumPy (ms)", "Ratio"))
    for threads in sorted({1, usable_cores()}):
        os.environ["STEPWELL_NUM_THREADS"] = str(threads)
        function = stepwell.build(*threaded(SIZE))
        with threadpool_limits(threads):
            runners = [lambda f=function: f(a, b, ours), lambda: np.matmul(a, b, out=theirs)]
            # OpenBLAS's threads spin for a long time after a call.
            figures = alternate(runners, ROUNDS, settle_seconds=0.3)
        stepwell.testing.assert_allclose(ours, theirs, rtol=1e-5)
        print(row(threads, *(f"{figure:.2f}" for figure in figures)))


if __name__ == "__main__":
    main()
