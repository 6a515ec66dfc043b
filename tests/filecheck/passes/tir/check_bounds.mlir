// RUN: DIAGNOSE -p tir-check-bounds | filecheck %s
// RUN: DIAGNOSE -p tir-check-bounds,tir-simplify | filecheck %s --check-prefix=SIMPLIFIED

// Each axis is tested, and a load that fails gives 0.
// CHECK-LABEL: func.func @load(
// CHECK-NEXT: %[[OK:[^ ,:]+]] = tir.test %i >= 0 and %i < 4 and %j >= 0 and %j < 6 : i1
// CHECK-NEXT: tir.check %[[OK]] "{{.*}}tir.load: %a[%i, %j] is outside its shape [4, 6]"
// CHECK-NEXT: tir.if %[[OK]] -> f32 {
// CHECK-NEXT: %[[E:[^ ,:]+]] = tir.load %a[%i, %j]
// CHECK-NEXT: tir.yield %[[E]]
// CHECK-NEXT: } else {
// CHECK-NEXT: %[[ZERO:[^ ,:]+]] = arith.constant 0.0
// CHECK-NEXT: tir.yield %[[ZERO]]
func.func @load(%a: !tir.buffer<4x6xf32>, %i: index, %j: index) {
  %e = tir.load %a[%i, %j] : f32
  func.return
}

// -----

// CHECK-LABEL: func.func @store(
// CHECK: %[[OK:[^ ,:]+]] = tir.test %i >= 0 and %i < 8 : i1
// CHECK-NEXT: tir.check %[[OK]] "{{.*}}tir.store: %a[%i] is outside its shape [8]"
// CHECK-NEXT: tir.if %[[OK]] {
// CHECK-NEXT: tir.store
// A check is kept even where the loop's range proves it.
// SIMPLIFIED-LABEL: func.func @store(
// SIMPLIFIED: %[[OK:[^ ,:]+]] = tir.test %i >= 0 and %i < 8 : i1
// SIMPLIFIED-NEXT: tir.check %[[OK]]
func.func @store(%a: !tir.buffer<8xf32>, %v: f32) {
  tir.for %i in 0 to 8 {
    tir.store %v, %a[%i]
  }
  func.return
}

// -----

// A scalar has no index, and a prefetch may be out of bounds.
// CHECK-LABEL: func.func @unchecked(
// CHECK-NEXT: tir.load
// CHECK-NEXT: tir.prefetch
// CHECK-NEXT: func.return
func.func @unchecked(%s: !tir.buffer<f32>, %a: !tir.buffer<8xf32>) {
  %e = tir.load %s[] : f32
  tir.prefetch %a[64]
  func.return
}

// -----

// CHECK: tir.load: bounds must be checked before tir-vectorize
func.func @f(%a: !tir.buffer<8xf32>) {
  %e = tir.load %a[lane mod 3] : vector<8xf32>
  func.return
}

// -----

// CHECK-LABEL: @run_of_lanes
// CHECK:       tir.test %i >= 0 and %i < 20 and %i >= -7 and %i < 13
// CHECK:       tir.broadcast
func.func @run_of_lanes(%a: !tir.buffer<20xf32>, %i: index) {
  %e = tir.load %a[%i + lane] : vector<8xf32>
  func.return
}
