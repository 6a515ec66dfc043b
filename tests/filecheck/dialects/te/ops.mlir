// RUN: ROUNDTRIP

// An element read from an unsigned tensor is signless.
// CHECK-LABEL: func.func @tagged_stage(
// CHECK-NEXT: %y = te.compute "staging" (%i, %j) -> !relay.tensor<(N)x4xui8> {
// CHECK-NEXT: %v = te.read %x[%i, %j * 2 + 1] : i8
// CHECK-NEXT: te.yield %v
// CHECK-NEXT: }
func.func @tagged_stage(%x: !relay.tensor<(N)x9xui8>) {
  %y = te.compute "staging" (%i, %j) -> !relay.tensor<(N)x4xui8> {
    %v = te.read %x[%i, %j * 2 + 1] : i8
    te.yield %v
  }
  func.return
}

// CHECK-LABEL: func.func @scalar_stage(
// CHECK-NEXT: %y = te.compute () -> !relay.tensor<f32> {
// CHECK-NEXT: %v = te.read %x[] : f32
// CHECK-NEXT: te.yield %v
// CHECK-NEXT: }
func.func @scalar_stage(%x: !relay.tensor<f32>) {
  %y = te.compute () -> !relay.tensor<f32> {
    %v = te.read %x[] : f32
    te.yield %v
  }
  func.return
}

// CHECK-LABEL: func.func @symbolic_reduction(
// CHECK-NEXT: %sum = te.compute (%row) reduce (%k < K) -> !relay.tensor<8xf32> {
// CHECK-NEXT: %term = te.read %x[%row, %k] : f32
// CHECK-NEXT: te.yield %term
// CHECK-NEXT: } from (0.000000e+00 : f32) combine (%old, %new) {
// CHECK-NEXT: %total = arith.addf %old, %new : f32
// CHECK-NEXT: te.yield %total
// CHECK-NEXT: }
func.func @symbolic_reduction(%x: !relay.tensor<8x(K)xf32>) {
  %sum = te.compute (%row) reduce (%k < K) -> !relay.tensor<8xf32> {
    %term = te.read %x[%row, %k] : f32
    te.yield %term
  } from (0.000000e+00 : f32) combine (%old, %new) {
    %total = arith.addf %old, %new : f32
    te.yield %total
  }
  func.return
}

// CHECK-LABEL: func.func @tuple_reduction(
// CHECK-NEXT: %best, %where = te.compute (%i) reduce (%k < 8) -> !relay.tensor<4xf32>, !relay.tensor<4xi64> {
// CHECK-NEXT: %value = te.read %x[%i, %k] : f32
// CHECK-NEXT: %position = tir.cast %k : index to i64
// CHECK-NEXT: te.yield %value, %position
// CHECK-NEXT: } from (0.000000e+00 : f32, -1 : i64) combine (%old, %old.at, %new, %new.at) {
// CHECK-NEXT: %wins = tir.cmp lt %old, %new : i1
// CHECK-NEXT: %max = tir.select %wins, %new, %old : f32
// CHECK-NEXT: %at = tir.select %wins, %new.at, %old.at : i64
// CHECK-NEXT: te.yield %max, %at
// CHECK-NEXT: }
func.func @tuple_reduction(%x: !relay.tensor<4x8xf32>) {
  %best, %where = te.compute (%i) reduce (%k < 8) -> !relay.tensor<4xf32>, !relay.tensor<4xi64> {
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

// CHECK-LABEL: func.func @schedule(
// CHECK-NEXT: %a = te.compute (%ai, %aj) -> !relay.tensor<8x8xf32> {
// CHECK-NEXT: %av = te.read %x[%ai, %aj] : f32
// CHECK-NEXT: te.yield %av
// CHECK-NEXT: }
// CHECK-NEXT: %b = te.compute (%bi, %bj) -> !relay.tensor<8x8xf32> {
// CHECK-NEXT: %bv = te.read %a[%bi, %bj] : f32
// CHECK-NEXT: te.yield %bv
// CHECK-NEXT: }
// CHECK-NEXT: %c = te.compute (%ci, %cj) -> !relay.tensor<8x8xf32> {
// CHECK-NEXT: %cv = te.read %b[%ci, %cj] : f32
// CHECK-NEXT: te.yield %cv
// CHECK-NEXT: }
// CHECK-NEXT: te.schedule {
// CHECK-NEXT: te.compute_inline %a
// CHECK-NEXT: %i, %j = te.axes %c
// CHECK-NEXT: %io, %ii = te.split %i into 2
// CHECK-NEXT: %jo, %ji = te.split %j by 4
// CHECK-NEXT: te.reorder %jo, %ii
// CHECK-NEXT: %tile = te.fuse %io, %jo
// CHECK-NEXT: te.parallel %tile
// CHECK-NEXT: te.unroll %ii
// CHECK-NEXT: te.vectorize %ji
// CHECK-NEXT: te.compute_at %b, %tile
// CHECK-NEXT: }
func.func @schedule(%x: !relay.tensor<8x8xf32>) {
  %a = te.compute (%ai, %aj) -> !relay.tensor<8x8xf32> {
    %av = te.read %x[%ai, %aj] : f32
    te.yield %av
  }
  %b = te.compute (%bi, %bj) -> !relay.tensor<8x8xf32> {
    %bv = te.read %a[%bi, %bj] : f32
    te.yield %bv
  }
  %c = te.compute (%ci, %cj) -> !relay.tensor<8x8xf32> {
    %cv = te.read %b[%ci, %cj] : f32
    te.yield %cv
  }
  te.schedule {
    te.compute_inline %a
    %i, %j = te.axes %c
    %io, %ii = te.split %i into 2
    %jo, %ji = te.split %j by 4
    te.reorder %jo, %ii
    %tile = te.fuse %io, %jo
    te.parallel %tile
    te.unroll %ii
    te.vectorize %ji
    te.compute_at %b, %tile
  }
  func.return
}

// CHECK-LABEL: func.func @empty_schedule(
// CHECK-NEXT: %a = te.compute (%ai, %aj) -> !relay.tensor<8x8xf32> {
// CHECK-NEXT: %av = te.read %x[%ai, %aj] : f32
// CHECK-NEXT: te.yield %av
// CHECK-NEXT: }
// CHECK-NEXT: te.schedule {
// CHECK-NEXT: }
func.func @empty_schedule(%x: !relay.tensor<8x8xf32>) {
  %a = te.compute (%ai, %aj) -> !relay.tensor<8x8xf32> {
    %av = te.read %x[%ai, %aj] : f32
    te.yield %av
  }
  te.schedule {
  }
  func.return
}

// CHECK-LABEL: func.func private @scan(
// CHECK-NEXT: %earlier = te.state : !relay.tensor<8xf32>
// CHECK-NEXT: %first = te.compute (%s) -> !relay.tensor<1xf32> {
// CHECK-NEXT: %start = te.read %x[0] : f32
// CHECK-NEXT: te.yield %start
// CHECK-NEXT: }
// CHECK-NEXT: %next = te.compute (%t) -> !relay.tensor<8xf32> {
// CHECK-NEXT: %before = te.read %earlier[%t - 1] : f32
// CHECK-NEXT: %term = te.read %x[%t] : f32
// CHECK-NEXT: %sum = arith.addf %before, %term : f32
// CHECK-NEXT: te.yield %sum
// CHECK-NEXT: }
// CHECK-NEXT: %y = te.scan init (%first) update (%next) state (%earlier)
func.func private @scan(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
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
  func.return %y : !relay.tensor<8xf32>
}

// CHECK-LABEL: func.func private @extern(
// CHECK-NEXT: %y = te.extern (%x) -> !relay.tensor<8xf32> {
// CHECK-NEXT: ^bb0(%in: !tir.buffer<8xf32>, %out: !tir.buffer<8xf32>):
// CHECK-NEXT: tir.call_extern "sort"(%in, %out)
// CHECK-NEXT: }
func.func private @extern(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %y = te.extern (%x) -> !relay.tensor<8xf32> {
  ^bb0(%in: !tir.buffer<8xf32>, %out: !tir.buffer<8xf32>):
    tir.call_extern "sort"(%in, %out)
  }
  func.return %y : !relay.tensor<8xf32>
}

// CHECK-LABEL: func.func private @added_stages(
// CHECK-NEXT: %y = te.compute (%r) reduce (%c < 8) -> !relay.tensor<8xf32> {
// CHECK-NEXT: %e = te.read %x[%r, %c] : f32
// CHECK-NEXT: te.yield %e
// CHECK-NEXT: } from (0.000000e+00 : f32) combine (%old, %new) {
// CHECK-NEXT: %sum = arith.addf %old, %new : f32
// CHECK-NEXT: te.yield %sum
// CHECK-NEXT: }
// CHECK-NEXT: te.schedule {
// CHECK-NEXT: te.cache_read %x, %y
// CHECK-NEXT: te.cache_write %y
// CHECK-NEXT: %i, %k = te.axes %y
// CHECK-NEXT: te.rfactor %k axis 1
// CHECK-NEXT: }
func.func private @added_stages(%x: !relay.tensor<8x8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%r) reduce (%c < 8) -> !relay.tensor<8xf32> {
    %e = te.read %x[%r, %c] : f32
    te.yield %e
  } from (0.000000e+00 : f32) combine (%old, %new) {
    %sum = arith.addf %old, %new : f32
    te.yield %sum
  }
  te.schedule {
    te.cache_read %x, %y
    te.cache_write %y
    %i, %k = te.axes %y
    te.rfactor %k axis 1
  }
  func.return %y : !relay.tensor<8xf32>
}

// CHECK-LABEL: func.func private @annotations(
// CHECK-NEXT: %a = te.compute (%m) -> !relay.tensor<8xf32> {
// CHECK-NEXT: %a.e = te.read %x[%m] : f32
// CHECK-NEXT: te.yield %a.e
// CHECK-NEXT: }
// CHECK-NEXT: %y = te.compute (%n) -> !relay.tensor<8xf32> {
// CHECK-NEXT: %y.e = te.read %a[%n] : f32
// CHECK-NEXT: te.yield %y.e
// CHECK-NEXT: }
// CHECK-NEXT: te.schedule {
// CHECK-NEXT: %i = te.axes %y
// CHECK-NEXT: te.store_predicate %y where %i >= 1 and %i < 7
// CHECK-NEXT: %io, %ii = te.split %i by 4
// CHECK-NEXT: te.bind %io thread "blockIdx.x"
// CHECK-NEXT: te.set_scope %a scope "local"
// CHECK-NEXT: te.auto_unroll %ii steps 16
// CHECK-NEXT: te.prefetch %a, %io offset 2
// CHECK-NEXT: }
func.func private @annotations(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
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
    te.store_predicate %y where %i >= 1 and %i < 7
    %io, %ii = te.split %i by 4
    te.bind %io thread "blockIdx.x"
    te.set_scope %a scope "local"
    te.auto_unroll %ii steps 16
    te.prefetch %a, %io offset 2
  }
  func.return %y : !relay.tensor<8xf32>
}

// CHECK-LABEL: func.func private @intrinsic(
// CHECK-NEXT: %y = te.compute (%r) reduce (%c < 8) -> !relay.tensor<8xf32> {
// CHECK-NEXT: %e = te.read %x[%r, %c] : f32
// CHECK-NEXT: te.yield %e
// CHECK-NEXT: } from (0.000000e+00 : f32) combine (%old, %new) {
// CHECK-NEXT: %sum = arith.addf %old, %new : f32
// CHECK-NEXT: te.yield %sum
// CHECK-NEXT: }
// CHECK-NEXT: te.schedule {
// CHECK-NEXT: %rows = te.intrinsic "rows" strides {{\[\[}}s, 1], [1]] {
// CHECK-NEXT: ^bb0(%tile: !relay.tensor<2x4xf32>):
// CHECK-NEXT: %sums = te.compute (%p) reduce (%q < 4) -> !relay.tensor<2xf32> {
// CHECK-NEXT: %v = te.read %tile[%p, %q] : f32
// CHECK-NEXT: te.yield %v
// CHECK-NEXT: } from (0.000000e+00 : f32) combine (%so_far, %term) {
// CHECK-NEXT: %more = arith.addf %so_far, %term : f32
// CHECK-NEXT: te.yield %more
// CHECK-NEXT: }
// CHECK-NEXT: } body {
// CHECK-NEXT: ^bb0(%body.in: !tir.buffer<(s + 4)xf32>, %body.out: !tir.buffer<2xf32>):
// CHECK-NEXT: tir.call_extern "body"(%body.in, %body.out)
// CHECK-NEXT: } reset {
// CHECK-NEXT: ^bb0(%reset.in: !tir.buffer<(s + 4)xf32>, %reset.out: !tir.buffer<2xf32>):
// CHECK-NEXT: tir.call_extern "reset"(%reset.out)
// CHECK-NEXT: } update {
// CHECK-NEXT: ^bb0(%update.in: !tir.buffer<(s + 4)xf32>, %update.out: !tir.buffer<2xf32>):
// CHECK-NEXT: tir.call_extern "update"(%update.in, %update.out)
// CHECK-NEXT: }
// CHECK-NEXT: %i, %k = te.axes %y
// CHECK-NEXT: te.tensorize %i, %rows
// CHECK-NEXT: }
func.func private @intrinsic(%x: !relay.tensor<8x8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%r) reduce (%c < 8) -> !relay.tensor<8xf32> {
    %e = te.read %x[%r, %c] : f32
    te.yield %e
  } from (0.000000e+00 : f32) combine (%old, %new) {
    %sum = arith.addf %old, %new : f32
    te.yield %sum
  }
  te.schedule {
    %rows = te.intrinsic "rows" strides [[s, 1], [1]] {
    ^bb0(%tile: !relay.tensor<2x4xf32>):
      %sums = te.compute (%p) reduce (%q < 4) -> !relay.tensor<2xf32> {
        %v = te.read %tile[%p, %q] : f32
        te.yield %v
      } from (0.000000e+00 : f32) combine (%so_far, %term) {
        %more = arith.addf %so_far, %term : f32
        te.yield %more
      }
    } body {
    ^bb0(%body.in: !tir.buffer<(s + 4)xf32>, %body.out: !tir.buffer<2xf32>):
      tir.call_extern "body"(%body.in, %body.out)
    } reset {
    ^bb0(%reset.in: !tir.buffer<(s + 4)xf32>, %reset.out: !tir.buffer<2xf32>):
      tir.call_extern "reset"(%reset.out)
    } update {
    ^bb0(%update.in: !tir.buffer<(s + 4)xf32>, %update.out: !tir.buffer<2xf32>):
      tir.call_extern "update"(%update.in, %update.out)
    }
    %i, %k = te.axes %y
    te.tensorize %i, %rows
  }
  func.return %y : !relay.tensor<8xf32>
}
