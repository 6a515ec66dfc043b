builtin.module attributes {stepwell.format = 1 : i64, stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64"} {
  func.func private @fused_reduce(%in0: !tir.buffer<(size)xf32>, %narrowed: !tir.buffer<1xf32>) {
    %sum = tir.alloc : !tir.buffer<1xf64>
    %0 = arith.constant 0.000000e+00 : f64
    tir.store %0, %sum[0]
    tir.for %k0 in 0 to size {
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
  func.func private @fused_less(%in0: !tir.buffer<f32>, %less: !tir.buffer<i1>) {
    %0 = arith.constant 0.000000e+00 : f32
    %1 = tir.load %in0[] : f32
    %2 = tir.cmp lt %0, %1 : i1
    tir.store %2, %less[]
    func.return
  }
  func.func private @fused_negative_concat(%in0: !tir.buffer<(size)xf32>, %in1: !tir.buffer<(n)xf32>, %concat: !tir.buffer<(size + n)xf32>) {
    tir.for %i0.o in 0 to (size + n + 3) floordiv 4 {
      %0 = tir.test %i0.o * 4 < size + n - 3 : i1
      tir.if %0 {
        %1 = tir.test size < %i0.o * 4 + 1 : i1
        tir.if %1 {
          tir.for %i0.i in 0 to 4 vectorize {
            %2 = tir.load %in1[%i0.o * 4 + %i0.i - size] : f32
            tir.store %2, %concat[%i0.o * 4 + %i0.i]
          }
        } else {
          tir.for %i0.i_1 in 0 to 4 vectorize {
            %3 = tir.test size < %i0.o * 4 + %i0.i_1 + 1 : i1
            %4 = tir.if %3 -> f32 {
              %5 = tir.load %in1[%i0.o * 4 + %i0.i_1 - size] : f32
              tir.yield %5
            } else {
              %6 = tir.load %in0[%i0.o * 4 + %i0.i_1] : f32
              %7 = arith.negf %6 : f32
              tir.yield %7
            }
            tir.store %4, %concat[%i0.o * 4 + %i0.i_1]
          }
        }
      } else {
        %8 = tir.test size < %i0.o * 4 + 1 : i1
        tir.if %8 {
          tir.for %i0.i_2 in 0 to 4 vectorize {
            %9 = tir.test %i0.o * 4 + %i0.i_2 < size + n : i1
            tir.if %9 {
              %10 = tir.load %in1[%i0.o * 4 + %i0.i_2 - size] : f32
              tir.store %10, %concat[%i0.o * 4 + %i0.i_2]
            }
          }
        } else {
          tir.for %i0.i_3 in 0 to 4 vectorize {
            %11 = tir.test %i0.o * 4 + %i0.i_3 < size + n : i1
            tir.if %11 {
              %12 = tir.test size < %i0.o * 4 + %i0.i_3 + 1 : i1
              %13 = tir.if %12 -> f32 {
                %14 = tir.load %in1[%i0.o * 4 + %i0.i_3 - size] : f32
                tir.yield %14
              } else {
                %15 = tir.load %in0[%i0.o * 4 + %i0.i_3] : f32
                %16 = arith.negf %15 : f32
                tir.yield %16
              }
              tir.store %13, %concat[%i0.o * 4 + %i0.i_3]
            }
          }
        }
      }
    }
    func.return
  }
  func.func private @fused_abs(%in0: !tir.buffer<(size)xf32>, %abs: !tir.buffer<(size)xf32>) {
    tir.for %i0.o in 0 to (size + 3) floordiv 4 {
      %0 = tir.test %i0.o * 4 < size - 3 : i1
      tir.if %0 {
        tir.for %i0.i in 0 to 4 vectorize {
          %1 = tir.load %in0[%i0.o * 4 + %i0.i] : f32
          %2 = math.absf %1 : f32
          tir.store %2, %abs[%i0.o * 4 + %i0.i]
        }
      } else {
        tir.for %i0.i_1 in 0 to 4 vectorize {
          %3 = tir.test %i0.o * 4 + %i0.i_1 < size : i1
          tir.if %3 {
            %4 = tir.load %in0[%i0.o * 4 + %i0.i_1] : f32
            %5 = math.absf %4 : f32
            tir.store %5, %abs[%i0.o * 4 + %i0.i_1]
          }
        }
      }
    }
    func.return
  }
  func.func private @fused_negative(%in0: !tir.buffer<(n)xf32>, %negative: !tir.buffer<(n)xf32>) {
    tir.for %i0.o in 0 to (n + 3) floordiv 4 {
      %0 = tir.test %i0.o * 4 < n - 3 : i1
      tir.if %0 {
        tir.for %i0.i in 0 to 4 vectorize {
          %1 = tir.load %in0[%i0.o * 4 + %i0.i] : f32
          %2 = arith.negf %1 : f32
          tir.store %2, %negative[%i0.o * 4 + %i0.i]
        }
      } else {
        tir.for %i0.i_1 in 0 to 4 vectorize {
          %3 = tir.test %i0.o * 4 + %i0.i_1 < n : i1
          tir.if %3 {
            %4 = tir.load %in0[%i0.o * 4 + %i0.i_1] : f32
            %5 = arith.negf %4 : f32
            tir.store %5, %negative[%i0.o * 4 + %i0.i_1]
          }
        }
      }
    }
    func.return
  }
  func.func @main(%x: !tir.buffer<(n)xf32>, %y: !tir.buffer<3xi64>) attributes {stepwell.inputs = ["x"], stepwell.outputs = ["y"], stepwell.sized_outputs = [!tir.buffer<(size_1)xf32>]} {
    %slots = tir.alloc "slots" : !tir.buffer<4xi64>
    %arena = tir.alloc : !tir.buffer<65xui8>
    %size = tir.alloc "stack" : !tir.buffer<i64>
    %i = tir.alloc "stack" : !tir.buffer<i64>
    %again = tir.alloc "stack" : !tir.buffer<i1>
    %0 = tir.reserve %slots[0] for [n] : !tir.buffer<(n)xf32>
    tir.copy n * 4 bytes from %x to %0
    %1 = tir.index n : index
    %2 = tir.cast %1 : index to i64
    tir.store %2, %size[]
    %3 = arith.constant 0 : i64
    %4 = arith.constant 2 : i64
    %5 = tir.cmp lt %3, %4 : i1
    tir.store %5, %again[]
    tir.store %3, %i[]
    tir.while %again {
      %6 = arith.constant true
      tir.check %6 "" stop
      %7 = tir.load %size[] : i64
      %8 = tir.cast %7 : i64 to index
      tir.size "size" = %8
      %s = tir.reserve %slots[0] for [size] : !tir.buffer<(size)xf32>
      %next = tir.reserve %slots[2] for [size + n] : !tir.buffer<(size + n)xf32>
      func.call @fused_negative_concat(%s, %x, %next) : (!tir.buffer<(size)xf32>, !tir.buffer<(n)xf32>, !tir.buffer<(size + n)xf32>) -> ()
      %9 = tir.load %i[] : i64
      %10 = tir.cast %9 : i64 to index
      %11 = arith.constant 1 : i64
      %12 = arith.addi %9, %11 : i64
      %13 = arith.constant 2 : i64
      %14 = tir.cmp lt %12, %13 : i1
      tir.store %14, %again[]
      tir.store %12, %i[]
      %15 = tir.reserve %slots[0] for [size + n] : !tir.buffer<(size + n)xf32>
      tir.copy size * 4 + n * 4 bytes from %next to %15
      %16 = tir.index size + n : index
      %17 = tir.cast %16 : index to i64
      tir.store %17, %size[]
    }
    %18 = tir.load %size[] : i64
    %19 = tir.cast %18 : i64 to index
    tir.size "size" = %19
    %grown = tir.reserve %slots[0] for [size] : !tir.buffer<(size)xf32>
    %20 = tir.view %arena : !tir.buffer<1xf32>
    func.call @fused_reduce(%grown, %20) : (!tir.buffer<(size)xf32>, !tir.buffer<1xf32>) -> ()
    %total = tir.view %20 : !tir.buffer<f32>
    %positive = tir.view %arena at 64 : !tir.buffer<i1>
    func.call @fused_less(%total, %positive) : (!tir.buffer<f32>, !tir.buffer<i1>) -> ()
    %size.1 = tir.alloc "stack" : !tir.buffer<i64>
    %21 = tir.load %positive[] : i1
    tir.if %21 {
      %t = tir.reserve %slots[2] for [size] : !tir.buffer<(size)xf32>
      func.call @fused_abs(%grown, %t) : (!tir.buffer<(size)xf32>, !tir.buffer<(size)xf32>) -> ()
      %22 = tir.reserve %y[0] for [size] : !tir.buffer<(size)xf32>
      tir.copy size * 4 bytes from %t to %22
      %23 = tir.index size : index
      %24 = tir.cast %23 : index to i64
      tir.store %24, %size.1[]
    } else {
      %f = tir.reserve %slots[2] for [n] : !tir.buffer<(n)xf32>
      func.call @fused_negative(%x, %f) : (!tir.buffer<(n)xf32>, !tir.buffer<(n)xf32>) -> ()
      %25 = tir.reserve %y[0] for [n] : !tir.buffer<(n)xf32>
      tir.copy n * 4 bytes from %f to %25
      %26 = tir.index n : index
      %27 = tir.cast %26 : index to i64
      tir.store %27, %size.1[]
    }
    %28 = tir.load %size.1[] : i64
    %29 = tir.cast %28 : i64 to index
    tir.size "size_1" = %29
    %y_1 = tir.reserve %y[0] for [size_1] : !tir.buffer<(size_1)xf32>
    %30 = tir.index size_1 : index
    %31 = tir.cast %30 : index to i64
    tir.store %31, %y[2]
    func.return
  }
}
