// RUN: stepwell-opt %s -p tir-flatten | filecheck %s

// CHECK-LABEL: func.func private @kernel(
// CHECK-SAME: %[[A:[^ ,:]+]]: !tir.buffer<24xf32>, %[[I:[^ ,:]+]]: index, %[[J:[^ ,:]+]]:
// CHECK-NEXT: %[[T:[^ ,:]+]] = tir.alloc : !tir.buffer<10xf32>
// CHECK-NEXT: tir.load %[[A]][%[[I]] * 12 + %[[J]] * 4 + 1]
// CHECK-NEXT: tir.store %{{[^ ,]+}}, %[[T]][%[[I]] * 2 + 1]
func.func private @kernel(%a: !tir.buffer<2x3x4xf32>, %i: index, %j: index) {
  %t = tir.alloc : !tir.buffer<5x2xf32>
  %v = tir.load %a[%i, %j, 1] : f32
  tir.store %v, %t[%i, 1]
  func.return
}

// CHECK-LABEL: func.func private @scalar(
// CHECK-SAME: %[[A:[^ ,:]+]]: !tir.buffer<1xf32>
// CHECK-NEXT: tir.store %{{[^ ,]+}}, %[[A]][0]
func.func private @scalar(%a: !tir.buffer<f32>, %v: f32) {
  tir.store %v, %a[]
  func.return
}

// CHECK-LABEL: func.func private @symbolic(
// CHECK-SAME: %[[A:[^ ,:]+]]: !tir.buffer<(N * 4)xf32>
// CHECK-NEXT: tir.store %{{[^ ,]+}}, %[[A]][N * 2 + 1]
func.func private @symbolic(%a: !tir.buffer<4x(N)xf32>, %v: f32) {
  tir.store %v, %a[2, 1]
  func.return
}

// CHECK-LABEL: func.func @entry_keeps_its_signature(
// CHECK-SAME: %[[A:[^ ,:]+]]: !tir.buffer<2x3x4xf32>
// CHECK-NEXT: %[[FLAT:[^ ,:]+]] = tir.view %[[A]] : !tir.buffer<24xf32>
// CHECK-NEXT: func.call @kernel(%[[FLAT]],
func.func @entry_keeps_its_signature(%a: !tir.buffer<2x3x4xf32>, %i: index) {
  func.call @kernel(%a, %i, %i) : (!tir.buffer<2x3x4xf32>, index, index) -> ()
  func.return
}

// CHECK-LABEL: func.func @views_compose(
// CHECK-SAME: %[[BYTES:[^ ,:]+]]:
// CHECK: %[[A:[^ ,:]+]] = tir.view %[[BYTES]] at 144 : !tir.buffer<4xf32>
// CHECK-NEXT: tir.store %{{[^ ,]+}}, %[[A]][3]
func.func @views_compose(%bytes: !tir.buffer<256xui8>, %v: f32) {
  %half = tir.view %bytes at 128 : !tir.buffer<32xf32>
  %a = tir.view %half at 16 : !tir.buffer<2x2xf32>
  tir.store %v, %a[1, 1]
  func.return
}
