"""A float32 matrix product, taken step by step from three plain loops to the speed of a BLAS.

    python -m examples.matmul [SIZE]

Each step is one schedule. `python -m benchmarks.matmul` times the last beside NumPy with care.
"""

import sys
import timeit

import numpy as np

import stepwell
from stepwell import te

ROWS = 6
"""The register tile's height; its width is `tile_columns()`."""


def tile_columns() -> int:
    """Two vectors fill 12 of 16 registers with accumulators, and four fill 24 of 32."""
    target = stepwell.target.Target("llvm")
    return target.vector_bytes // 4 * (target.vector_registers // 8)


def define(size: int, packed: bool = False):
    a, b = te.placeholder((size, size), name="A"), te.placeholder((size, size), name="B")
    k, width = te.reduce_axis((0, size), "k"), tile_columns()
    if not packed:
        return a, b, te.compute(a.shape, lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), "C")
    panels = te.compute((size // width, size, width), lambda p, r, c: b[r, p * width + c], "panels")
    c = te.compute(
        a.shape, lambda i, j: te.sum(a[i, k] * panels[j // width, k, j % width], axis=k), "C"
    )
    return a, b, c


def naive(size: int):
    """Each element is one serial sum, down a column of B."""
    a, b, c = define(size)
    return te.create_schedule(c.op), [a, b, c]


def reordered(size: int):
    """Walk B along its rows instead, a vector at a time."""
    a, b, c = define(size)
    s = te.create_schedule(c.op)
    outer, inner = s[c].split(c.op.axis[1], factor=tile_columns())
    s[c].reorder(c.op.reduce_axis[0], outer, inner)
    s[c].vectorize(inner)
    return s, [a, b, c]


def _tile(s, c):
    """Accumulate a tile of C in registers. Returns the loop over columns of tiles."""
    tile = s.cache_write(c, "local")
    down, across, row, column = s[c].tile(*c.op.axis, ROWS, tile_columns())
    s[c].reorder(across, down)
    s[tile].compute_at(s[c], down)
    s[tile].reorder(s[tile].op.reduce_axis[0], *s[tile].op.axis)
    for stage, (i, j) in ((s[c], (row, column)), (s[tile], s[tile].op.axis)):
        stage.unroll(i)
        stage.vectorize(j)
    return across


def tiled(size: int):
    """Each load now feeds several multiply-adds, and C is stored once."""
    a, b, c = define(size)
    s = te.create_schedule(c.op)
    _tile(s, c)
    return s, [a, b, c]


def packed(size: int, parallel: bool = False):
    """Copy each panel of B to adjacent memory, where it stays in cache while A passes over it."""
    a, b, c = define(size, packed=True)
    s, panels = te.create_schedule(c.op), c.op.input_tensors[1]
    across = _tile(s, c)
    s[panels].compute_at(s[c], across)
    s[panels].vectorize(panels.op.axis[2])
    if parallel:
        s[c].parallel(across)
    return s, [a, b, c]


def threaded(size: int):
    """Give each thread its own panels."""
    return packed(size, parallel=True)


STEPS = (naive, reordered, tiled, packed, threaded)


def main(size: int = 1024) -> None:
    if size % tile_columns():
        sys.exit(f"the size must be a multiple of {tile_columns()}")
    a, b = np.random.default_rng(0).random((2, size, size), np.float32)
    expected, c = a @ b, np.zeros_like(a)
    times = {"NumPy": min(timeit.repeat(lambda: np.matmul(a, b, out=c), number=1))}
    for step in STEPS:
        function, c = stepwell.build(*step(size)), np.zeros_like(a)
        timer = function.time_evaluator(function.entry_name, stepwell.cpu(), number=1)
        times[step.__name__] = timer(a, b, c).mean
        stepwell.testing.assert_allclose(c, expected, rtol=1e-5)
    for name, seconds in times.items():
        print(f"{name:10} {seconds * 1000:9.2f} ms {2 * size**3 / seconds / 1e9:7.1f} GFLOP/s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
