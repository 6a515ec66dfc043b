// RUN: stepwell-opt %s -p relay-expand-conv-transpose | filecheck %s

// Each of the two phases is a convolution with one tap; their results interleave.
// CHECK-LABEL: func.func @stride_two(
// CHECK-SAME: %[[X:[^ ,:]+]]:
// CHECK: %[[C:[^ ,:]+]] = relay.conv %[[X]], %{{[^ ,]+}} strides [1] dilations [1] pads [0, 0] groups 1 : !relay.tensor<1x6x5xf32>
// CHECK-NEXT: %[[PHASES:[^ ,:]+]] = relay.reshape %[[C]] : !relay.tensor<1x1x2x3x5xf32>
// CHECK-NEXT: %[[MIXED:[^ ,:]+]] = relay.transpose %[[PHASES]] axes [0, 1, 3, 4, 2]
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.reshape %[[MIXED]] : !relay.tensor<1x3x10xf32>
// CHECK-NEXT: func.return %[[Y]]
func.func @stride_two(%x: !relay.tensor<1x4x5xf32>, %w: !relay.tensor<4x3x2xf32>) -> !relay.tensor<1x3x10xf32> {
  %y = relay.conv_transpose %x, %w strides [2] dilations [1] pads [0, 0] groups 1 : !relay.tensor<1x3x10xf32>
  func.return %y : !relay.tensor<1x3x10xf32>
}

// The kernel is flipped, and there is nothing to interleave.
// CHECK-LABEL: func.func @stride_one(
// CHECK: relay.slice %{{[^ ,]+}} starts [0, 0, 0, 2, 0] steps [1, 1, 1, -1, 1]
// CHECK: %[[Y:[^ ,:]+]] = relay.conv {{.*}} pads [2, 2] groups 1 : !relay.tensor<1x3x7xf32>
// CHECK-NEXT: func.return %[[Y]]
func.func @stride_one(%x: !relay.tensor<1x4x5xf32>, %w: !relay.tensor<4x3x3xf32>) -> !relay.tensor<1x3x7xf32> {
  %y = relay.conv_transpose %x, %w strides [1] dilations [1] pads [0, 0] groups 1 : !relay.tensor<1x3x7xf32>
  func.return %y : !relay.tensor<1x3x7xf32>
}

// CHECK-LABEL: func.func @cropped(
// CHECK: relay.conv %{{[^ ,]+}}
// CHECK: %[[Y:[^ ,:]+]] = relay.slice %{{[^ ,]+}} starts [0, 0, 1] steps [1, 1, 1] : !relay.tensor<1x3x8xf32>
// CHECK-NEXT: func.return %[[Y]]
func.func @cropped(%x: !relay.tensor<1x4x5xf32>, %w: !relay.tensor<4x3x2xf32>) -> !relay.tensor<1x3x8xf32> {
  %y = relay.conv_transpose %x, %w strides [2] dilations [1] pads [1, 1] groups 1 : !relay.tensor<1x3x8xf32>
  func.return %y : !relay.tensor<1x3x8xf32>
}

// CHECK-LABEL: func.func @extended(
// CHECK: relay.conv %{{[^ ,]+}}
// CHECK: %[[Y:[^ ,:]+]] = relay.pad {{.*}} before [0, 0, 1] after [0, 0, 0]
// CHECK-NEXT: func.return %[[Y]]
func.func @extended(%x: !relay.tensor<1x4x5xf32>, %w: !relay.tensor<4x3x2xf32>) -> !relay.tensor<1x3x11xf32> {
  %y = relay.conv_transpose %x, %w strides [2] dilations [1] pads [-1, 0] groups 1 : !relay.tensor<1x3x11xf32>
  func.return %y : !relay.tensor<1x3x11xf32>
}

// CHECK-LABEL: func.func @symbolic_batch(
// CHECK: relay.conv %x, {{.*}} : !relay.tensor<(N)x6x5xf32>
func.func @symbolic_batch(%x: !relay.tensor<(N)x4x5xf32>, %w: !relay.tensor<4x3x2xf32>) -> !relay.tensor<(N)x3x10xf32> {
  %y = relay.conv_transpose %x, %w strides [2] dilations [1] pads [0, 0] groups 1 : !relay.tensor<(N)x3x10xf32>
  func.return %y : !relay.tensor<(N)x3x10xf32>
}

// CHECK-LABEL: func.func @symbolic_image(
// CHECK-NEXT: relay.conv_transpose
func.func @symbolic_image(%x: !relay.tensor<1x4x(N)xf32>, %w: !relay.tensor<4x3x2xf32>) -> !relay.tensor<1x3x(N * 2)xf32> {
  %y = relay.conv_transpose %x, %w strides [2] dilations [1] pads [0, 0] groups 1 : !relay.tensor<1x3x(N * 2)xf32>
  func.return %y : !relay.tensor<1x3x(N * 2)xf32>
}
