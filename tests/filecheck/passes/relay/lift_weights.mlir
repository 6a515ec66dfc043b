// RUN: stepwell-opt %s --split-input-file -p relay-lift-weights | filecheck %s

// CHECK-LABEL: func.func @work_on_weights(
// CHECK-NEXT: %[[P:[^ ,:]+]] = relay.param "w"
// CHECK-NEXT: relay.add %{{[^ ,]+}}, %[[P]]
// CHECK: relay.prepare
// CHECK-NEXT: %[[W:[^ ,:]+]] = relay.weight "w"
// CHECK-NEXT: %[[E:[^ ,:]+]] = relay.exp %[[W]]
// CHECK-NEXT: relay.define_param "w" = %[[E]]
func.func @work_on_weights(%x: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> {
  %w = relay.weight "w" : !relay.tensor<4xf32>
  %e = relay.exp %w : !relay.tensor<4xf32>
  %y = relay.add %x, %e : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}

// -----

// CHECK-LABEL: func.func @one_weight_in_two_forms(
// CHECK-NEXT: %[[PLAIN:[^ ,:]+]] = relay.param "w"
// CHECK-NEXT: %[[RAISED:[^ ,:]+]] = relay.param "w_1"
// CHECK-NEXT: relay.add %{{[^ ,]+}}, %[[PLAIN]]
// CHECK-NEXT: relay.multiply %{{[^ ,]+}}, %[[RAISED]]
func.func @one_weight_in_two_forms(%x: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> {
  %w = relay.weight "w" : !relay.tensor<4xf32>
  %e = relay.exp %w : !relay.tensor<4xf32>
  %a = relay.add %x, %w : !relay.tensor<4xf32>
  %y = relay.multiply %a, %e : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}

// -----

// A scalar stays, to become a number in its kernel.
// CHECK-LABEL: func.func @constants(
// CHECK-NEXT: relay.constant [1.0]
// CHECK-NEXT: relay.param "constant"
// CHECK: relay.prepare
// CHECK-NEXT: relay.constant [1.0, 2.0, 3.0, 4.0]
func.func @constants(%x: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> {
  %one = relay.constant [1.0] : !relay.tensor<f32>
  %many = relay.constant [1.0, 2.0, 3.0, 4.0] : !relay.tensor<4xf32>
  %a = relay.add %x, %one : !relay.tensor<4xf32>
  %y = relay.add %a, %many : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}

// -----

// CHECK-LABEL: func.func @no_weights(
// CHECK-NEXT: relay.exp
// CHECK-NOT: relay.prepare
func.func @no_weights(%x: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> {
  %y = relay.exp %x : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}
