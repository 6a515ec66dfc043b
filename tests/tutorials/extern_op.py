"""Stages that are not tensor expressions: a C function, and loops from the IR builder."""

import numpy as np

import stepwell as tvm
import stepwell.testing
from stepwell import te

n = 16
A = te.placeholder((n, n), name="A")
bias = te.var("bias", dtype="float32")
a = tvm.nd.array(np.random.uniform(size=(n, n)).astype(A.dtype))
d = tvm.nd.empty((n, n))

C = te.extern(
    A.shape,
    [A],
    lambda ins, outs: tvm.tir.call_extern(
        "handle",
        "memcpy",
        outs[0].access_ptr("w"),
        ins[0].access_ptr("r"),
        tvm.tir.const(4 * n * n, "uint64"),
    ),
    name="C",
)
D = te.compute(C.shape, lambda i, j: C[i, j] + bias, name="D")
s = te.create_schedule(D.op)
tvm.build(s, [A, D, bias], "llvm")(a, d, 10.0)
tvm.testing.assert_allclose(d.numpy(), a.numpy() + 10, rtol=1e-5)


def row_sums(source, result):
    ib = tvm.tir.ir_builder.create()
    rows, columns = source.shape
    src, dst = ib.buffer_ptr(source), ib.buffer_ptr(result)
    with ib.for_range(0, rows, name="i", kind="parallel") as i:
        dst[i * columns] = src[i * columns]
        with ib.for_range(1, columns, name="j") as j:
            dst[i * columns + j] = dst[i * columns + j - 1] + src[i * columns + j]
    return ib.get()


B = te.extern(A.shape, [A], lambda ins, outs: row_sums(ins[0], outs[0]), name="B", dtype="float32")
tvm.build(te.create_schedule(B.op), [A, B], "llvm")(a, d)
tvm.testing.assert_allclose(d.numpy(), a.numpy().cumsum(1), rtol=1e-5)
