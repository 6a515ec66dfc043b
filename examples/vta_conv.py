"""Hide VTA's memory latency in a convolution: `python -m examples.vta_conv`.

The layer is one of ResNet-18's. Two virtual threads take turns, so one loads while one computes.
"""

import numpy as np

import stepwell
from stepwell import te, topi, vta
from stepwell.topi.testing import conv2d_nchw_python
from stepwell.vta.testing import simulator

SIZE, CHANNELS, KERNEL, PAD, SHIFT = 14, 256, 3, 1, 12
TILE_ROWS, TILE_CHANNELS = 7, 128


def pack(tensor: np.ndarray, outer: int, inner: int) -> np.ndarray:
    """NCHW or OIHW, with tiles of the first two axes moved to the end."""
    n, c, h, w = tensor.shape
    return tensor.reshape(n // outer, outer, c // inner, inner, h, w).transpose(0, 2, 4, 5, 1, 3)


def convolution(env: vta.Environment, threads: int) -> tuple[te.Schedule, list[te.Tensor]]:
    """`clip(conv2d(data, kernel) >> SHIFT, 0, 127)`, and its arguments."""
    blocks = CHANNELS // env.BLOCK_IN
    shape = (1, blocks, SIZE, SIZE, env.BATCH, env.BLOCK_OUT)
    kernel_shape = (blocks, blocks, KERNEL, KERNEL, env.BLOCK_OUT, env.BLOCK_IN)
    data = te.placeholder(shape, name="data", dtype=env.inp_dtype)
    kernel = te.placeholder(kernel_shape, name="kernel", dtype=env.wgt_dtype)
    padded = topi.nn.pad(data, [0, 0, PAD, PAD, 0, 0], name="padded")  # the DMA engine pads
    ko, ki = te.reduce_axis((0, blocks), "ko"), te.reduce_axis((0, env.BLOCK_IN), "ki")
    dy, dx = te.reduce_axis((0, KERNEL), "dy"), te.reduce_axis((0, KERNEL), "dx")
    conv = te.compute(
        shape,
        lambda bo, co, y, x, bi, ci: te.sum(
            padded[bo, ko, y + dy, x + dx, bi, ki].astype(env.acc_dtype)
            * kernel[co, ko, dy, dx, ci, ki].astype(env.acc_dtype),
            axis=[ko, dy, dx, ki],
        ),
        name="conv",
    )
    shifted = te.compute(shape, lambda *i: conv(*i) >> SHIFT, "shifted")
    floored = te.compute(shape, lambda *i: te.max(shifted(*i), 0), "floored")
    clipped = te.compute(shape, lambda *i: te.min(floored(*i), 127), "clipped")
    result = te.compute(shape, lambda *i: clipped(*i).astype(env.out_dtype), "result")

    s = te.create_schedule(result.op)
    weights = s.cache_read(kernel, env.wgt_scope, [conv])
    s[padded].set_scope(env.inp_scope)

    bo, co, y, x, bi, ci = s[result].op.axis
    co_outer, co_inner = s[result].split(co, factor=TILE_CHANNELS // env.BLOCK_OUT)
    y_outer, y_inner = s[result].split(y, factor=TILE_ROWS)
    s[result].reorder(bo, co_outer, y_outer, co_inner, y_inner, x, bi, ci)
    if threads > 1:
        _, thread = s[result].split(co_outer, factor=threads)
        s[result].reorder(thread, bo)
        s[result].bind(thread, te.thread_axis("cthread"))
    for stage in (conv, shifted, floored, clipped):
        s[stage].compute_at(s[result], y_outer)
        s[stage].set_scope(env.acc_scope)
    s[result].pragma(co_inner, env.dma_copy)

    bo, co, y, x, bi, ci = s[conv].op.axis
    s[conv].reorder(ko, bo, co, y, dy, dx, x, bi, ci, ki)
    for load in (padded, weights):
        s[load].compute_at(s[conv], ko)
        s[load].pragma(s[load].op.axis[0], env.dma_copy)
    s[conv].tensorize(bi, env.gemm)
    for stage in (shifted, floored, clipped):
        s[stage].pragma(s[stage].op.axis[0], env.alu)
    return s, [data, kernel, result]


def main() -> None:
    env, device, random = vta.get_env(), stepwell.ext_dev(0), np.random.default_rng(0)
    x = random.integers(-128, 128, (env.BATCH, CHANNELS, SIZE, SIZE)).astype(env.inp_dtype)
    w = random.integers(-128, 128, (CHANNELS, CHANNELS, KERNEL, KERNEL)).astype(env.wgt_dtype)
    exact = conv2d_nchw_python(x.astype(np.float64), w.astype(np.float64), 1, PAD)
    expected = pack(np.clip(exact.astype(np.int32) >> SHIFT, 0, 127), env.BATCH, env.BLOCK_OUT)
    data = stepwell.nd.array(pack(x, env.BATCH, env.BLOCK_IN), device)
    kernel = stepwell.nd.array(pack(w, env.BLOCK_OUT, env.BLOCK_IN), device)

    for threads in (1, 2):
        s, args = convolution(env, threads)
        with vta.build_config():
            function = vta.build(s, args, env.target, env.target_host, name="conv")
        result = stepwell.nd.empty(expected.shape, env.out_dtype, device)
        simulator.clear_stats()
        function(data, kernel, result)
        np.testing.assert_equal(result.numpy(), expected)
        cycles, counters = simulator.cycles(), simulator.stats()
        print(
            f"{threads} virtual thread(s): {cycles:,} cycles, "
            f"{counters['gemm_counter'] / cycles:.0%} of them multiplying"
        )
    for name, count in counters.items():
        print(f"{name:<18}{count:>12,}")


if __name__ == "__main__":
    main()
