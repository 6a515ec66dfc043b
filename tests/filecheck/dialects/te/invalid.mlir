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

// CHECK: te.axes: only the result of a stage can be scheduled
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

// -----

// CHECK: te.state: must be the state of exactly one te.scan
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %earlier = te.state : !relay.tensor<8xf32>
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %x[%n] : f32
    te.yield %y.e
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.scan: init and update must come from te.compute, and state from te.state
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %earlier = te.state : !relay.tensor<8xf32>
  %first = te.compute (%s) -> !relay.tensor<1xf32> {
    %start = te.read %x[0] : f32
    te.yield %start
  }
  %next = te.compute (%t) -> !relay.tensor<8xf32> {
    %before = te.read %earlier[%t - 1] : f32
    %term = te.read %x[%t] : f32
    %sum = arith.addf %before, %term : f32
    te.yield %sum
  }
  %y = te.scan init (%x) update (%next) state (%earlier)
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.scan: needs an init, an update and a state of its own for each result
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %earlier = te.state : !relay.tensor<8xf32>
  %first = te.compute (%s) -> !relay.tensor<1xf32> {
    %start = te.read %x[0] : f32
    te.yield %start
  }
  %next = te.compute (%t) -> !relay.tensor<8xf32> {
    %before = te.read %earlier[%t - 1] : f32
    %term = te.read %x[%t] : f32
    %sum = arith.addf %before, %term : f32
    te.yield %sum
  }
  %y = te.scan init (%next) update (%next) state (%earlier)
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.scan: update and state must have one type, not !relay.tensor<8xf32> and !relay.tensor<9xf32>
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<9xf32> {
  %earlier = te.state : !relay.tensor<9xf32>
  %first = te.compute (%s) -> !relay.tensor<1xf32> {
    %start = te.read %x[0] : f32
    te.yield %start
  }
  %next = te.compute (%t) -> !relay.tensor<8xf32> {
    %before = te.read %earlier[%t - 1] : f32
    %term = te.read %x[%t] : f32
    %sum = arith.addf %before, %term : f32
    te.yield %sum
  }
  %y = te.scan init (%first) update (%next) state (%earlier)
  func.return %y : !relay.tensor<9xf32>
}

// -----

// CHECK: te.scan: every result needs the same number of steps, and no fewer than init
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %earlier = te.state : !relay.tensor<8xf32>
  %first = te.compute (%s) -> !relay.tensor<9xf32> {
    %start = te.read %x[0] : f32
    te.yield %start
  }
  %next = te.compute (%t) -> !relay.tensor<8xf32> {
    %before = te.read %earlier[%t - 1] : f32
    %term = te.read %x[%t] : f32
    %sum = arith.addf %before, %term : f32
    te.yield %sum
  }
  %y = te.scan init (%first) update (%next) state (%earlier)
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.reorder: the steps of scan %y must stay in order
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %earlier = te.state : !relay.tensor<8xf32>
  %first = te.compute (%s) -> !relay.tensor<1xf32> {
    %start = te.read %x[0] : f32
    te.yield %start
  }
  %next = te.compute (%t) -> !relay.tensor<8xf32> {
    %before = te.read %earlier[%t - 1] : f32
    %term = te.read %x[%t] : f32
    %sum = arith.addf %before, %term : f32
    te.yield %sum
  }
  %y = te.scan init (%first) update (%next) state (%earlier)
  te.schedule {
    %i = te.axes %y
    %io, %ii = te.split %i by 2
    te.reorder %ii, %io
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.parallel: loop %i of %y is a scan's steps, which depend on each other
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %earlier = te.state : !relay.tensor<8xf32>
  %first = te.compute (%s) -> !relay.tensor<1xf32> {
    %start = te.read %x[0] : f32
    te.yield %start
  }
  %next = te.compute (%t) -> !relay.tensor<8xf32> {
    %before = te.read %earlier[%t - 1] : f32
    %term = te.read %x[%t] : f32
    %sum = arith.addf %before, %term : f32
    te.yield %sum
  }
  %y = te.scan init (%first) update (%next) state (%earlier)
  te.schedule {
    %i = te.axes %y
    te.parallel %i
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.compute_inline: %next belongs to a scan or an extern, so it cannot move
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %earlier = te.state : !relay.tensor<8xf32>
  %first = te.compute (%s) -> !relay.tensor<1xf32> {
    %start = te.read %x[0] : f32
    te.yield %start
  }
  %next = te.compute (%t) -> !relay.tensor<8xf32> {
    %before = te.read %earlier[%t - 1] : f32
    %term = te.read %x[%t] : f32
    %sum = arith.addf %before, %term : f32
    te.yield %sum
  }
  %y = te.scan init (%first) update (%next) state (%earlier)
  te.schedule {
    te.compute_inline %next
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.extern: needs a result, and a body that takes (!tir.buffer<8xf32>, !tir.buffer<8xf32>)
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %y = te.extern (%x) -> !relay.tensor<8xf32> {
  ^bb0(%in: !tir.buffer<8xf32>, %out: !tir.buffer<4xf32>):
    tir.call_extern "sort"(%in, %out)
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.cache_read: %y does not read %x
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %a = te.compute (%m) -> !relay.tensor<8xf32> {
    %a.e = te.read %x[%m] : f32
    te.yield %a.e
  }
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %a[%n] : f32
    te.yield %y.e
  }
  te.schedule {
    te.cache_read %x, %y
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.cache_read: needs at least one reader
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %x[%n] : f32
    te.yield %y.e
  }
  te.schedule {
    te.cache_read %x
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.cache_write: %y must come from te.compute
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %y = te.extern (%x) -> !relay.tensor<8xf32> {
  ^bb0(%in: !tir.buffer<8xf32>, %out: !tir.buffer<8xf32>):
    tir.call_extern "sort"(%in, %out)
  }
  te.schedule {
    te.cache_write %y
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.rfactor: loop %i of %y is spatial; choose a reduced loop
func.func private @f(%x: !relay.tensor<8x8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%r) reduce (%c < 8) -> !relay.tensor<8xf32> {
    %e = te.read %x[%r, %c] : f32
    te.yield %e
  } from (0.000000e+00 : f32) combine (%old, %new) {
    %sum = arith.addf %old, %new : f32
    te.yield %sum
  }
  te.schedule {
    %i, %k = te.axes %y
    te.rfactor %i axis 0
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.rfactor: the new axis must be from 0 to 1, not 2
func.func private @f(%x: !relay.tensor<8x8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%r) reduce (%c < 8) -> !relay.tensor<8xf32> {
    %e = te.read %x[%r, %c] : f32
    te.yield %e
  } from (0.000000e+00 : f32) combine (%old, %new) {
    %sum = arith.addf %old, %new : f32
    te.yield %sum
  }
  te.schedule {
    %i, %k = te.axes %y
    te.rfactor %k axis 2
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.bind: there is no thread axis "blockIdx.w"
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %x[%n] : f32
    te.yield %y.e
  }
  te.schedule {
    %i = te.axes %y
    te.bind %i thread "blockIdx.w"
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.bind: loop %k of %y is reduced, and only the threads of one block can combine their parts; bind it to threadIdx, or use rfactor
func.func private @f(%x: !relay.tensor<8x8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%r) reduce (%c < 8) -> !relay.tensor<8xf32> {
    %e = te.read %x[%r, %c] : f32
    te.yield %e
  } from (0.000000e+00 : f32) combine (%old, %new) {
    %sum = arith.addf %old, %new : f32
    te.yield %sum
  }
  te.schedule {
    %i, %k = te.axes %y
    te.bind %k thread "blockIdx.x"
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.set_scope: there is no scope "locale"{{.*}}local
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %a = te.compute (%m) -> !relay.tensor<8xf32> {
    %a.e = te.read %x[%m] : f32
    te.yield %a.e
  }
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %a[%n] : f32
    te.yield %y.e
  }
  te.schedule {
    te.set_scope %a scope "locale"
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.auto_unroll: property 'steps' expected
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %x[%n] : f32
    te.yield %y.e
  }
  te.schedule {
    %i = te.axes %y
    te.auto_unroll %i
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.prefetch: %y does not read %x
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %a = te.compute (%m) -> !relay.tensor<8xf32> {
    %a.e = te.read %x[%m] : f32
    te.yield %a.e
  }
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %a[%n] : f32
    te.yield %y.e
  }
  te.schedule {
    %i = te.axes %y
    te.prefetch %x, %i offset 1
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.store_predicate: can compare only spatial loops of %y
func.func private @f(%x: !relay.tensor<8x8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%r) reduce (%c < 8) -> !relay.tensor<8xf32> {
    %e = te.read %x[%r, %c] : f32
    te.yield %e
  } from (0.000000e+00 : f32) combine (%old, %new) {
    %sum = arith.addf %old, %new : f32
    te.yield %sum
  }
  te.schedule {
    %i, %k = te.axes %y
    te.store_predicate %y where %k < 4
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.intrinsic: needs one stride for each axis of each tensor
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %x[%n] : f32
    te.yield %y.e
  }
  te.schedule {
    %move = te.intrinsic "move" strides [[1]] {
    ^bb0(%source: !relay.tensor<4xf32>):
      %moved = te.compute (%l) -> !relay.tensor<4xf32> {
        %moved.e = te.read %source[%l] : f32
        te.yield %moved.e
      }
    } body {
    ^bb0(%from: !tir.buffer<4xf32>, %to: !tir.buffer<4xf32>):
      tir.call_extern "move"(%from, %to)
    }
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.intrinsic: each implementation must take (!tir.buffer<4xf32>, !tir.buffer<4xf32>)
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %x[%n] : f32
    te.yield %y.e
  }
  te.schedule {
    %move = te.intrinsic "move" strides [[1], [1]] {
    ^bb0(%source: !relay.tensor<4xf32>):
      %moved = te.compute (%l) -> !relay.tensor<4xf32> {
        %moved.e = te.read %source[%l] : f32
        te.yield %moved.e
      }
    } body {
    ^bb0(%from: !tir.buffer<8xf32>, %to: !tir.buffer<4xf32>):
      tir.call_extern "move"(%from, %to)
    }
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.intrinsic: must describe itself with exactly one te.compute
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %x[%n] : f32
    te.yield %y.e
  }
  te.schedule {
    %none = te.intrinsic "none" strides [[1]] {
    ^bb0(%source: !relay.tensor<4xf32>):
    }
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.tensorize: needs a loop of a te.compute, and the result of a te.intrinsic
func.func private @f(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %earlier = te.state : !relay.tensor<8xf32>
  %first = te.compute (%s) -> !relay.tensor<1xf32> {
    %start = te.read %x[0] : f32
    te.yield %start
  }
  %next = te.compute (%t) -> !relay.tensor<8xf32> {
    %before = te.read %earlier[%t - 1] : f32
    %term = te.read %x[%t] : f32
    %sum = arith.addf %before, %term : f32
    te.yield %sum
  }
  %y = te.scan init (%first) update (%next) state (%earlier)
  te.schedule {
    %move = te.intrinsic "move" strides [[1], [1]] {
    ^bb0(%source: !relay.tensor<4xf32>):
      %moved = te.compute (%l) -> !relay.tensor<4xf32> {
        %moved.e = te.read %source[%l] : f32
        te.yield %moved.e
      }
    } body {
    ^bb0(%from: !tir.buffer<4xf32>, %to: !tir.buffer<4xf32>):
      tir.call_extern "move"(%from, %to)
    }
    %i = te.axes %y
    te.tensorize %i, %move
  }
  func.return %y : !relay.tensor<8xf32>
}
