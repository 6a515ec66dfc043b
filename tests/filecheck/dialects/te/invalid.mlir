// RUN: DIAGNOSE | filecheck %s

// CHECK: te.compute: the body must take 1 indices, one an axis
func.func @f(%x: !relay.tensor<8x8xf32>) {
  %a = te.compute (%ai, %aj) -> !relay.tensor<8xf32> {
    %av = te.read %x[%ai, %aj] : f32
    te.yield %av
  }
  func.return
}

// -----

// CHECK: te.compute: must yield (i32)
func.func @f(%x: !relay.tensor<8x8xf32>) {
  %a = te.compute (%ai, %aj) -> !relay.tensor<8x8xi32> {
    %av = te.read %x[%ai, %aj] : f32
    te.yield %av
  }
  func.return
}

// -----

// CHECK: te.compute: needs one or more results, all of one shape
func.func @f(%x: !relay.tensor<4x8xf32>) {
  %best, %where = te.compute (%i) reduce (%k < 8) -> !relay.tensor<4xf32>, !relay.tensor<5xi64> {
    %value = te.read %x[%i, %k] : f32
    %position = tir.cast %k : index to i64
    te.yield %value, %position
  } from (0.000000e+00 : f32, -1 : i64) combine (%old, %old.at, %new, %new.at) {
    %wins = tir.cmp lt %old, %new : i1
    %max = tir.select %wins, %new, %old : f32
    %at = tir.select %wins, %new.at, %old.at : i64
    te.yield %max, %at
  }
  func.return
}

// -----

// CHECK: te.compute: needs an identity of type (f32)
func.func @f(%x: !relay.tensor<8x8xf32>) {
  %sum = te.compute (%row) reduce (%k < 8) -> !relay.tensor<8xf32> {
    %term = te.read %x[%row, %k] : f32
    te.yield %term
  } from (0 : i32) combine (%old, %new) {
    %total = arith.addf %old, %new : f32
    te.yield %total
  }
  func.return
}

// -----

// CHECK: te.compute: a reduced axis needs a size: a number or symbols, not negative
func.func @f(%x: !relay.tensor<8x8xf32>) {
  %sum = te.compute (%row) reduce (%k < -1) -> !relay.tensor<8xf32> {
    %term = te.read %x[%row, %k] : f32
    te.yield %term
  } from (0.000000e+00 : f32) combine (%old, %new) {
    %total = arith.addf %old, %new : f32
    te.yield %total
  }
  func.return
}

// -----

// CHECK: te.compute: combine cannot read a tensor
func.func @f(%x: !relay.tensor<8x8xf32>) {
  %sum = te.compute (%row) reduce (%k < 8) -> !relay.tensor<8xf32> {
    %term = te.read %x[%row, %k] : f32
    te.yield %term
  } from (0.000000e+00 : f32) combine (%old, %new) {
    %total = te.read %x[0, 0] : f32
    te.yield %total
  }
  func.return
}

// -----

// CHECK: combine takes two values for each tensor
func.func @f(%x: !relay.tensor<8x8xf32>) {
  %sum = te.compute (%row) reduce (%k < 8) -> !relay.tensor<8xf32> {
    %term = te.read %x[%row, %k] : f32
    te.yield %term
  } from (0.000000e+00 : f32) combine (%old) {
    %total = arith.addf %old, %new : f32
    te.yield %total
  }
  func.return
}

// -----

// CHECK: te.read: needs 2 indices, not 1
func.func @f(%x: !relay.tensor<8x8xf32>) {
  %a = te.compute (%i) -> !relay.tensor<8xf32> {
    %av = te.read %x[%i] : f32
    te.yield %av
  }
  func.return
}

// -----

// CHECK: te.read: !relay.tensor<8x8xf64> does not hold f32
func.func @f(%x: !relay.tensor<8x8xf64>) {
  %a = te.compute (%ai, %aj) -> !relay.tensor<8x8xf32> {
    %av = te.read %x[%ai, %aj] : f32
    te.yield %av
  }
  func.return
}

// -----

// CHECK: te.read: {{.*}}te.compute
func.func @f(%x: !relay.tensor<8x8xf32>) {
  %v = te.read %x[0, 0] : f32
  func.return
}

// -----

// CHECK: te.yield: {{.*}}expects parent op 'te.compute'
func.func @f(%c: i1, %v: f32) {
  tir.if %c {
    te.yield %v
  }
  func.return
}

// -----

// CHECK: te.schedule: cannot hold relay.relu
func.func @f(%x: !relay.tensor<8x8xf32>) {
  te.schedule {
    %y = relay.relu %x : !relay.tensor<8x8xf32>
  }
  func.return
}

// -----

// CHECK: te.axes: only the result of a te.compute can be scheduled
func.func @f(%x: !relay.tensor<8x8xf32>) {
  te.schedule {
    te.axes %x
  }
  func.return
}

// -----

// CHECK: te.axes: {{.*}}expects parent op 'te.schedule'
func.func @f(%x: !relay.tensor<8x8xf32>) {
  %a = te.compute (%ai, %aj) -> !relay.tensor<8x8xf32> {
    %av = te.read %x[%ai, %aj] : f32
    te.yield %av
  }
  %i, %j = te.axes %a
  func.return
}

// -----

// CHECK: te.split: the factor must be at least 1, not 0
func.func @f(%x: !relay.tensor<8x8xf32>) {
  %a = te.compute (%ai, %aj) -> !relay.tensor<8x8xf32> {
    %av = te.read %x[%ai, %aj] : f32
    te.yield %av
  }
  te.schedule {
    %i, %j = te.axes %a
    %outer, %inner = te.split %i by 0
  }
  func.return
}

// -----

// CHECK: te.fuse: cannot fuse a reduced loop with a spatial one
func.func @f(%x: !relay.tensor<8x8xf32>) {
  %sum = te.compute (%row) reduce (%k < 8) -> !relay.tensor<8xf32> {
    %term = te.read %x[%row, %k] : f32
    te.yield %term
  } from (0.000000e+00 : f32) combine (%old, %new) {
    %total = arith.addf %old, %new : f32
    te.yield %total
  }
  te.schedule {
    %i, %r = te.axes %sum
    %both = te.fuse %i, %r
  }
  func.return
}

// -----

// CHECK: te.fuse: needs distinct loops, all of one stage
func.func @f(%x: !relay.tensor<8x8xf32>) {
  %a = te.compute (%ai, %aj) -> !relay.tensor<8x8xf32> {
    %av = te.read %x[%ai, %aj] : f32
    te.yield %av
  }
  te.schedule {
    %i, %j = te.axes %a
    %both = te.fuse %i, %i
  }
  func.return
}

// -----

// CHECK: te.reorder: needs distinct loops, all of one stage
func.func @f(%x: !relay.tensor<8x8xf32>) {
  %a = te.compute (%ai, %aj) -> !relay.tensor<8x8xf32> {
    %av = te.read %x[%ai, %aj] : f32
    te.yield %av
  }
  %b = te.compute (%bi, %bj) -> !relay.tensor<8x8xf32> {
    %bv = te.read %a[%bi, %bj] : f32
    te.yield %bv
  }
  te.schedule {
    %i, %j = te.axes %a
    %m, %n = te.axes %b
    te.reorder %m, %i
  }
  func.return
}

// -----

// CHECK: te.parallel: the iterations of a reduced loop depend on each other; choose a spatial loop
func.func @f(%x: !relay.tensor<8x8xf32>) {
  %sum = te.compute (%row) reduce (%k < 8) -> !relay.tensor<8xf32> {
    %term = te.read %x[%row, %k] : f32
    te.yield %term
  } from (0.000000e+00 : f32) combine (%old, %new) {
    %total = arith.addf %old, %new : f32
    te.yield %total
  }
  te.schedule {
    %i, %r = te.axes %sum
    te.parallel %r
  }
  func.return
}

// -----

// CHECK: te.vectorize: the iterations of a reduced loop depend on each other; choose a spatial loop
func.func @f(%x: !relay.tensor<8x8xf32>) {
  %sum = te.compute (%row) reduce (%k < 8) -> !relay.tensor<8xf32> {
    %term = te.read %x[%row, %k] : f32
    te.yield %term
  } from (0.000000e+00 : f32) combine (%old, %new) {
    %total = arith.addf %old, %new : f32
    te.yield %total
  }
  te.schedule {
    %i, %r = te.axes %sum
    %outer, %inner = te.split %r by 4
    te.vectorize %inner
  }
  func.return
}

// -----

// CHECK: te.unroll: {{.*}}te.loop
func.func @f(%x: !relay.tensor<8x8xf32>) {
  %a = te.compute (%ai, %aj) -> !relay.tensor<8x8xf32> {
    %av = te.read %x[%ai, %aj] : f32
    te.yield %av
  }
  te.schedule {
    te.unroll %a
  }
  func.return
}

// -----

// CHECK: te.compute_at: a stage cannot be computed at one of its own loops
func.func @f(%x: !relay.tensor<8x8xf32>) {
  %a = te.compute (%ai, %aj) -> !relay.tensor<8x8xf32> {
    %av = te.read %x[%ai, %aj] : f32
    te.yield %av
  }
  te.schedule {
    %i, %j = te.axes %a
    te.compute_at %a, %i
  }
  func.return
}

// -----

// CHECK: te.compute_at: a result of the function must be computed whole
func.func @f(%x: !relay.tensor<8x8xf32>) -> !relay.tensor<8x8xf32> {
  %a = te.compute (%ai, %aj) -> !relay.tensor<8x8xf32> {
    %av = te.read %x[%ai, %aj] : f32
    te.yield %av
  }
  %b = te.compute (%bi, %bj) -> !relay.tensor<8x8xf32> {
    %bv = te.read %a[%bi, %bj] : f32
    te.yield %bv
  }
  te.schedule {
    %i, %j = te.axes %b
    te.compute_at %a, %i
  }
  func.return %a : !relay.tensor<8x8xf32>
}

// -----

// CHECK: te.compute_inline: the stage is placed more than once
func.func @f(%x: !relay.tensor<8x8xf32>) {
  %a = te.compute (%ai, %aj) -> !relay.tensor<8x8xf32> {
    %av = te.read %x[%ai, %aj] : f32
    te.yield %av
  }
  %b = te.compute (%bi, %bj) -> !relay.tensor<8x8xf32> {
    %bv = te.read %a[%bi, %bj] : f32
    te.yield %bv
  }
  te.schedule {
    %i, %j = te.axes %b
    te.compute_inline %a
    te.compute_at %a, %i
  }
  func.return
}

// -----

// CHECK: te.compute_inline: a reduction cannot be inlined; use te.compute_at
func.func @f(%x: !relay.tensor<8x8xf32>) {
  %sum = te.compute (%row) reduce (%k < 8) -> !relay.tensor<8xf32> {
    %term = te.read %x[%row, %k] : f32
    te.yield %term
  } from (0.000000e+00 : f32) combine (%old, %new) {
    %total = arith.addf %old, %new : f32
    te.yield %total
  }
  te.schedule {
    te.compute_inline %sum
  }
  func.return
}

// -----

// CHECK: te.read: reads 1 to 8 along axis 0, which has 8 elements
func.func private @one_past_the_end(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %x[%i + 1] : f32
    te.yield %e
  }
  func.return %y : !relay.tensor<8xf32>
}
