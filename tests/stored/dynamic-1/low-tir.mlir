builtin.module attributes {stepwell.format = 1 : i64, stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64"} {
  func.func private @fused_reduce(%in0: !tir.buffer<(size)xf32>, %narrowed: !tir.buffer<1xf32>, %size: index) attributes {stepwell.symbols = ["size"]} {
    %sum = tir.alloc "stack" : !tir.buffer<1xf64>
    %0 = arith.constant 0.000000e+00 : f64
    tir.store %0, %sum[0]
    tir.for %k0 in 0 to %size {
      %1 = tir.load %in0[%k0] : f32
      %2 = tir.cast %1 : f32 to f64
      %3 = tir.load %sum[0] : f64
      %4 = arith.addf %3, %2 : f64
      tir.store %4, %sum[0]
    }
    %5 = tir.load %sum[0] : f64
    %6 = tir.cast %5 : f64 to f32
    tir.store %6, %narrowed[0]
    func.return
  }
  func.func private @fused_less(%in0: !tir.buffer<1xf32>, %less: !tir.buffer<1xi1>) {
    %0 = arith.constant 0.000000e+00 : f32
    %1 = tir.load %in0[0] : f32
    %2 = tir.cmp lt %0, %1 : i1
    tir.store %2, %less[0]
    func.return
  }
  func.func private @fused_negative_concat(%in0: !tir.buffer<(size)xf32>, %in1: !tir.buffer<(n)xf32>, %concat: !tir.buffer<(size + n)xf32>, %size: index, %n: index) attributes {stepwell.symbols = ["size", "n"]} {
    tir.for %i0.o in 0 to (%size + %n + 3) floordiv 4 {
      %0 = tir.test %i0.o * 4 < %size + %n - 3 : i1
      tir.if %0 {
        %1 = tir.test %size < %i0.o * 4 + 1 : i1
        tir.if %1 {
          %2 = tir.load %in1[%i0.o * 4 + lane - %size] : vector<4xf32>
          tir.store %2, %concat[%i0.o * 4 + lane]
        } else {
          %3 = tir.test %size < %i0.o * 4 + lane + 1 : vector<4xi1>
          %4 = tir.masked_load %in1[%i0.o * 4 + lane - %size] where %3 : vector<4xf32>
          %5 = arith.constant true
          %6 = tir.broadcast %5 : vector<4xi1>
          %7 = arith.xori %3, %6 : vector<4xi1>
          %8 = tir.masked_load %in0[%i0.o * 4 + lane] where %7 : vector<4xf32>
          %9 = arith.negf %8 : vector<4xf32>
          %10 = tir.select %3, %4, %9 : vector<4xf32>
          tir.store %10, %concat[%i0.o * 4 + lane]
        }
      } else {
        %11 = tir.test %size < %i0.o * 4 + 1 : i1
        tir.if %11 {
          %12 = tir.test %i0.o * 4 + lane < %size + %n : vector<4xi1>
          %13 = tir.masked_load %in1[%i0.o * 4 + lane - %size] where %12 : vector<4xf32>
          tir.masked_store %13, %concat[%i0.o * 4 + lane] where %12
        } else {
          %14 = tir.test %i0.o * 4 + lane < %size + %n : vector<4xi1>
          %15 = tir.test %size < %i0.o * 4 + lane + 1 : vector<4xi1>
          %16 = arith.andi %14, %15 : vector<4xi1>
          %17 = tir.masked_load %in1[%i0.o * 4 + lane - %size] where %16 : vector<4xf32>
          %18 = arith.constant true
          %19 = tir.broadcast %18 : vector<4xi1>
          %20 = arith.xori %15, %19 : vector<4xi1>
          %21 = arith.andi %14, %20 : vector<4xi1>
          %22 = tir.masked_load %in0[%i0.o * 4 + lane] where %21 : vector<4xf32>
          %23 = arith.negf %22 : vector<4xf32>
          %24 = tir.select %15, %17, %23 : vector<4xf32>
          tir.masked_store %24, %concat[%i0.o * 4 + lane] where %14
        }
      }
    }
    func.return
  }
  func.func private @fused_abs(%in0: !tir.buffer<(size)xf32>, %abs: !tir.buffer<(size)xf32>, %size: index) attributes {stepwell.symbols = ["size"]} {
    tir.for %i0.o in 0 to (%size + 3) floordiv 4 {
      %0 = tir.test %i0.o * 4 < %size - 3 : i1
      tir.if %0 {
        %1 = tir.load %in0[%i0.o * 4 + lane] : vector<4xf32>
        %2 = math.absf %1 : vector<4xf32>
        tir.store %2, %abs[%i0.o * 4 + lane]
      } else {
        %3 = tir.test %i0.o * 4 + lane < %size : vector<4xi1>
        %4 = tir.masked_load %in0[%i0.o * 4 + lane] where %3 : vector<4xf32>
        %5 = math.absf %4 : vector<4xf32>
        tir.masked_store %5, %abs[%i0.o * 4 + lane] where %3
      }
    }
    func.return
  }
  func.func private @fused_negative(%in0: !tir.buffer<(n)xf32>, %negative: !tir.buffer<(n)xf32>, %n: index) attributes {stepwell.symbols = ["n"]} {
    tir.for %i0.o in 0 to (%n + 3) floordiv 4 {
      %0 = tir.test %i0.o * 4 < %n - 3 : i1
      tir.if %0 {
        %1 = tir.load %in0[%i0.o * 4 + lane] : vector<4xf32>
        %2 = arith.negf %1 : vector<4xf32>
        tir.store %2, %negative[%i0.o * 4 + lane]
      } else {
        %3 = tir.test %i0.o * 4 + lane < %n : vector<4xi1>
        %4 = tir.masked_load %in0[%i0.o * 4 + lane] where %3 : vector<4xf32>
        %5 = arith.negf %4 : vector<4xf32>
        tir.masked_store %5, %negative[%i0.o * 4 + lane] where %3
      }
    }
    func.return
  }
  func.func @main(%x: !tir.buffer<(n)xf32>, %y: !tir.buffer<3xi64>, %params: !tir.buffer<0xui8>, %workspace: !tir.buffer<64xui8>, %n: index) attributes {stepwell.inputs = ["x"], stepwell.outputs = ["y"], stepwell.sized_outputs = [!tir.buffer<(size_1)xf32>], stepwell.slots = 4 : i64, stepwell.params = {}, stepwell.symbols = ["n"]} {
    %slots = tir.view %workspace : !tir.buffer<4xi64>
    %arena = tir.alloc "stack" : !tir.buffer<65xui8>
    %size = tir.alloc "stack" : !tir.buffer<1xi64>
    %i = tir.alloc "stack" : !tir.buffer<1xi64>
    %again = tir.alloc "stack" : !tir.buffer<1xi1>
    %0 = tir.reserve %slots[0] for [%n] : !tir.buffer<(n)xf32>
    tir.copy %n * 4 bytes from %x to %0
    %1 = tir.index %n : index
    %2 = tir.cast %1 : index to i64
    tir.store %2, %size[0]
    %3 = arith.constant 0 : i64
    %4 = arith.constant 2 : i64
    %5 = tir.cmp lt %3, %4 : i1
    tir.store %5, %again[0]
    tir.store %3, %i[0]
    tir.while %again {
      %6 = arith.constant true
      tir.check %6 "" stop
      %7 = tir.load %size[0] : i64
      %8 = tir.cast %7 : i64 to index
      %s = tir.reserve %slots[0] for [%8] : !tir.buffer<(size)xf32>
      %next = tir.reserve %slots[2] for [%8 + %n] : !tir.buffer<(size + n)xf32>
      tir.call @fused_negative_concat(%s, %x, %next) where [size = %8, n = %n]
      %9 = tir.load %i[0] : i64
      %10 = tir.cast %9 : i64 to index
      %11 = arith.constant 1 : i64
      %12 = arith.addi %9, %11 : i64
      %13 = arith.constant 2 : i64
      %14 = tir.cmp lt %12, %13 : i1
      tir.store %14, %again[0]
      tir.store %12, %i[0]
      %15 = tir.reserve %slots[0] for [%8 + %n] : !tir.buffer<(size + n)xf32>
      tir.copy %8 * 4 + %n * 4 bytes from %next to %15
      %16 = tir.index %8 + %n : index
      %17 = tir.cast %16 : index to i64
      tir.store %17, %size[0]
    }
    %18 = tir.load %size[0] : i64
    %19 = tir.cast %18 : i64 to index
    %grown = tir.reserve %slots[0] for [%19] : !tir.buffer<(size)xf32>
    %20 = tir.view %arena : !tir.buffer<1xf32>
    tir.call @fused_reduce(%grown, %20) where [size = %19]
    %total = tir.view %arena : !tir.buffer<1xf32>
    %positive = tir.view %arena at 64 : !tir.buffer<1xi1>
    func.call @fused_less(%total, %positive) : (!tir.buffer<1xf32>, !tir.buffer<1xi1>) -> ()
    %size.1 = tir.alloc "stack" : !tir.buffer<1xi64>
    %21 = tir.load %positive[0] : i1
    tir.if %21 {
      %t = tir.reserve %slots[2] for [%19] : !tir.buffer<(size)xf32>
      tir.call @fused_abs(%grown, %t) where [size = %19]
      %22 = tir.reserve %y[0] for [%19] : !tir.buffer<(size)xf32>
      tir.copy %19 * 4 bytes from %t to %22
      %23 = tir.index %19 : index
      %24 = tir.cast %23 : index to i64
      tir.store %24, %size.1[0]
    } else {
      %f = tir.reserve %slots[2] for [%n] : !tir.buffer<(n)xf32>
      tir.call @fused_negative(%x, %f) where [n = %n]
      %25 = tir.reserve %y[0] for [%n] : !tir.buffer<(n)xf32>
      tir.copy %n * 4 bytes from %f to %25
      %26 = tir.index %n : index
      %27 = tir.cast %26 : index to i64
      tir.store %27, %size.1[0]
    }
    %28 = tir.load %size.1[0] : i64
    %29 = tir.cast %28 : i64 to index
    %y_1 = tir.reserve %y[0] for [%29] : !tir.buffer<(size_1)xf32>
    %30 = tir.index %29 : index
    %31 = tir.cast %30 : index to i64
    tir.store %31, %y[2]
    func.return
  }
}
