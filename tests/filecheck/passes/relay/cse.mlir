// RUN: stepwell-opt %s -p relay-cse | filecheck %s

// CHECK-LABEL: func.func @repeated(
// CHECK-NEXT: %[[A:[^ ,:]+]] = relay.exp
// CHECK-NEXT: relay.add %[[A]], %[[A]]
func.func @repeated(%x: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> {
  %a = relay.exp %x : !relay.tensor<4xf32>
  %b = relay.exp %x : !relay.tensor<4xf32>
  %y = relay.add %a, %b : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}

// CHECK-LABEL: func.func @settings_differ(
// CHECK-NEXT: %[[A:[^ ,:]+]] = relay.softmax
// CHECK-NEXT: %[[B:[^ ,:]+]] = relay.softmax
// CHECK-NEXT: relay.add %[[A]], %[[B]]
func.func @settings_differ(%x: !relay.tensor<2x2xf32>) -> !relay.tensor<2x2xf32> {
  %a = relay.softmax %x axis 0 : !relay.tensor<2x2xf32>
  %b = relay.softmax %x axis 1 : !relay.tensor<2x2xf32>
  %y = relay.add %a, %b : !relay.tensor<2x2xf32>
  func.return %y : !relay.tensor<2x2xf32>
}

// CHECK-LABEL: func.func @result_types_differ(
// CHECK-NEXT: %[[A:[^ ,:]+]] = relay.reshape
// CHECK-NEXT: %[[B:[^ ,:]+]] = relay.reshape
// CHECK-NEXT: relay.add %[[A]], %[[B]]
func.func @result_types_differ(%x: !relay.tensor<4xf32>) -> !relay.tensor<4x4xf32> {
  %a = relay.reshape %x : !relay.tensor<4x1xf32>
  %b = relay.reshape %x : !relay.tensor<1x4xf32>
  %y = relay.add %a, %b : !relay.tensor<4x4xf32>
  func.return %y : !relay.tensor<4x4xf32>
}

// CHECK-LABEL: func.func @signed_zeros(
// CHECK-NEXT: %[[A:[^ ,:]+]] = relay.constant [0.0]
// CHECK-NEXT: %[[B:[^ ,:]+]] = relay.constant [-0.0]
// CHECK-NEXT: relay.add %[[A]], %[[B]]
func.func @signed_zeros() -> !relay.tensor<f32> {
  %a = relay.constant [0.0] : !relay.tensor<f32>
  %b = relay.constant [-0.0] : !relay.tensor<f32>
  %y = relay.add %a, %b : !relay.tensor<f32>
  func.return %y : !relay.tensor<f32>
}
