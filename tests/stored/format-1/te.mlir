builtin.module attributes {stepwell.format = 1 : i64, stepwell.weights = "relay.mlir.safetensors", stepwell.target = "llvm -mtriple=x86_64-linux-gnu"} {
  func.func private @fused_pack_packed_conv_add_relu(%in0: !relay.tensor<1x3x12x12xf32>, %in1: !relay.tensor<3x3x3x3x4xf32>, %in2: !relay.tensor<1x3x1x1x4xf32>) -> !relay.tensor<1x3x12x12x4xf32> {
    %pack = te.compute (%i0, %i1, %i2, %i3, %i4) -> !relay.tensor<1x1x12x12x4xf32> {
      %0 = tir.test %i1 * 4 + %i4 < 3 : i1
      %1 = tir.if %0 -> f32 {
        %2 = te.read %in0[%i0, %i1 * 4 + %i4, %i2, %i3] : f32
        tir.yield %2
      } else {
        %3 = arith.constant 0.000000e+00 : f32
        tir.yield %3
      }
      te.yield %1
    }
    %padded = te.compute "staging" (%n, %c, %h, %w, %v) -> !relay.tensor<1x1x14x14x4xf32> {
      %4 = tir.test %h >= 1 and %h < 13 and %w >= 1 and %w < 13 : i1
      %5 = tir.if %4 -> f32 {
        %6 = te.read %pack[%n, %c, %h - 1, %w - 1, %v] : f32
        tir.yield %6
      } else {
        %7 = arith.constant 0.000000e+00 : f32
        tir.yield %7
      }
      te.yield %5
    }
    %conv = te.compute "conv" (%n_1, %c_1, %h_1, %w_1, %v_1) reduce (%kh < 3, %kw < 3, %kc < 3) -> !relay.tensor<1x3x12x12x4xf32> {
      %8 = te.read %padded[%n_1, %kc floordiv 4, %h_1 + %kh, %w_1 + %kw, %kc mod 4] : f32
      %9 = te.read %in1[%c_1, %kh, %kw, %kc, %v_1] : f32
      %10 = arith.mulf %8, %9 : f32
      te.yield %10
    } from (0.000000e+00 : f32) combine (%old, %new) {
      %11 = arith.addf %old, %new : f32
      te.yield %11
    }
    %add = te.compute (%n_2, %c_2, %h_2, %w_2, %v_2) -> !relay.tensor<1x3x12x12x4xf32> {
      %12 = te.read %conv[0, %c_2, %h_2, %w_2, %v_2] : f32
      %13 = te.read %in2[0, %c_2, 0, 0, %v_2] : f32
      %14 = arith.addf %12, %13 : f32
      te.yield %14
    }
    %relu = te.compute (%n_3, %c_3, %h_3, %w_3, %v_3) -> !relay.tensor<1x3x12x12x4xf32> {
      %15 = te.read %add[0, %c_3, %h_3, %w_3, %v_3] : f32
      %16 = arith.constant 0.000000e+00 : f32
      %17 = arith.maximumf %15, %16 : f32
      te.yield %17
    }
    te.schedule {
      te.compute_inline %pack
      te.compute_inline %add
      %n_4, %c_4, %h_4, %w_4, %v_4 = te.axes %padded
      %n_5, %c_5, %h_5, %w_5, %v_5, %kh_1, %kw_1, %kc_1 = te.axes %conv
      %n_6, %c_6, %h_6, %w_6, %v_6 = te.axes %relu
      te.unroll %kc_1
      %c.o, %c.i = te.split %c_6 by 3
      %w.o, %w.i = te.split %w_6 by 3
      %h.o, %h.i = te.split %h_6 by 1
      te.reorder %h.o, %c.o, %h.i, %w.o, %c.i
      te.unroll %c.i
      te.unroll %w.i
      te.vectorize %v_6
      %n_h.o_c.o_h.i_w.o = te.fuse %n_6, %h.o, %c.o, %h.i, %w.o
      te.parallel %n_h.o_c.o_h.i_w.o
      te.vectorize %v_4
      te.compute_at %conv, %n_h.o_c.o_h.i_w.o
      te.reorder %h_5, %kh_1, %kw_1, %kc_1, %w_5, %c_5, %v_5
      te.unroll %w_5
      te.unroll %c_5
      te.vectorize %v_5
    }
    func.return %relu : !relay.tensor<1x3x12x12x4xf32>
  }
  func.func private @fused_max_pool(%in0: !relay.tensor<1x3x12x12x4xf32>) -> !relay.tensor<1x3x6x6x4xf32> {
    %pool = te.compute "window" (%n, %c, %h, %w, %v) reduce (%kh < 2, %kw < 2) -> !relay.tensor<1x3x6x6x4xf32> {
      %0 = te.read %in0[%n, %c, %h * 2 + %kh, %w * 2 + %kw, %v] : f32
      te.yield %0
    } from (0xff800000 : f32) combine (%old, %new) {
      %1 = arith.maximumf %old, %new : f32
      te.yield %1
    }
    %stored = te.compute (%n_1, %c_1, %h_1, %w_1, %v_1) -> !relay.tensor<1x3x6x6x4xf32> {
      %2 = te.read %pool[%n_1, %c_1, %h_1, %w_1, %v_1] : f32
      te.yield %2
    }
    te.schedule {
      %n_2, %c_2, %h_2, %w_2, %v_2, %kh_1, %kw_1 = te.axes %pool
      %n_3, %c_3, %h_3, %w_3, %v_3 = te.axes %stored
      %w.o, %w.i = te.split %w_3 by 3
      te.compute_at %pool, %w.o
      te.reorder %kh_1, %kw_1, %w_2, %v_2
      te.unroll %w.i
      te.vectorize %v_3
      te.unroll %w_2
      te.vectorize %v_2
      te.unroll %kh_1
      te.unroll %kw_1
    }
    func.return %stored : !relay.tensor<1x3x6x6x4xf32>
  }
  func.func private @fused_reduce_divide(%in0: !relay.tensor<1x3x6x6x4xf32>) -> !relay.tensor<1x3x1x1x4xf32> {
    %constant = te.compute () -> !relay.tensor<f32> {
      %0 = arith.constant 3.600000e+01 : f32
      te.yield %0
    }
    %sum = te.compute (%i0, %i1, %i2, %i3, %i4) reduce (%k0 < 6, %k1 < 6) -> !relay.tensor<1x3x1x1x4xf32> {
      %1 = te.read %in0[%i0, %i1, %k0, %k1, %i4] : f32
      te.yield %1
    } from (0.000000e+00 : f32) combine (%old, %new) {
      %2 = arith.addf %old, %new : f32
      te.yield %2
    }
    %divide = te.compute (%i0_1, %i1_1, %i2_1, %i3_1, %i4_1) -> !relay.tensor<1x3x1x1x4xf32> {
      %3 = te.read %sum[0, %i1_1, 0, 0, %i4_1] : f32
      %4 = te.read %constant[] : f32
      %5 = arith.divf %3, %4 : f32
      te.yield %5
    }
    te.schedule {
      te.compute_inline %constant
      %i0_2, %i1_2, %i2_2, %i3_2, %i4_2, %k0_1, %k1_1 = te.axes %sum
      %i0_3, %i1_3, %i2_3, %i3_3, %i4_3 = te.axes %divide
      te.reorder %i2_3, %i3_3, %i1_3
      te.reorder %i2_2, %i3_2, %k0_1, %k1_1, %i1_2, %i4_2
      te.unroll %i1_3
      te.vectorize %i4_3
      te.unroll %i1_2
      te.vectorize %i4_2
    }
    func.return %divide : !relay.tensor<1x3x1x1x4xf32>
  }
  func.func private @fused_packed_matmul_add(%in0: !relay.tensor<1x12xf32>, %in1: !relay.tensor<2x12x4xf32>, %in2: !relay.tensor<1x2x4xf32>) -> !relay.tensor<1x2x4xf32> {
    %matmul = te.compute "matmul" (%i0, %i1, %i2) reduce (%k0 < 12) -> !relay.tensor<1x2x4xf32> {
      %0 = te.read %in0[%i0, %k0] : f32
      %1 = te.read %in1[%i1, %k0, %i2] : f32
      %2 = arith.mulf %0, %1 : f32
      te.yield %2
    } from (0.000000e+00 : f32) combine (%old, %new) {
      %3 = arith.addf %old, %new : f32
      te.yield %3
    }
    %add = te.compute (%i0_1, %i1_1, %i2_1) -> !relay.tensor<1x2x4xf32> {
      %4 = te.read %matmul[0, %i1_1, %i2_1] : f32
      %5 = te.read %in2[0, %i1_1, %i2_1] : f32
      %6 = arith.addf %4, %5 : f32
      te.yield %6
    }
    te.schedule {
      %i0_2, %i1_2, %i2_2, %k0_1 = te.axes %matmul
      %i0_3, %i1_3, %i2_3 = te.axes %add
      %i1.o, %i1.i = te.split %i1_3 by 2
      %i0.o, %i0.i = te.split %i0_3 by 1
      %i0.o.o, %i0.o.i = te.split %i0.o by 1
      te.reorder %i1.o, %i0.o.i, %i1.i, %i0.i
      te.unroll %i1.i
      te.unroll %i0.i
      te.vectorize %i2_3
      te.compute_at %matmul, %i0.o.i
      te.reorder %k0_1, %i0_2, %i1_2, %i2_2
      te.unroll %i0_2
      te.unroll %i1_2
      te.vectorize %i2_2
    }
    func.return %add : !relay.tensor<1x2x4xf32>
  }
  func.func private @fused_unpack(%in0: !relay.tensor<1x2x4xf32>) -> !relay.tensor<1x5xf32> {
    %unpack = te.compute (%i0, %i1) -> !relay.tensor<1x5xf32> {
      %0 = te.read %in0[%i0, %i1 floordiv 4, %i1 mod 4] : f32
      te.yield %0
    }
    te.schedule {
      %i0_1, %i1_1 = te.axes %unpack
      %i1.o, %i1.i = te.split %i1_1 by 4
      te.vectorize %i1.i
    }
    func.return %unpack : !relay.tensor<1x5xf32>
  }
  func.func private @fused_softmax(%in0: !relay.tensor<1x5xf32>) -> !relay.tensor<1x5xf32> {
    %peak = te.compute (%i0, %i1) reduce (%k0 < 5) -> !relay.tensor<1x1xf32> {
      %0 = te.read %in0[%i0, %k0] : f32
      te.yield %0
    } from (0xff800000 : f32) combine (%old, %new) {
      %1 = arith.maximumf %old, %new : f32
      te.yield %1
    }
    %shifted = te.compute (%i0_1, %i1_1) -> !relay.tensor<1x5xf32> {
      %2 = te.read %in0[%i0_1, %i1_1] : f32
      %3 = te.read %peak[0, 0] : f32
      %4 = arith.subf %2, %3 : f32
      te.yield %4
    }
    %exp = te.compute "shared" (%i0_2, %i1_2) -> !relay.tensor<1x5xf32> {
      %5 = te.read %shifted[%i0_2, %i1_2] : f32
      %6 = math.exp %5 : f32
      te.yield %6
    }
    %total = te.compute (%i0_3, %i1_3) reduce (%k0_1 < 5) -> !relay.tensor<1x1xf32> {
      %7 = te.read %exp[%i0_3, %k0_1] : f32
      te.yield %7
    } from (0.000000e+00 : f32) combine (%old_1, %new_1) {
      %8 = arith.addf %old_1, %new_1 : f32
      te.yield %8
    }
    %softmax = te.compute (%i0_4, %i1_4) -> !relay.tensor<1x5xf32> {
      %9 = te.read %exp[%i0_4, %i1_4] : f32
      %10 = te.read %total[0, 0] : f32
      %11 = arith.divf %9, %10 : f32
      te.yield %11
    }
    te.schedule {
      te.compute_inline %shifted
      %i0_5, %i1_5, %k0_2 = te.axes %peak
      %i0_6, %i1_6 = te.axes %exp
      %i0_7, %i1_7, %k0_3 = te.axes %total
      %i0_8, %i1_8 = te.axes %softmax
      %i1.o, %i1.i = te.split %i1_6 by 4
      te.vectorize %i1.i
      %i1.o_1, %i1.i_1 = te.split %i1_8 by 4
      te.vectorize %i1.i_1
    }
    func.return %softmax : !relay.tensor<1x5xf32>
  }
  func.func @main(%data: !relay.tensor<1x3x12x12xf32>) -> !relay.tensor<1x5xf32> attributes {stepwell.inputs = ["data"], stepwell.outputs = ["softmax7"]} {
    %0 = relay.param "conv.weight" : !relay.tensor<3x3x3x3x4xf32>
    %1 = relay.param "bn.bias" : !relay.tensor<1x3x1x1x4xf32>
    %relu2 = relay.call @fused_pack_packed_conv_add_relu(%data, %0, %1) : !relay.tensor<1x3x12x12x4xf32>
    %maxpool3 = relay.call @fused_max_pool(%relu2) : !relay.tensor<1x3x6x6x4xf32>
    %globalaveragepool4 = relay.call @fused_reduce_divide(%maxpool3) : !relay.tensor<1x3x1x1x4xf32>
    %flatten5 = relay.reshape %globalaveragepool4 : !relay.tensor<1x12xf32>
    %2 = relay.param "fc.weight" : !relay.tensor<2x12x4xf32>
    %3 = relay.param "fc.bias" : !relay.tensor<1x2x4xf32>
    %fc = relay.call @fused_packed_matmul_add(%flatten5, %2, %3) : !relay.tensor<1x2x4xf32>
    %fc_1 = relay.call @fused_unpack(%fc) : !relay.tensor<1x5xf32>
    %softmax7 = relay.call @fused_softmax(%fc_1) : !relay.tensor<1x5xf32>
    func.return %softmax7 : !relay.tensor<1x5xf32>
  }
  relay.prepare {
    %conv.weight = relay.weight "conv.weight" : !relay.tensor<12x3x3x3xf32>
    %bn.weight = relay.weight "bn.weight" : !relay.tensor<12xf32>
    %bn.bias = relay.weight "bn.bias" : !relay.tensor<12xf32>
    %bn.running_mean = relay.weight "bn.running_mean" : !relay.tensor<12xf32>
    %bn.running_var = relay.weight "bn.running_var" : !relay.tensor<12xf32>
    %0 = relay.constant [1.0e-05] : !relay.tensor<f32>
    %1 = relay.add %bn.running_var, %0 : !relay.tensor<12xf32>
    %2 = relay.sqrt %1 : !relay.tensor<12xf32>
    %3 = relay.divide %bn.weight, %2 : !relay.tensor<12xf32>
    %4 = relay.multiply %bn.running_mean, %3 : !relay.tensor<12xf32>
    %5 = relay.subtract %bn.bias, %4 : !relay.tensor<12xf32>
    %6 = relay.reshape %3 : !relay.tensor<12x1x1x1xf32>
    %7 = relay.multiply %conv.weight, %6 : !relay.tensor<12x3x3x3xf32>
    %8 = relay.transpose %7 axes [0, 2, 3, 1] : !relay.tensor<12x3x3x3xf32>
    %9 = relay.pack %8 axes [0] blocks [4] : !relay.tensor<3x3x3x3x4xf32>
    relay.define_param "conv.weight" = %9
    %10 = relay.reshape %5 : !relay.tensor<1x3x1x1x4xf32>
    relay.define_param "bn.bias" = %10
    %fc.weight = relay.weight "fc.weight" : !relay.tensor<5x12xf32>
    %fc.bias = relay.weight "fc.bias" : !relay.tensor<5xf32>
    %11 = relay.pack %fc.weight axes [0] blocks [4] : !relay.tensor<2x12x4xf32>
    relay.define_param "fc.weight" = %11
    %12 = relay.reshape %fc.bias : !relay.tensor<1x5xf32>
    %13 = relay.pack %12 axes [1] blocks [4] : !relay.tensor<1x2x4xf32>
    relay.define_param "fc.bias" = %13
  }
}
