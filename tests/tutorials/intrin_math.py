"""Mathematical functions: from the C library by name, and built in for each type."""

import numpy as np

import stepwell as tvm
import stepwell.testing
from stepwell import te

n = te.var("n")


def verify(dtype, element, oracle):
    A = te.placeholder((n,), dtype, name="A")
    B = te.compute(A.shape, lambda i: element(A[i]), name="B")
    s = te.create_schedule(B.op)
    outer, inner = s[B].split(B.op.axis[0], factor=8)
    s[B].parallel(outer)
    s[B].vectorize(inner)
    f = tvm.build(s, [A, B], "llvm", name="mymath")
    a, b = np.random.uniform(0.5, 2, 21).astype(dtype), tvm.nd.empty((21,), dtype)
    f(tvm.nd.array(a), b)
    tvm.testing.assert_allclose(b.numpy(), oracle(a), rtol=1e-5, atol=1e-6)
    return f.get_source()


assert "expm1f" in verify(
    "float32", lambda x: tvm.tir.call_pure_extern("float32", "expm1f", x), np.expm1
)


def mylog(x):
    return tvm.tir.call_pure_extern(x.dtype, {"float32": "logf", "float64": "log"}[x.dtype], x)


for dtype in ("float32", "float64"):
    verify(dtype, te.exp, np.exp)
    verify(dtype, mylog, np.log)
