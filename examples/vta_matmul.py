"""A matrix product too large for VTA's SRAMs, cut into blocks: `python -m examples.vta_matmul`."""

import numpy as np

import stepwell
from stepwell import rpc, te, vta
from stepwell.contrib import utils
from stepwell.vta.testing import simulator

INPUTS, OUTPUTS, SHIFT = 1024, 1024, 11
BLOCK = 256
"""How many input channels, and how many output channels, are on chip at a time."""


def pack(matrix: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """As tiles of `rows` by `columns`, each of which is one element of an SRAM."""
    height, width = matrix.shape
    return matrix.reshape(height // rows, rows, width // columns, columns).transpose(0, 2, 1, 3)


def dense(env: vta.Environment) -> tuple[te.Schedule, list[te.Tensor]]:
    """`clip((data @ weight.T) >> SHIFT, 0, 127)`, and its arguments."""
    data_shape = (1, INPUTS // env.BLOCK_IN, env.BATCH, env.BLOCK_IN)
    weight_shape = (OUTPUTS // env.BLOCK_OUT, data_shape[1], env.BLOCK_OUT, env.BLOCK_IN)
    shape = (1, weight_shape[0], env.BATCH, env.BLOCK_OUT)
    data = te.placeholder(data_shape, name="data", dtype=env.inp_dtype)
    weight = te.placeholder(weight_shape, name="weight", dtype=env.wgt_dtype)
    data_buf = te.compute(data_shape, lambda *i: data[i], "data_buf")
    weight_buf = te.compute(weight_shape, lambda *i: weight[i], "weight_buf")
    ko = te.reduce_axis((0, data_shape[1]), name="ko")
    ki = te.reduce_axis((0, env.BLOCK_IN), name="ki")
    product = te.compute(
        shape,
        lambda bo, co, bi, ci: te.sum(
            data_buf[bo, ko, bi, ki].astype(env.acc_dtype)
            * weight_buf[co, ko, ci, ki].astype(env.acc_dtype),
            axis=[ko, ki],
        ),
        name="product",
    )
    shifted = te.compute(shape, lambda *i: product(*i) >> SHIFT, "shifted")
    floored = te.compute(shape, lambda *i: te.max(shifted(*i), 0), "floored")
    clipped = te.compute(shape, lambda *i: te.min(floored(*i), 127), "clipped")
    result = te.compute(shape, lambda *i: clipped(*i).astype(env.out_dtype), "result")

    # One block of outputs at a time stays in the accumulator ...
    s = te.create_schedule(result.op)
    bo, co, bi, ci = s[result].op.axis
    _, block, row, _ = s[result].tile(bo, co, 1, BLOCK // env.BLOCK_OUT)
    for stage in (product, shifted, floored, clipped):
        s[stage].compute_at(s[result], block)
        s[stage].set_scope(env.acc_scope)
    s[result].pragma(row, env.dma_copy)

    # ... while blocks of inputs and weights stream past it.
    bo, co, bi, ci = s[product].op.axis
    k_block, k_tile = s[product].split(ko, BLOCK // env.BLOCK_IN)
    s[product].reorder(k_block, bo, co, k_tile, bi, ci, ki)
    for load, scope in ((data_buf, env.inp_scope), (weight_buf, env.wgt_scope)):
        s[load].compute_at(s[product], k_block)
        s[load].set_scope(scope)
        s[load].pragma(s[load].op.axis[0], env.dma_copy)

    s[product].tensorize(bi, env.gemm)
    for stage in (shifted, floored, clipped):
        s[stage].pragma(s[stage].op.axis[0], env.alu)
    return s, [data, weight, result]


def main() -> None:
    env = vta.get_env()
    s, args = dense(env)
    print(vta.lower(s, args, simple_mode=True))

    temp, remote = utils.tempdir(), rpc.LocalSession()
    vta.build(s, args, "ext_dev", env.target_host, name="dense").save(temp.relpath("dense.o"))
    remote.upload(temp.relpath("dense.o"))
    function, device = remote.load_module("dense.o"), remote.ext_dev(0)

    random = np.random.default_rng(0)
    x = random.integers(-128, 128, (env.BATCH, INPUTS)).astype(env.inp_dtype)
    w = random.integers(-128, 128, (OUTPUTS, INPUTS)).astype(env.wgt_dtype)
    data = stepwell.nd.array(pack(x, env.BATCH, env.BLOCK_IN), device)
    weight = stepwell.nd.array(pack(w, env.BLOCK_OUT, env.BLOCK_IN), device)
    result = stepwell.nd.empty(args[2].shape, args[2].dtype, device)
    simulator.clear_stats()
    function(data, weight, result)

    expected = np.clip(x.astype(np.int32) @ w.T.astype(np.int32) >> SHIFT, 0, 127)
    np.testing.assert_equal(result.numpy(), pack(expected, env.BATCH, env.BLOCK_OUT))
    for name, count in simulator.stats().items():
        print(f"{name:<18}{count:>12,}")


if __name__ == "__main__":
    main()
