// RUN: stepwell-opt %s -p 'relay-hoist-epilogues' | filecheck %s

// CHECK-LABEL: func.func @residual(
// CHECK: %[[Z:[^ ,:]+]] = relay.reshape %z : !relay.tensor<6x5xf32>
// CHECK-NEXT: %[[D:[^ ,:]+]] = relay.subtract %[[Z]], %p
// CHECK-NEXT: relay.reshape %[[D]] : !relay.tensor<2x3x5xf32>
func.func @residual(%x: !relay.tensor<6x4xf32>, %w: !relay.tensor<4x5xf32>, %z: !relay.tensor<2x3x5xf32>) -> !relay.tensor<2x3x5xf32> {
  %p = relay.matmul %x, %w : !relay.tensor<6x5xf32>
  %r = relay.reshape %p : !relay.tensor<2x3x5xf32>
  %y = relay.subtract %z, %r : !relay.tensor<2x3x5xf32>
  func.return %y : !relay.tensor<2x3x5xf32>
}

// CHECK-LABEL: func.func @bias(
// CHECK: relay.subtract %z, %p : !relay.tensor<6x5xf32>
func.func @bias(%x: !relay.tensor<6x4xf32>, %w: !relay.tensor<4x5xf32>, %z: !relay.tensor<5xf32>) -> !relay.tensor<2x3x5xf32> {
  %p = relay.matmul %x, %w : !relay.tensor<6x5xf32>
  %r = relay.reshape %p : !relay.tensor<2x3x5xf32>
  %y = relay.subtract %z, %r : !relay.tensor<2x3x5xf32>
  func.return %y : !relay.tensor<2x3x5xf32>
}

// CHECK-LABEL: func.func @broadcast_over_a_merged_axis(
// CHECK: relay.subtract %z, %r
func.func @broadcast_over_a_merged_axis(%x: !relay.tensor<6x4xf32>, %w: !relay.tensor<4x5xf32>, %z: !relay.tensor<3x5xf32>) -> !relay.tensor<2x3x5xf32> {
  %p = relay.matmul %x, %w : !relay.tensor<6x5xf32>
  %r = relay.reshape %p : !relay.tensor<2x3x5xf32>
  %y = relay.subtract %z, %r : !relay.tensor<2x3x5xf32>
  func.return %y : !relay.tensor<2x3x5xf32>
}

// CHECK-LABEL: func.func @batch_of_one(
// CHECK-NEXT: relay.reshape %x : !relay.tensor<3x1x5xf32>
func.func @batch_of_one(%x: !relay.tensor<1x3x5xf32>) -> !relay.tensor<3x1x5xf32> {
  %y = relay.transpose %x axes [1, 0, 2] : !relay.tensor<3x1x5xf32>
  func.return %y : !relay.tensor<3x1x5xf32>
}
