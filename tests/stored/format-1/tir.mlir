builtin.module attributes {stepwell.format = 1 : i64, stepwell.weights = "relay.mlir.safetensors", stepwell.target = "llvm -mtriple=x86_64-linux-gnu"} {
  func.func private @fused_pack_packed_conv_add_relu(%in0: !tir.buffer<1x3x12x12xf32>, %in1: !tir.buffer<3x3x3x3x4xf32>, %in2: !tir.buffer<1x3x1x1x4xf32>, %relu: !tir.buffer<1x3x12x12x4xf32>) {
    %padded = tir.alloc : !tir.buffer<1x1x14x14x4xf32>
    tir.for %h in 0 to 14 {
      tir.for %v in 0 to 4 vectorize {
        %0 = arith.constant 0.000000e+00 : f32
        tir.store %0, %padded[0, 0, %h, 0, %v]
      }
      tir.for %w in 1 to 13 {
        tir.for %v_1 in 0 to 4 vectorize {
          %1 = tir.test %h >= 1 and %h < 13 : i1
          %2 = tir.if %1 -> f32 {
            %3 = tir.test %v_1 < 3 : i1
            %4 = tir.if %3 -> f32 {
              %5 = tir.load %in0[0, %v_1, %h - 1, %w - 1] : f32
              tir.yield %5
            } else {
              %6 = arith.constant 0.000000e+00 : f32
              tir.yield %6
            }
            tir.yield %4
          } else {
            %7 = arith.constant 0.000000e+00 : f32
            tir.yield %7
          }
          tir.store %2, %padded[0, 0, %h, %w, %v_1]
        }
      }
      tir.for %v_2 in 0 to 4 vectorize {
        %8 = arith.constant 0.000000e+00 : f32
        tir.store %8, %padded[0, 0, %h, 13, %v_2]
      }
    }
    tir.for %n_h.o_c.o_h.i_w.o in 0 to 48 parallel {
      %conv = tir.alloc : !tir.buffer<1x3x1x3x4xf32>
      tir.for %w_1 in 0 to 3 unroll {
        tir.for %c in 0 to 3 unroll {
          tir.for %v_3 in 0 to 4 vectorize {
            %9 = arith.constant 0.000000e+00 : f32
            tir.store %9, %conv[0, %c, 0, %w_1, %v_3]
          }
        }
      }
      tir.for %kh in 0 to 3 {
        tir.for %kw in 0 to 3 {
          tir.for %kc in 0 to 3 unroll {
            tir.for %w_2 in 0 to 3 unroll {
              tir.for %c_1 in 0 to 3 unroll {
                tir.for %v_4 in 0 to 4 vectorize {
                  %10 = tir.load %padded[0, 0, (%n_h.o_c.o_h.i_w.o floordiv 4) + %kh, (%n_h.o_c.o_h.i_w.o mod 4) * 3 + %w_2 + %kw, %kc] : f32
                  %11 = tir.load %in1[%c_1, %kh, %kw, %kc, %v_4] : f32
                  %12 = arith.mulf %10, %11 : f32
                  %13 = tir.load %conv[0, %c_1, 0, %w_2, %v_4] : f32
                  %14 = arith.addf %13, %12 : f32
                  tir.store %14, %conv[0, %c_1, 0, %w_2, %v_4]
                }
              }
            }
          }
        }
      }
      tir.for %c.i in 0 to 3 unroll {
        tir.for %w.i in 0 to 3 unroll {
          tir.for %v_5 in 0 to 4 vectorize {
            %15 = tir.load %conv[0, %c.i, 0, %w.i, %v_5] : f32
            %16 = tir.load %in2[0, %c.i, 0, 0, %v_5] : f32
            %17 = arith.addf %15, %16 : f32
            %18 = arith.constant 0.000000e+00 : f32
            %19 = arith.maximumf %17, %18 : f32
            tir.store %19, %relu[0, %c.i, %n_h.o_c.o_h.i_w.o floordiv 4, (%n_h.o_c.o_h.i_w.o mod 4) * 3 + %w.i, %v_5]
          }
        }
      }
    }
    func.return
  }
  func.func private @fused_max_pool(%in0: !tir.buffer<1x3x12x12x4xf32>, %stored: !tir.buffer<1x3x6x6x4xf32>) {
    tir.for %c in 0 to 3 {
      tir.for %h in 0 to 6 {
        tir.for %w.o in 0 to 2 {
          %pool = tir.alloc : !tir.buffer<1x1x1x3x4xf32>
          tir.for %w in 0 to 3 unroll {
            tir.for %v in 0 to 4 vectorize {
              %0 = arith.constant 0xff800000 : f32
              tir.store %0, %pool[0, 0, 0, %w, %v]
            }
          }
          tir.for %kh in 0 to 2 unroll {
            tir.for %kw in 0 to 2 unroll {
              tir.for %w_1 in 0 to 3 unroll {
                tir.for %v_1 in 0 to 4 vectorize {
                  %1 = tir.load %in0[0, %c, %h * 2 + %kh, %w.o * 6 + %w_1 * 2 + %kw, %v_1] : f32
                  %2 = tir.load %pool[0, 0, 0, %w_1, %v_1] : f32
                  %3 = arith.maximumf %2, %1 : f32
                  tir.store %3, %pool[0, 0, 0, %w_1, %v_1]
                }
              }
            }
          }
          tir.for %w.i in 0 to 3 unroll {
            tir.for %v_2 in 0 to 4 vectorize {
              %4 = tir.load %pool[0, 0, 0, %w.i, %v_2] : f32
              tir.store %4, %stored[0, %c, %h, %w.o * 3 + %w.i, %v_2]
            }
          }
        }
      }
    }
    func.return
  }
  func.func private @fused_reduce_divide(%in0: !tir.buffer<1x3x6x6x4xf32>, %divide: !tir.buffer<1x3x1x1x4xf32>) {
    %sum = tir.alloc : !tir.buffer<1x3x1x1x4xf32>
    tir.for %i1 in 0 to 3 unroll {
      tir.for %i4 in 0 to 4 vectorize {
        %0 = arith.constant 0.000000e+00 : f32
        tir.store %0, %sum[0, %i1, 0, 0, %i4]
      }
    }
    tir.for %k0 in 0 to 6 {
      tir.for %k1 in 0 to 6 {
        tir.for %i1_1 in 0 to 3 unroll {
          tir.for %i4_1 in 0 to 4 vectorize {
            %1 = tir.load %in0[0, %i1_1, %k0, %k1, %i4_1] : f32
            %2 = tir.load %sum[0, %i1_1, 0, 0, %i4_1] : f32
            %3 = arith.addf %2, %1 : f32
            tir.store %3, %sum[0, %i1_1, 0, 0, %i4_1]
          }
        }
      }
    }
    tir.for %i1_2 in 0 to 3 unroll {
      tir.for %i4_2 in 0 to 4 vectorize {
        %4 = tir.load %sum[0, %i1_2, 0, 0, %i4_2] : f32
        %5 = arith.constant 3.600000e+01 : f32
        %6 = arith.divf %4, %5 : f32
        tir.store %6, %divide[0, %i1_2, 0, 0, %i4_2]
      }
    }
    func.return
  }
  func.func private @fused_packed_matmul_add(%in0: !tir.buffer<1x12xf32>, %in1: !tir.buffer<2x12x4xf32>, %in2: !tir.buffer<1x2x4xf32>, %add: !tir.buffer<1x2x4xf32>) {
    %matmul = tir.alloc : !tir.buffer<1x2x4xf32>
    tir.for %i1 in 0 to 2 unroll {
      tir.for %i2 in 0 to 4 vectorize {
        %0 = arith.constant 0.000000e+00 : f32
        tir.store %0, %matmul[0, %i1, %i2]
      }
    }
    tir.for %k0 in 0 to 12 {
      tir.for %i1_1 in 0 to 2 unroll {
        tir.for %i2_1 in 0 to 4 vectorize {
          %1 = tir.load %in0[0, %k0] : f32
          %2 = tir.load %in1[%i1_1, %k0, %i2_1] : f32
          %3 = arith.mulf %1, %2 : f32
          %4 = tir.load %matmul[0, %i1_1, %i2_1] : f32
          %5 = arith.addf %4, %3 : f32
          tir.store %5, %matmul[0, %i1_1, %i2_1]
        }
      }
    }
    tir.for %i1.i in 0 to 2 unroll {
      tir.for %i2_2 in 0 to 4 vectorize {
        %6 = tir.load %matmul[0, %i1.i, %i2_2] : f32
        %7 = tir.load %in2[0, %i1.i, %i2_2] : f32
        %8 = arith.addf %6, %7 : f32
        tir.store %8, %add[0, %i1.i, %i2_2]
      }
    }
    func.return
  }
  func.func private @fused_unpack(%in0: !tir.buffer<1x2x4xf32>, %unpack: !tir.buffer<1x5xf32>) {
    tir.for %i1.i in 0 to 4 vectorize {
      %0 = tir.load %in0[0, 0, %i1.i] : f32
      tir.store %0, %unpack[0, %i1.i]
    }
    %1 = tir.load %in0[0, 1, 0] : f32
    tir.store %1, %unpack[0, 4]
    func.return
  }
  func.func private @fused_softmax(%in0: !tir.buffer<1x5xf32>, %softmax: !tir.buffer<1x5xf32>) {
    %peak = tir.alloc : !tir.buffer<1x1xf32>
    %0 = arith.constant 0xff800000 : f32
    tir.store %0, %peak[0, 0]
    tir.for %k0 in 0 to 5 {
      %1 = tir.load %in0[0, %k0] : f32
      %2 = tir.load %peak[0, 0] : f32
      %3 = arith.maximumf %2, %1 : f32
      tir.store %3, %peak[0, 0]
    }
    %exp = tir.alloc : !tir.buffer<1x5xf32>
    tir.for %i1.i in 0 to 4 vectorize {
      %4 = tir.load %in0[0, %i1.i] : f32
      %5 = tir.load %peak[0, 0] : f32
      %6 = arith.subf %4, %5 : f32
      %7 = math.exp %6 : f32
      tir.store %7, %exp[0, %i1.i]
    }
    %8 = tir.load %in0[0, 4] : f32
    %9 = tir.load %peak[0, 0] : f32
    %10 = arith.subf %8, %9 : f32
    %11 = math.exp %10 : f32
    tir.store %11, %exp[0, 4]
    %total = tir.alloc : !tir.buffer<1x1xf32>
    %12 = arith.constant 0.000000e+00 : f32
    tir.store %12, %total[0, 0]
    tir.for %k0_1 in 0 to 5 {
      %13 = tir.load %exp[0, %k0_1] : f32
      %14 = tir.load %total[0, 0] : f32
      %15 = arith.addf %14, %13 : f32
      tir.store %15, %total[0, 0]
    }
    tir.for %i1.i_1 in 0 to 4 vectorize {
      %16 = tir.load %exp[0, %i1.i_1] : f32
      %17 = tir.load %total[0, 0] : f32
      %18 = arith.divf %16, %17 : f32
      tir.store %18, %softmax[0, %i1.i_1]
    }
    %19 = tir.load %exp[0, 4] : f32
    %20 = tir.load %total[0, 0] : f32
    %21 = arith.divf %19, %20 : f32
    tir.store %21, %softmax[0, 4]
    func.return
  }
  func.func @main(%data: !tir.buffer<1x3x12x12xf32>, %softmax7: !tir.buffer<1x5xf32>) attributes {stepwell.inputs = ["data"], stepwell.outputs = ["softmax7"]} {
    %arena = tir.alloc : !tir.buffer<8640xui8>
    %0 = tir.param "conv.weight" : !tir.buffer<3x3x3x3x4xf32>
    %1 = tir.param "bn.bias" : !tir.buffer<1x3x1x1x4xf32>
    %relu2 = tir.view %arena : !tir.buffer<1x3x12x12x4xf32>
    func.call @fused_pack_packed_conv_add_relu(%data, %0, %1, %relu2) : (!tir.buffer<1x3x12x12xf32>, !tir.buffer<3x3x3x3x4xf32>, !tir.buffer<1x3x1x1x4xf32>, !tir.buffer<1x3x12x12x4xf32>) -> ()
    %maxpool3 = tir.view %arena at 6912 : !tir.buffer<1x3x6x6x4xf32>
    func.call @fused_max_pool(%relu2, %maxpool3) : (!tir.buffer<1x3x12x12x4xf32>, !tir.buffer<1x3x6x6x4xf32>) -> ()
    %globalaveragepool4 = tir.view %arena : !tir.buffer<1x3x1x1x4xf32>
    func.call @fused_reduce_divide(%maxpool3, %globalaveragepool4) : (!tir.buffer<1x3x6x6x4xf32>, !tir.buffer<1x3x1x1x4xf32>) -> ()
    %flatten5 = tir.view %globalaveragepool4 : !tir.buffer<1x12xf32>
    %2 = tir.param "fc.weight" : !tir.buffer<2x12x4xf32>
    %3 = tir.param "fc.bias" : !tir.buffer<1x2x4xf32>
    %fc = tir.view %arena at 64 : !tir.buffer<1x2x4xf32>
    func.call @fused_packed_matmul_add(%flatten5, %2, %3, %fc) : (!tir.buffer<1x12xf32>, !tir.buffer<2x12x4xf32>, !tir.buffer<1x2x4xf32>, !tir.buffer<1x2x4xf32>) -> ()
    %fc_1 = tir.view %arena : !tir.buffer<1x5xf32>
    func.call @fused_unpack(%fc, %fc_1) : (!tir.buffer<1x2x4xf32>, !tir.buffer<1x5xf32>) -> ()
    func.call @fused_softmax(%fc_1, %softmax7) : (!tir.buffer<1x5xf32>, !tir.buffer<1x5xf32>) -> ()
    func.return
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
