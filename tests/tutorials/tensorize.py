"""A matrix product whose inner loops become calls of a matrix-vector kernel."""

import numpy as np

import stepwell as tvm
import stepwell.testing
from stepwell import te
from stepwell.topi.utils import get_const_tuple

N, M, L = 8, 32, 64
A = te.placeholder((N, L), name="A")
B = te.placeholder((M, L), name="B")
k = te.reduce_axis((0, L), name="k")
C = te.compute((N, M), lambda i, j: te.sum(A[i, k] * B[j, k], axis=k), name="C")

# What a C compiler would make of two small functions. Both loops run at least once.
KERNELS = """
define i32 @gemv_update(ptr %c, ptr %a, ptr %b, i32 %rows, i32 %columns, i32 %stride) {
entry:
  br label %row
row:
  %i = phi i32 [0, %entry], [%next_i, %row_done]
  %c_at = getelementptr float, ptr %c, i32 %i
  %start = mul i32 %i, %stride
  br label %column
column:
  %j = phi i32 [0, %row], [%next_j, %column]
  %offset = add i32 %start, %j
  %a_at = getelementptr float, ptr %a, i32 %j
  %b_at = getelementptr float, ptr %b, i32 %offset
  %x = load float, ptr %a_at
  %y = load float, ptr %b_at
  %old = load float, ptr %c_at
  %term = fmul float %x, %y
  %new = fadd float %old, %term
  store float %new, ptr %c_at
  %next_j = add i32 %j, 1
  %more_columns = icmp slt i32 %next_j, %columns
  br i1 %more_columns, label %column, label %row_done
row_done:
  %next_i = add i32 %i, 1
  %more_rows = icmp slt i32 %next_i, %rows
  br i1 %more_rows, label %row, label %done
done:
  ret i32 0
}

define i32 @gemv_reset(ptr %c, i32 %rows) {
entry:
  br label %row
row:
  %i = phi i32 [0, %entry], [%next_i, %row]
  %c_at = getelementptr float, ptr %c, i32 %i
  store float 0.0, ptr %c_at
  %next_i = add i32 %i, 1
  %more = icmp slt i32 %next_i, %rows
  br i1 %more, label %row, label %done
done:
  ret i32 0
}
"""


def intrin_gemv(m, length, in_parts):
    a = te.placeholder((length,), name="a")
    b = te.placeholder((m, length), name="b")
    k = te.reduce_axis((0, length), name="k")
    c = te.compute((m,), lambda i: te.sum(a[k] * b[i, k], axis=k), name="c")
    Ab = tvm.tir.decl_buffer(a.shape, a.dtype, name="A", offset_factor=1, strides=[1])
    Bb = tvm.tir.decl_buffer(b.shape, b.dtype, name="B", offset_factor=1, strides=[te.var("s1"), 1])
    Cb = tvm.tir.decl_buffer(c.shape, c.dtype, name="C", offset_factor=1, strides=[1])

    def intrin_func(ins, outs):
        aa, bb = ins
        cc = outs[0]

        def update():
            ib = tvm.tir.ir_builder.create()
            pointers = cc.access_ptr("w"), aa.access_ptr("r"), bb.access_ptr("r")
            ib.emit(
                tvm.tir.call_extern("int32", "gemv_update", *pointers, m, length, bb.strides[0])
            )
            return ib.get()

        def reset():
            ib = tvm.tir.ir_builder.create()
            ib.emit(tvm.tir.call_extern("int32", "gemv_reset", cc.access_ptr("w"), m))
            return ib.get()

        return (update(), reset(), update()) if in_parts else update()

    return te.decl_tensor_intrin(c.op, intrin_func, binds={a: Ab, b: Bb, c: Cb})


def verify(s, start):
    print(tvm.lower(s, [A, B, C], simple_mode=True))
    func = tvm.build(s, [A, B, C], target="llvm", name="gemv")
    dev = tvm.device("cpu", 0)
    a = np.random.uniform(size=get_const_tuple(A.shape)).astype(A.dtype)
    b = np.random.uniform(size=get_const_tuple(B.shape)).astype(B.dtype)
    c = tvm.nd.array(np.full(get_const_tuple(C.shape), start, dtype=C.dtype), dev)
    func(tvm.nd.array(a, dev), tvm.nd.array(b, dev), c)
    tvm.testing.assert_allclose(c.numpy(), np.dot(a, b.T), rtol=1e-3)


factor = 16
x, y = C.op.axis
(z,) = C.op.reduce_axis
s = te.create_schedule(C.op)
yo, yi = s[C].split(y, factor=factor)
s[C].reorder(x, yo, yi, z)
s[C].tensorize(yi, intrin_gemv(factor, L, in_parts=False))
s[C].pragma(x, "import_llvm", KERNELS)
verify(s, start=0)  # this body only adds, so the output must start at zero

# The same schedule, with the reduction split: now the kernel needs a reset and an update.
zo, zi = s[C].split(z, factor=factor)
s[C].reorder(x, yo, zo, yi, zi)
s[C].tensorize(yi, intrin_gemv(factor, factor, in_parts=True))
s[C].pragma(yo, "import_llvm", KERNELS)
verify(s, start=7)
