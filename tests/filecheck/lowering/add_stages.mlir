// RUN: DIAGNOSE -p te-add-stages | filecheck %s

// Only the listed readers move to the copy.
// CHECK-LABEL: func.func private @cache_read(
// CHECK-SAME: %[[X:[^ ,:]+]]: !relay.tensor
// CHECK: te.read %[[X]][
// CHECK: %[[COPY:[^ ,:]+]] = te.compute (%[[I:[^ ,:]+]]) -> !relay.tensor<8xf32>
// CHECK-NEXT: te.read %[[X]][%[[I]]]
// CHECK: te.read %[[COPY]][
// CHECK: te.schedule {
// CHECK-NEXT: }
func.func private @cache_read(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %a = te.compute (%m) -> !relay.tensor<8xf32> {
    %a.e = te.read %x[%m] : f32
    te.yield %a.e
  }
  %y = te.compute (%n) -> !relay.tensor<8xf32> {
    %y.e = te.read %x[%n] : f32
    te.yield %y.e
  }
  te.schedule {
    te.cache_read %x, %y
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// The copy is the result, and takes over the spatial loops; the cache keeps the reduced ones.
// CHECK-LABEL: func.func private @cache_write(
// CHECK-NEXT: %[[CACHE:[^ ,:]+]] = te.compute (%{{[^ ,]+}}) reduce (%{{[^ ,]+}} < 8)
// CHECK: %[[COPY:[^ ,:]+]] = te.compute (%[[R:[^ ,:]+]]) -> !relay.tensor<8xf32>
// CHECK-NEXT: te.read %[[CACHE]][%[[R]]]
// CHECK: %[[I:[^ ,:]+]] = te.axes %[[COPY]]
// CHECK-NEXT: %{{[^ ,]+}}, %[[K:[^ ,:]+]] = te.axes %[[CACHE]]
// CHECK-NEXT: te.parallel %[[I]]
// CHECK-NEXT: te.unroll %[[K]]
// CHECK-NEXT: }
// CHECK-NEXT: func.return %[[COPY]] :
func.func private @cache_write(%x: !relay.tensor<8x8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%r) reduce (%c < 8) -> !relay.tensor<8xf32> {
    %e = te.read %x[%r, %c] : f32
    te.yield %e
  } from (0.000000e+00 : f32) combine (%old, %new) {
    %sum = arith.addf %old, %new : f32
    te.yield %sum
  }
  te.schedule {
    %i, %k = te.axes %y
    te.parallel %i
    te.cache_write %y
    te.unroll %k
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// The excess of an uneven split contributes the identity.
// CHECK-LABEL: func.func private @rfactor(
// CHECK-NEXT: %[[PARTS:[^ ,:]+]] = te.compute (%[[R:[^ ,:]+]], %[[KI:[^ ,:]+]]) reduce (%[[KO:[^ ,:]+]] < 3) -> !relay.tensor<8x3xf32>
// CHECK-NEXT: tir.test %[[KO]] * 3 + %[[KI]] < 8
// CHECK: te.read %{{[^ ,]+}}[%[[R]], %[[KO]] * 3 + %[[KI]]]
// CHECK: } else {
// CHECK-NEXT: arith.constant 0.0
// CHECK: %[[Y:[^ ,:]+]] = te.compute (%[[S:[^ ,:]+]]) reduce (%[[K:[^ ,:]+]] < 3) -> !relay.tensor<8xf32>
// CHECK-NEXT: te.read %[[PARTS]][%[[S]], %[[K]]]
// CHECK: te.schedule {
// CHECK-NEXT: }
// CHECK-NEXT: func.return %[[Y]] :
func.func private @rfactor(%x: !relay.tensor<8x8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%r) reduce (%c < 8) -> !relay.tensor<8xf32> {
    %e = te.read %x[%r, %c] : f32
    te.yield %e
  } from (0.000000e+00 : f32) combine (%old, %new) {
    %sum = arith.addf %old, %new : f32
    te.yield %sum
  }
  te.schedule {
    %i, %k = te.axes %y
    %ko, %ki = te.split %k by 3
    te.rfactor %ki axis 1
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.cache_write: another primitive schedules the body of %y, which moves to the cache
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
    te.reorder %k, %i
    te.cache_write %y
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.rfactor: %y already has a te.parallel, which would be lost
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
    te.parallel %i
    te.rfactor %k axis 0
  }
  func.return %y : !relay.tensor<8xf32>
}

// -----

// CHECK: te.rfactor: loop %k of %y is replaced by te.split; use %ko or %ki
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
    %ko, %ki = te.split %k by 4
    te.rfactor %k axis 0
  }
  func.return %y : !relay.tensor<8xf32>
}
