"""A matrix product on VTA, built, uploaded and timed with the habits of TVM's scripts."""

import numpy as np

import stepwell as tvm
from stepwell import rpc, te, vta
from stepwell.contrib import utils
from stepwell.vta.testing import simulator

assert tvm.runtime.enabled("rpc")
env = vta.get_env()
assert env.TARGET in ["sim", "tsim"]
remote = rpc.LocalSession()

rows, columns, depth = 1, 16, 8
A = te.placeholder((rows, depth, env.BATCH, env.BLOCK_IN), name="A", dtype=env.inp_dtype)
B = te.placeholder((columns, depth, env.BLOCK_OUT, env.BLOCK_IN), name="B", dtype=env.wgt_dtype)
ko = te.reduce_axis((0, depth), name="ko")
ki = te.reduce_axis((0, env.BLOCK_IN), name="ki")
C_buf = te.compute(
    (rows, columns, env.BATCH, env.BLOCK_OUT),
    lambda bo, co, bi, ci: te.sum(
        A[bo, ko, bi, ki].astype(env.acc_dtype) * B[co, ko, ci, ki].astype(env.acc_dtype),
        axis=[ko, ki],
    ),
    name="C_buf",
)
C = te.compute(C_buf.shape, lambda *i: C_buf(*i).astype(env.inp_dtype), name="C")

s = te.create_schedule(C.op)
s[C_buf].set_scope(env.acc_scope)
for tensor, scope in ((A, env.inp_scope), (B, env.wgt_scope)):
    staged = s.cache_read(tensor, scope, [C_buf])
    s[staged].compute_at(s[C_buf], ko)
    s[staged].pragma(s[staged].op.axis[0], env.dma_copy)
s[C].pragma(s[C].op.axis[0], env.dma_copy)
s[C_buf].reorder(ko, *s[C_buf].op.axis, ki)
s[C_buf].tensorize(s[C_buf].op.axis[2], env.gemm)
assert "tir.for" in str(tvm.lower(s, [A, B, C], simple_mode=True))
assert "vta.gemm" in str(vta.lower(s, [A, B, C], simple_mode=True))

with vta.build_config(opt_level=3, disabled_pass={"tir.CommonSubexprElimTIR"}):
    gemm = vta.build(s, [A, B, C], tvm.target.Target("ext_dev", host=env.target_host), name="gemm")
temp = utils.tempdir()
gemm.save(temp.relpath("gemm.o"))
remote.upload(temp.relpath("gemm.o"))
f = remote.load_module("gemm.o")

ctx = remote.ext_dev(0)
a, b = (np.random.randint(-128, 128, size=t.shape).astype(t.dtype) for t in (A, B))
c = tvm.nd.array(np.zeros(C.shape, C.dtype), ctx)
simulator.clear_stats()
cost = f.time_evaluator(f.entry_name, ctx, number=1)(tvm.nd.array(a, ctx), tvm.nd.array(b, ctx), c)
expected = np.einsum("nkbi,ckoi->ncbo", a, b, dtype=env.acc_dtype)
np.testing.assert_equal(c.numpy(), expected.astype(C.dtype))
assert cost.mean > 0
assert simulator.stats()["gemm_counter"] == 2 * rows * columns * depth  # with the warm-up
