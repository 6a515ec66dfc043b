builtin.module attributes {stepwell.format = 1 : i64, stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64"} {
  func.func private @fused_reduce(%in0: !relay.tensor<(size)xf32>) -> !relay.tensor<1xf32> {
    %sum = te.compute (%i0) reduce (%k0 < size) -> !relay.tensor<1xf64> {
      %0 = te.read %in0[%k0] : f32
      %1 = tir.cast %0 : f32 to f64
      te.yield %1
    } from (0.000000e+00 : f64) combine (%old, %new) {
      %2 = arith.addf %old, %new : f64
      te.yield %2
    }
    %narrowed = te.compute (%i0_1) -> !relay.tensor<1xf32> {
      %3 = te.read %sum[%i0_1] : f64
      %4 = tir.cast %3 : f64 to f32
      te.yield %4
    }
    te.schedule {
      %i0_2, %k0_1 = te.axes %sum
      %i0_3 = te.axes %narrowed
    }
    func.return %narrowed : !relay.tensor<1xf32>
  }
  func.func private @fused_less(%in0: !relay.tensor<f32>) -> !relay.tensor<i1> {
    %constant = te.compute () -> !relay.tensor<f32> {
      %0 = arith.constant 0.000000e+00 : f32
      te.yield %0
    }
    %less = te.compute () -> !relay.tensor<i1> {
      %1 = te.read %constant[] : f32
      %2 = te.read %in0[] : f32
      %3 = tir.cmp lt %1, %2 : i1
      te.yield %3
    }
    te.schedule {
      te.compute_inline %constant
      te.axes %less
    }
    func.return %less : !relay.tensor<i1>
  }
  func.func private @fused_negative_concat(%in0: !relay.tensor<(size)xf32>, %in1: !relay.tensor<(n)xf32>) -> !relay.tensor<(size + n)xf32> {
    %negative = te.compute (%i0) -> !relay.tensor<(size)xf32> {
      %0 = te.read %in0[%i0] : f32
      %1 = arith.negf %0 : f32
      te.yield %1
    }
    %concat = te.compute (%i0_1) -> !relay.tensor<(size + n)xf32> {
      %2 = tir.test size < %i0_1 + 1 : i1
      %3 = tir.if %2 -> f32 {
        %4 = te.read %in1[%i0_1 - size] : f32
        tir.yield %4
      } else {
        %5 = te.read %negative[%i0_1] : f32
        tir.yield %5
      }
      te.yield %3
    }
    te.schedule {
      te.compute_inline %negative
      %i0_2 = te.axes %concat
      %i0.o, %i0.i = te.split %i0_2 by 4
      te.vectorize %i0.i
    }
    func.return %concat : !relay.tensor<(size + n)xf32>
  }
  func.func private @fused_abs(%in0: !relay.tensor<(size)xf32>) -> !relay.tensor<(size)xf32> {
    %abs = te.compute (%i0) -> !relay.tensor<(size)xf32> {
      %0 = te.read %in0[%i0] : f32
      %1 = math.absf %0 : f32
      te.yield %1
    }
    te.schedule {
      %i0_1 = te.axes %abs
      %i0.o, %i0.i = te.split %i0_1 by 4
      te.vectorize %i0.i
    }
    func.return %abs : !relay.tensor<(size)xf32>
  }
  func.func private @fused_negative(%in0: !relay.tensor<(n)xf32>) -> !relay.tensor<(n)xf32> {
    %negative = te.compute (%i0) -> !relay.tensor<(n)xf32> {
      %0 = te.read %in0[%i0] : f32
      %1 = arith.negf %0 : f32
      te.yield %1
    }
    te.schedule {
      %i0_1 = te.axes %negative
      %i0.o, %i0.i = te.split %i0_1 by 4
      te.vectorize %i0.i
    }
    func.return %negative : !relay.tensor<(n)xf32>
  }
  func.func @main(%x: !relay.tensor<(n)xf32>) -> !relay.tensor<(size_1)xf32> attributes {stepwell.inputs = ["x"], stepwell.outputs = ["y"]} {
    %grown = relay.loop %i < 2 carry (%s = %x) -> !relay.tensor<(size)xf32> binds ["size"] {
      %next = relay.call @fused_negative_concat(%s, %x) : !relay.tensor<(size + n)xf32>
      relay.yield %next
    }
    %0 = relay.call @fused_reduce(%grown) : !relay.tensor<1xf32>
    %total = relay.reshape %0 : !relay.tensor<f32>
    %positive = relay.call @fused_less(%total) : !relay.tensor<i1>
    %y = relay.if %positive -> !relay.tensor<(size_1)xf32> binds ["size_1"] {
      %t = relay.call @fused_abs(%grown) : !relay.tensor<(size)xf32>
      relay.yield %t
    } else {
      %f = relay.call @fused_negative(%x) : !relay.tensor<(n)xf32>
      relay.yield %f
    }
    func.return %y : !relay.tensor<(size_1)xf32>
  }
}
