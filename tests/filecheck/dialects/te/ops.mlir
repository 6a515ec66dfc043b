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
