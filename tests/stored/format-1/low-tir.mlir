builtin.module attributes {stepwell.format = 1 : i64, stepwell.weights = "relay.mlir.safetensors", stepwell.target = "llvm -mtriple=x86_64-linux-gnu"} {
  func.func private @fused_pack_packed_conv_add_relu.task(%begin: index, %end: index, %scratch: !tir.buffer<0xui8>, %padded: !tir.buffer<784xf32>, %in1: !tir.buffer<324xf32>, %in2: !tir.buffer<12xf32>, %relu: !tir.buffer<1728xf32>) {
    tir.for %n_h.o_c.o_h.i_w.o in %begin to %end {
      %conv = tir.alloc "stack" : !tir.buffer<36xf32>
      tir.for %w in 0 to 3 unroll {
        tir.for %c in 0 to 3 unroll {
          %0 = arith.constant 0.000000e+00 : f32
          %1 = tir.broadcast %0 : vector<4xf32>
          tir.store %1, %conv[%c * 12 + %w * 4 + lane]
        }
      }
      tir.for %kh in 0 to 3 {
        tir.for %kw in 0 to 3 {
          tir.for %kc in 0 to 3 unroll {
            tir.for %w_1 in 0 to 3 unroll {
              tir.for %c_1 in 0 to 3 unroll {
                %2 = tir.load %padded[(%n_h.o_c.o_h.i_w.o floordiv 4) * 56 + %kh * 56 + (%n_h.o_c.o_h.i_w.o mod 4) * 12 + %w_1 * 4 + %kw * 4 + %kc] : f32
                %3 = tir.load %in1[%c_1 * 108 + %kh * 36 + %kw * 12 + %kc * 4 + lane] : vector<4xf32>
                %4 = tir.broadcast %2 : vector<4xf32>
                %5 = tir.load %conv[%c_1 * 12 + %w_1 * 4 + lane] : vector<4xf32>
                %6 = tir.muladd %4, %3, %5 : vector<4xf32>
                tir.store %6, %conv[%c_1 * 12 + %w_1 * 4 + lane]
              }
            }
          }
        }
      }
      tir.for %c.i in 0 to 3 unroll {
        tir.for %w.i in 0 to 3 unroll {
          %7 = tir.load %conv[%c.i * 12 + %w.i * 4 + lane] : vector<4xf32>
          %8 = tir.load %in2[%c.i * 4 + lane] : vector<4xf32>
          %9 = arith.addf %7, %8 : vector<4xf32>
          %10 = arith.constant 0.000000e+00 : f32
          %11 = tir.broadcast %10 : vector<4xf32>
          %12 = tir.cmp lt %9, %11 : vector<4xi1>
          %13 = tir.select %12, %11, %9 : vector<4xf32>
          tir.store %13, %relu[%c.i * 576 + %n_h.o_c.o_h.i_w.o * 12 + %w.i * 4 + lane]
        }
      }
    }
    func.return
  }
  func.func private @fused_pack_packed_conv_add_relu(%in0: !tir.buffer<432xf32>, %in1: !tir.buffer<324xf32>, %in2: !tir.buffer<12xf32>, %relu: !tir.buffer<1728xf32>) {
    %padded = tir.alloc "stack" : !tir.buffer<784xf32>
    tir.for %h in 0 to 14 {
      %0 = arith.constant 0.000000e+00 : f32
      %1 = tir.broadcast %0 : vector<4xf32>
      tir.store %1, %padded[%h * 56 + lane]
      tir.for %w in 1 to 13 {
        %2 = tir.test %h >= 1 and %h < 13 : i1
        %3 = tir.if %2 -> vector<4xf32> {
          %4 = tir.test lane < 3 : vector<4xi1>
          %5 = tir.masked_load %in0[lane * 144 + %h * 12 + %w - 13] where %4 : vector<4xf32>
          %6 = arith.constant true
          %7 = tir.broadcast %6 : vector<4xi1>
          %8 = arith.xori %4, %7 : vector<4xi1>
          %9 = arith.constant 0.000000e+00 : f32
          %10 = tir.broadcast %9 : vector<4xf32>
          %11 = tir.select %4, %5, %10 : vector<4xf32>
          tir.yield %11
        } else {
          %12 = arith.constant 0.000000e+00 : f32
          %13 = tir.broadcast %12 : vector<4xf32>
          tir.yield %13
        }
        tir.store %3, %padded[%h * 56 + %w * 4 + lane]
      }
      %14 = arith.constant 0.000000e+00 : f32
      %15 = tir.broadcast %14 : vector<4xf32>
      tir.store %15, %padded[%h * 56 + lane + 52]
    }
    %16 = tir.index 0 : index
    %17 = tir.index 48 : index
    tir.launch @fused_pack_packed_conv_add_relu.task(%padded, %in1, %in2, %relu) from %16 to %17
    func.return
  }
  func.func private @fused_max_pool(%in0: !tir.buffer<1728xf32>, %stored: !tir.buffer<432xf32>) {
    tir.for %c in 0 to 3 {
      tir.for %h in 0 to 6 {
        tir.for %w.o in 0 to 2 {
          %pool = tir.alloc "stack" : !tir.buffer<12xf32>
          tir.for %w in 0 to 3 unroll {
            %0 = arith.constant 0xff800000 : f32
            %1 = tir.broadcast %0 : vector<4xf32>
            tir.store %1, %pool[%w * 4 + lane]
          }
          tir.for %kh in 0 to 2 unroll {
            tir.for %kw in 0 to 2 unroll {
              tir.for %w_1 in 0 to 3 unroll {
                %2 = tir.load %in0[%c * 576 + %h * 96 + %kh * 48 + %w.o * 24 + %w_1 * 8 + %kw * 4 + lane] : vector<4xf32>
                %3 = tir.load %pool[%w_1 * 4 + lane] : vector<4xf32>
                %4 = tir.cmp lt %3, %2 : vector<4xi1>
                %5 = tir.select %4, %2, %3 : vector<4xf32>
                %6 = tir.cmp ne %2, %2 : vector<4xi1>
                %7 = tir.select %6, %2, %5 : vector<4xf32>
                tir.store %7, %pool[%w_1 * 4 + lane]
              }
            }
          }
          tir.for %w.i in 0 to 3 unroll {
            %8 = tir.load %pool[%w.i * 4 + lane] : vector<4xf32>
            tir.store %8, %stored[%c * 144 + %h * 24 + %w.o * 12 + %w.i * 4 + lane]
          }
        }
      }
    }
    func.return
  }
  func.func private @fused_reduce_divide(%in0: !tir.buffer<432xf32>, %divide: !tir.buffer<12xf32>) {
    %sum = tir.alloc "stack" : !tir.buffer<12xf32>
    tir.for %i1 in 0 to 3 unroll {
      %0 = arith.constant 0.000000e+00 : f32
      %1 = tir.broadcast %0 : vector<4xf32>
      tir.store %1, %sum[%i1 * 4 + lane]
    }
    tir.for %k0 in 0 to 6 {
      tir.for %k1 in 0 to 6 {
        tir.for %i1_1 in 0 to 3 unroll {
          %2 = tir.load %in0[%i1_1 * 144 + %k0 * 24 + %k1 * 4 + lane] : vector<4xf32>
          %3 = tir.load %sum[%i1_1 * 4 + lane] : vector<4xf32>
          %4 = arith.addf %3, %2 : vector<4xf32>
          tir.store %4, %sum[%i1_1 * 4 + lane]
        }
      }
    }
    tir.for %i1_2 in 0 to 3 unroll {
      %5 = tir.load %sum[%i1_2 * 4 + lane] : vector<4xf32>
      %6 = arith.constant 3.600000e+01 : f32
      %7 = tir.broadcast %6 : vector<4xf32>
      %8 = arith.divf %5, %7 : vector<4xf32>
      tir.store %8, %divide[%i1_2 * 4 + lane]
    }
    func.return
  }
  func.func private @fused_packed_matmul_add(%in0: !tir.buffer<12xf32>, %in1: !tir.buffer<96xf32>, %in2: !tir.buffer<8xf32>, %add: !tir.buffer<8xf32>) {
    %matmul = tir.alloc "stack" : !tir.buffer<8xf32>
    tir.for %i1 in 0 to 2 unroll {
      %0 = arith.constant 0.000000e+00 : f32
      %1 = tir.broadcast %0 : vector<4xf32>
      tir.store %1, %matmul[%i1 * 4 + lane]
    }
    tir.for %k0 in 0 to 12 {
      tir.for %i1_1 in 0 to 2 unroll {
        %2 = tir.load %in0[%k0] : f32
        %3 = tir.load %in1[%i1_1 * 48 + %k0 * 4 + lane] : vector<4xf32>
        %4 = tir.broadcast %2 : vector<4xf32>
        %5 = tir.load %matmul[%i1_1 * 4 + lane] : vector<4xf32>
        %6 = tir.muladd %4, %3, %5 : vector<4xf32>
        tir.store %6, %matmul[%i1_1 * 4 + lane]
      }
    }
    tir.for %i1.i in 0 to 2 unroll {
      %7 = tir.load %matmul[%i1.i * 4 + lane] : vector<4xf32>
      %8 = tir.load %in2[%i1.i * 4 + lane] : vector<4xf32>
      %9 = arith.addf %7, %8 : vector<4xf32>
      tir.store %9, %add[%i1.i * 4 + lane]
    }
    func.return
  }
  func.func private @fused_unpack(%in0: !tir.buffer<8xf32>, %unpack: !tir.buffer<5xf32>) {
    %0 = tir.load %in0[lane] : vector<4xf32>
    tir.store %0, %unpack[lane]
    %1 = tir.load %in0[4] : f32
    tir.store %1, %unpack[4]
    func.return
  }
  func.func private @fused_softmax(%in0: !tir.buffer<5xf32>, %softmax: !tir.buffer<5xf32>) {
    %peak = tir.alloc "stack" : !tir.buffer<1xf32>
    %0 = arith.constant 0xff800000 : f32
    tir.store %0, %peak[0]
    tir.for %k0 in 0 to 5 {
      %1 = tir.load %in0[%k0] : f32
      %2 = tir.load %peak[0] : f32
      %3 = tir.cmp lt %2, %1 : i1
      %4 = tir.select %3, %1, %2 : f32
      %5 = tir.cmp ne %1, %1 : i1
      %6 = tir.select %5, %1, %4 : f32
      tir.store %6, %peak[0]
    }
    %exp = tir.alloc "stack" : !tir.buffer<5xf32>
    %7 = tir.load %in0[lane] : vector<4xf32>
    %8 = tir.load %peak[0] : f32
    %9 = tir.broadcast %8 : vector<4xf32>
    %10 = arith.subf %7, %9 : vector<4xf32>
    %11 = arith.constant -1.040000e+02 : f32
    %12 = tir.broadcast %11 : vector<4xf32>
    %13 = tir.cmp lt %10, %12 : vector<4xi1>
    %14 = arith.constant -1.040000e+02 : f32
    %15 = tir.broadcast %14 : vector<4xf32>
    %16 = tir.select %13, %15, %10 : vector<4xf32>
    %17 = arith.constant 8.900000e+01 : f32
    %18 = tir.broadcast %17 : vector<4xf32>
    %19 = tir.cmp lt %18, %16 : vector<4xi1>
    %20 = arith.constant 8.900000e+01 : f32
    %21 = tir.broadcast %20 : vector<4xf32>
    %22 = tir.select %19, %21, %16 : vector<4xf32>
    %23 = arith.constant 1.44269502 : f32
    %24 = tir.broadcast %23 : vector<4xf32>
    %25 = arith.constant 0x4B400000 : f32
    %26 = tir.broadcast %25 : vector<4xf32>
    %27 = tir.muladd %22, %24, %26 : vector<4xf32>
    %28 = arith.constant 0x4B400000 : f32
    %29 = tir.broadcast %28 : vector<4xf32>
    %30 = arith.subf %27, %29 : vector<4xf32>
    %31 = arith.bitcast %27 : vector<4xf32> to vector<4xi32>
    %32 = arith.constant 1262485504 : i32
    %33 = tir.broadcast %32 : vector<4xi32>
    %34 = arith.subi %31, %33 : vector<4xi32>
    %35 = arith.constant -0.693115234 : f32
    %36 = tir.broadcast %35 : vector<4xf32>
    %37 = tir.muladd %30, %36, %22 : vector<4xf32>
    %38 = arith.constant -3.19461833e-05 : f32
    %39 = tir.broadcast %38 : vector<4xf32>
    %40 = tir.muladd %30, %39, %37 : vector<4xf32>
    %41 = arith.constant 0.00139345322 : f32
    %42 = tir.broadcast %41 : vector<4xf32>
    %43 = arith.constant 0.00836986117 : f32
    %44 = tir.broadcast %43 : vector<4xf32>
    %45 = tir.muladd %42, %40, %44 : vector<4xf32>
    %46 = arith.constant 0.0416664556 : f32
    %47 = tir.broadcast %46 : vector<4xf32>
    %48 = tir.muladd %45, %40, %47 : vector<4xf32>
    %49 = arith.constant 0.166664988 : f32
    %50 = tir.broadcast %49 : vector<4xf32>
    %51 = tir.muladd %48, %40, %50 : vector<4xf32>
    %52 = arith.constant 5.000000e-01 : f32
    %53 = tir.broadcast %52 : vector<4xf32>
    %54 = tir.muladd %51, %40, %53 : vector<4xf32>
    %55 = arith.constant 1.000000e+00 : f32
    %56 = tir.broadcast %55 : vector<4xf32>
    %57 = tir.muladd %54, %40, %56 : vector<4xf32>
    %58 = arith.constant 1.000000e+00 : f32
    %59 = tir.broadcast %58 : vector<4xf32>
    %60 = tir.muladd %57, %40, %59 : vector<4xf32>
    %61 = arith.constant 1 : i32
    %62 = tir.broadcast %61 : vector<4xi32>
    %63 = arith.shrsi %34, %62 : vector<4xi32>
    %64 = arith.subi %34, %63 : vector<4xi32>
    %65 = arith.constant 127 : i32
    %66 = tir.broadcast %65 : vector<4xi32>
    %67 = arith.addi %63, %66 : vector<4xi32>
    %68 = arith.constant 23 : i32
    %69 = tir.broadcast %68 : vector<4xi32>
    %70 = arith.shli %67, %69 : vector<4xi32>
    %71 = arith.bitcast %70 : vector<4xi32> to vector<4xf32>
    %72 = arith.mulf %60, %71 : vector<4xf32>
    %73 = arith.constant 127 : i32
    %74 = tir.broadcast %73 : vector<4xi32>
    %75 = arith.addi %64, %74 : vector<4xi32>
    %76 = arith.constant 23 : i32
    %77 = tir.broadcast %76 : vector<4xi32>
    %78 = arith.shli %75, %77 : vector<4xi32>
    %79 = arith.bitcast %78 : vector<4xi32> to vector<4xf32>
    %80 = arith.mulf %72, %79 : vector<4xf32>
    tir.store %80, %exp[lane]
    %81 = tir.load %in0[4] : f32
    %82 = tir.load %peak[0] : f32
    %83 = arith.subf %81, %82 : f32
    %84 = arith.constant -1.040000e+02 : f32
    %85 = tir.cmp lt %83, %84 : i1
    %86 = arith.constant -1.040000e+02 : f32
    %87 = tir.select %85, %86, %83 : f32
    %88 = arith.constant 8.900000e+01 : f32
    %89 = tir.cmp lt %88, %87 : i1
    %90 = arith.constant 8.900000e+01 : f32
    %91 = tir.select %89, %90, %87 : f32
    %92 = arith.constant 1.44269502 : f32
    %93 = arith.constant 0x4B400000 : f32
    %94 = tir.muladd %91, %92, %93 : f32
    %95 = arith.constant 0x4B400000 : f32
    %96 = arith.subf %94, %95 : f32
    %97 = arith.bitcast %94 : f32 to i32
    %98 = arith.constant 1262485504 : i32
    %99 = arith.subi %97, %98 : i32
    %100 = arith.constant -0.693115234 : f32
    %101 = tir.muladd %96, %100, %91 : f32
    %102 = arith.constant -3.19461833e-05 : f32
    %103 = tir.muladd %96, %102, %101 : f32
    %104 = arith.constant 0.00139345322 : f32
    %105 = arith.constant 0.00836986117 : f32
    %106 = tir.muladd %104, %103, %105 : f32
    %107 = arith.constant 0.0416664556 : f32
    %108 = tir.muladd %106, %103, %107 : f32
    %109 = arith.constant 0.166664988 : f32
    %110 = tir.muladd %108, %103, %109 : f32
    %111 = arith.constant 5.000000e-01 : f32
    %112 = tir.muladd %110, %103, %111 : f32
    %113 = arith.constant 1.000000e+00 : f32
    %114 = tir.muladd %112, %103, %113 : f32
    %115 = arith.constant 1.000000e+00 : f32
    %116 = tir.muladd %114, %103, %115 : f32
    %117 = arith.constant 1 : i32
    %118 = arith.shrsi %99, %117 : i32
    %119 = arith.subi %99, %118 : i32
    %120 = arith.constant 127 : i32
    %121 = arith.addi %118, %120 : i32
    %122 = arith.constant 23 : i32
    %123 = arith.shli %121, %122 : i32
    %124 = arith.bitcast %123 : i32 to f32
    %125 = arith.mulf %116, %124 : f32
    %126 = arith.constant 127 : i32
    %127 = arith.addi %119, %126 : i32
    %128 = arith.constant 23 : i32
    %129 = arith.shli %127, %128 : i32
    %130 = arith.bitcast %129 : i32 to f32
    %131 = arith.mulf %125, %130 : f32
    tir.store %131, %exp[4]
    %total = tir.alloc "stack" : !tir.buffer<1xf32>
    %132 = arith.constant 0.000000e+00 : f32
    tir.store %132, %total[0]
    tir.for %k0_1 in 0 to 5 {
      %133 = tir.load %exp[%k0_1] : f32
      %134 = tir.load %total[0] : f32
      %135 = arith.addf %134, %133 : f32
      tir.store %135, %total[0]
    }
    %136 = tir.load %exp[lane] : vector<4xf32>
    %137 = tir.load %total[0] : f32
    %138 = tir.broadcast %137 : vector<4xf32>
    %139 = arith.divf %136, %138 : vector<4xf32>
    tir.store %139, %softmax[lane]
    %140 = tir.load %exp[4] : f32
    %141 = tir.load %total[0] : f32
    %142 = arith.divf %140, %141 : f32
    tir.store %142, %softmax[4]
    func.return
  }
  func.func @main(%data: !tir.buffer<1x3x12x12xf32>, %softmax7: !tir.buffer<1x5xf32>, %params: !tir.buffer<1856xui8>, %workspace: !tir.buffer<8640xui8>) attributes {stepwell.inputs = ["data"], stepwell.outputs = ["softmax7"], stepwell.params = {conv.weight = 0 : i64, bn.bias = 1344 : i64, fc.weight = 1408 : i64, fc.bias = 1792 : i64}} {
    %softmax7_1 = tir.view %softmax7 : !tir.buffer<5xf32>
    %data_1 = tir.view %data : !tir.buffer<432xf32>
    %arena = tir.view %workspace : !tir.buffer<8640xui8>
    %0 = tir.view %params : !tir.buffer<324xf32>
    %1 = tir.view %params at 1344 : !tir.buffer<12xf32>
    %relu2 = tir.view %arena : !tir.buffer<1728xf32>
    func.call @fused_pack_packed_conv_add_relu(%data_1, %0, %1, %relu2) : (!tir.buffer<432xf32>, !tir.buffer<324xf32>, !tir.buffer<12xf32>, !tir.buffer<1728xf32>) -> ()
    %maxpool3 = tir.view %arena at 6912 : !tir.buffer<432xf32>
    func.call @fused_max_pool(%relu2, %maxpool3) : (!tir.buffer<1728xf32>, !tir.buffer<432xf32>) -> ()
    %globalaveragepool4 = tir.view %arena : !tir.buffer<12xf32>
    func.call @fused_reduce_divide(%maxpool3, %globalaveragepool4) : (!tir.buffer<432xf32>, !tir.buffer<12xf32>) -> ()
    %flatten5 = tir.view %arena : !tir.buffer<12xf32>
    %2 = tir.view %params at 1408 : !tir.buffer<96xf32>
    %3 = tir.view %params at 1792 : !tir.buffer<8xf32>
    %fc = tir.view %arena at 64 : !tir.buffer<8xf32>
    func.call @fused_packed_matmul_add(%flatten5, %2, %3, %fc) : (!tir.buffer<12xf32>, !tir.buffer<96xf32>, !tir.buffer<8xf32>, !tir.buffer<8xf32>) -> ()
    %fc_1 = tir.view %arena : !tir.buffer<5xf32>
    func.call @fused_unpack(%fc, %fc_1) : (!tir.buffer<8xf32>, !tir.buffer<5xf32>) -> ()
    func.call @fused_softmax(%fc_1, %softmax7_1) : (!tir.buffer<5xf32>, !tir.buffer<5xf32>) -> ()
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
