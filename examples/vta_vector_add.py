"""Add two vectors in VTA's ALU, scheduled by hand: `python -m examples.vta_vector_add`."""

import numpy as np

import stepwell
from stepwell import rpc, te, vta
from stepwell.contrib import utils
from stepwell.vta.testing import simulator


def vector_add() -> tuple[te.Schedule, list[te.Tensor]]:
    env = vta.get_env()

    # The last two axes of every tensor are one element of an SRAM.
    shape = (1, 64, env.BATCH, env.BLOCK_OUT)
    a = te.placeholder(shape, name="A", dtype=env.acc_dtype)
    b = te.placeholder(shape, name="B", dtype=env.acc_dtype)
    a_buf = te.compute(shape, lambda *i: a[i], "A_buf")
    b_buf = te.compute(shape, lambda *i: b[i], "B_buf")
    c_buf = te.compute(shape, lambda *i: a_buf(*i) + b_buf(*i), "C_buf")
    c = te.compute(shape, lambda *i: c_buf(*i).astype(env.out_dtype), "C")  # a store narrows

    s = te.create_schedule(c.op)
    for on_chip in (a_buf, b_buf, c_buf):
        s[on_chip].set_scope(env.acc_scope)
    for copy in (a_buf, b_buf, c):
        s[copy].pragma(s[copy].op.axis[0], env.dma_copy)
    s[c_buf].pragma(c_buf.op.axis[0], env.alu)
    return s, [a, b, c]


def main() -> None:
    env, (s, (a, b, c)) = vta.get_env(), vector_add()
    print(vta.lower(s, [a, b, c], simple_mode=True))

    # The object calls VTA's C API. Loading it links it to the simulator.
    target = stepwell.target.Target("ext_dev", host=env.target_host)
    temp, remote = utils.tempdir(), rpc.LocalSession()
    vta.build(s, [a, b, c], target, name="vadd").save(temp.relpath("vadd.o"))
    remote.upload(temp.relpath("vadd.o"))
    add, device = remote.load_module("vadd.o"), remote.ext_dev(0)

    x, y = np.random.default_rng(0).integers(-128, 128, (2, *a.shape)).astype(a.dtype)
    total = stepwell.nd.empty(c.shape, c.dtype, device)
    simulator.clear_stats()
    add(stepwell.nd.array(x, device), stepwell.nd.array(y, device), total)
    np.testing.assert_equal(total.numpy(), (x + y).astype(c.dtype))
    for name, count in simulator.stats().items():
        print(f"{name:<18}{count:>12,}")


if __name__ == "__main__":
    main()
