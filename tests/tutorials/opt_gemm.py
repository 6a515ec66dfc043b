"""A matrix product, step by step: blocked, vectorised, permuted, packed, cached and parallel."""

import numpy as np

import stepwell as tvm
import stepwell.testing
from stepwell import te

M, K, N = 64, 32, 96
bn, kfactor = 32, 4
dtype, target = "float32", "llvm"
dev = tvm.device(target, 0)
a = tvm.nd.array(np.random.rand(M, K).astype(dtype), dev)
b = tvm.nd.array(np.random.rand(K, N).astype(dtype), dev)
answer = np.dot(a.numpy(), b.numpy())

k = te.reduce_axis((0, K), "k")
A = te.placeholder((M, K), name="A")
B = te.placeholder((K, N), name="B")
C = te.compute((M, N), lambda m, n: te.sum(A[m, k] * B[k, n], axis=k), name="C")


def verify(s):
    func = tvm.build(s, [A, B, C], target=target, name="mmult")
    assert func
    c = tvm.nd.array(np.zeros((M, N), dtype=dtype), dev)
    func(a, b, c)
    tvm.testing.assert_allclose(c.numpy(), answer, rtol=1e-5)
    print(func.time_evaluator(func.entry_name, dev, number=1)(a, b, c).mean)


def blocked():
    s = te.create_schedule(C.op)
    mo, no, mi, ni = s[C].tile(C.op.axis[0], C.op.axis[1], bn, bn)
    (kaxis,) = s[C].op.reduce_axis
    ko, ki = s[C].split(kaxis, factor=kfactor)
    return s, mo, no, mi, ni, ko, ki


def schedule_packing(s):
    bigN, _, littleN = s[packedB].op.axis
    s[packedB].vectorize(littleN)
    s[packedB].parallel(bigN)


verify(te.create_schedule(C.op))

s, mo, no, mi, ni, ko, ki = blocked()
s[C].reorder(mo, no, ko, ki, mi, ni)
verify(s)

s[C].vectorize(ni)
verify(s)

s[C].reorder(mo, no, ko, mi, ki, ni)
verify(s)

packedB = te.compute(
    (N / bn, K, bn), lambda bigN, k, littleN: B[k, bigN * bn + littleN], name="packedB"
)
C = te.compute(
    (M, N),
    lambda m, n: te.sum(A[m, k] * packedB[n // bn, k, tvm.tir.indexmod(n, bn)], axis=k),
    name="C",
)
s, mo, no, mi, ni, ko, ki = blocked()
s[C].reorder(mo, no, ko, mi, ki, ni)
s[C].vectorize(ni)
schedule_packing(s)
verify(s)

s = te.create_schedule(C.op)
CC = s.cache_write(C, "global")
mo, no, mi, ni = s[C].tile(C.op.axis[0], C.op.axis[1], bn, bn)
s[CC].compute_at(s[C], no)
mc, nc = s[CC].op.axis
(kaxis,) = s[CC].op.reduce_axis
ko, ki = s[CC].split(kaxis, factor=kfactor)
s[CC].reorder(ko, mc, ki, nc)
s[CC].vectorize(nc)
s[CC].unroll(ki)
schedule_packing(s)
verify(s)

s[C].parallel(mo)
verify(s)
print(tvm.lower(s, [A, B, C], simple_mode=True))
