// RUN: stepwell-opt %s -p relay-fold-scales | filecheck %s

// CHECK-LABEL: func.func @conv(
// CHECK: %[[W:[^ ,:]+]] = relay.weight "w"
// CHECK: %[[S:[^ ,:]+]] = relay.weight "s"
// CHECK: %[[ROWS:[^ ,:]+]] = relay.reshape %[[S]] : !relay.tensor<4x1x1x1xf32>
// CHECK-NEXT: %[[SCALED:[^ ,:]+]] = relay.multiply %[[W]], %[[ROWS]]
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.conv %{{[^ ,]+}}, %[[SCALED]]
// CHECK-NEXT: func.return %[[Y]]
func.func @conv(%x: !relay.tensor<1x4x4x4xf32>) -> !relay.tensor<1x4x4x4xf32> {
  %w = relay.weight "w" : !relay.tensor<4x4x1x1xf32>
  %s = relay.weight "s" : !relay.tensor<4x1x1xf32>
  %c = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !relay.tensor<1x4x4x4xf32>
  %y = relay.multiply %c, %s : !relay.tensor<1x4x4x4xf32>
  func.return %y : !relay.tensor<1x4x4x4xf32>
}

// CHECK-LABEL: func.func @bias_and_shift(
// CHECK: %[[W:[^ ,:]+]] = relay.weight "w"
// CHECK: %[[S:[^ ,:]+]] = relay.weight "s"
// CHECK: %[[B:[^ ,:]+]] = relay.weight "b"
// CHECK: %[[T:[^ ,:]+]] = relay.weight "t"
// CHECK: %[[SCALED:[^ ,:]+]] = relay.multiply %[[W]],
// CHECK: %[[C:[^ ,:]+]] = relay.conv %{{[^ ,]+}}, %[[SCALED]]
// CHECK: %[[BS:[^ ,:]+]] = relay.multiply %[[B]], %[[S]]
// CHECK: %[[SHIFT:[^ ,:]+]] = relay.add %[[BS]], %[[T]]
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.add %[[C]], %[[SHIFT]]
// CHECK-NEXT: func.return %[[Y]]
func.func @bias_and_shift(%x: !relay.tensor<1x4x4x4xf32>) -> !relay.tensor<1x4x4x4xf32> {
  %w = relay.weight "w" : !relay.tensor<4x4x1x1xf32>
  %s = relay.weight "s" : !relay.tensor<4x1x1xf32>
  %b = relay.weight "b" : !relay.tensor<4x1x1xf32>
  %t = relay.weight "t" : !relay.tensor<4x1x1xf32>
  %c = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !relay.tensor<1x4x4x4xf32>
  %biased = relay.add %c, %b : !relay.tensor<1x4x4x4xf32>
  %scaled = relay.multiply %s, %biased : !relay.tensor<1x4x4x4xf32>
  %y = relay.add %scaled, %t : !relay.tensor<1x4x4x4xf32>
  func.return %y : !relay.tensor<1x4x4x4xf32>
}

// CHECK-LABEL: func.func @matmul(
// CHECK: %[[W:[^ ,:]+]] = relay.weight "w"
// CHECK: %[[S:[^ ,:]+]] = relay.weight "s"
// CHECK: %[[SCALED:[^ ,:]+]] = relay.multiply %[[W]], %[[S]]
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.matmul %{{[^ ,]+}}, %[[SCALED]]
// CHECK-NEXT: func.return %[[Y]]
func.func @matmul(%x: !relay.tensor<4x4xf32>) -> !relay.tensor<4x4xf32> {
  %w = relay.weight "w" : !relay.tensor<4x4xf32>
  %s = relay.weight "s" : !relay.tensor<4xf32>
  %c = relay.matmul %x, %w : !relay.tensor<4x4xf32>
  %y = relay.multiply %c, %s : !relay.tensor<4x4xf32>
  func.return %y : !relay.tensor<4x4xf32>
}

// The outputs lie along the weight's second axis, within each group.
// CHECK-LABEL: func.func @grouped_conv_transpose(
// CHECK: %[[W:[^ ,:]+]] = relay.weight "w"
// CHECK: %[[S:[^ ,:]+]] = relay.weight "s"
// CHECK: relay.reshape %[[S]] : !relay.tensor<2x1x2x1x1xf32>
// CHECK: %[[Y:[^ ,:]+]] = relay.conv_transpose
// CHECK-NEXT: func.return %[[Y]]
func.func @grouped_conv_transpose(%x: !relay.tensor<1x4x4x4xf32>) -> !relay.tensor<1x4x4x4xf32> {
  %w = relay.weight "w" : !relay.tensor<4x2x1x1xf32>
  %s = relay.weight "s" : !relay.tensor<4x1x1xf32>
  %c = relay.conv_transpose %x, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 2 : !relay.tensor<1x4x4x4xf32>
  %y = relay.multiply %c, %s : !relay.tensor<1x4x4x4xf32>
  func.return %y : !relay.tensor<1x4x4x4xf32>
}

// It has as many elements as there are channels, but along another axis.
// CHECK-LABEL: func.func @scale_along_width(
// CHECK: %[[C:[^ ,:]+]] = relay.conv
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.multiply %[[C]],
// CHECK-NEXT: func.return %[[Y]]
func.func @scale_along_width(%x: !relay.tensor<1x4x4x4xf32>) -> !relay.tensor<1x4x4x4xf32> {
  %w = relay.weight "w" : !relay.tensor<4x4x1x1xf32>
  %s = relay.weight "s" : !relay.tensor<4xf32>
  %c = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !relay.tensor<1x4x4x4xf32>
  %y = relay.multiply %c, %s : !relay.tensor<1x4x4x4xf32>
  func.return %y : !relay.tensor<1x4x4x4xf32>
}

// CHECK-LABEL: func.func @two_users(
// CHECK: %[[C:[^ ,:]+]] = relay.conv
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.multiply %[[C]],
// CHECK-NEXT: func.return %[[Y]], %[[C]]
func.func @two_users(%x: !relay.tensor<1x4x4x4xf32>) -> (!relay.tensor<1x4x4x4xf32>, !relay.tensor<1x4x4x4xf32>) {
  %w = relay.weight "w" : !relay.tensor<4x4x1x1xf32>
  %s = relay.weight "s" : !relay.tensor<4x1x1xf32>
  %c = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !relay.tensor<1x4x4x4xf32>
  %y = relay.multiply %c, %s : !relay.tensor<1x4x4x4xf32>
  func.return %y, %c : !relay.tensor<1x4x4x4xf32>, !relay.tensor<1x4x4x4xf32>
}

// CHECK-LABEL: func.func @scale_is_an_input(
// CHECK: %[[C:[^ ,:]+]] = relay.conv
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.multiply %[[C]],
// CHECK-NEXT: func.return %[[Y]]
func.func @scale_is_an_input(%x: !relay.tensor<1x4x4x4xf32>, %s: !relay.tensor<4x1x1xf32>) -> !relay.tensor<1x4x4x4xf32> {
  %w = relay.weight "w" : !relay.tensor<4x4x1x1xf32>
  %c = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !relay.tensor<1x4x4x4xf32>
  %y = relay.multiply %c, %s : !relay.tensor<1x4x4x4xf32>
  func.return %y : !relay.tensor<1x4x4x4xf32>
}

// CHECK-LABEL: func.func @weight_is_an_input(
// CHECK: %[[C:[^ ,:]+]] = relay.conv
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.multiply %[[C]],
// CHECK-NEXT: func.return %[[Y]]
func.func @weight_is_an_input(%x: !relay.tensor<1x4x4x4xf32>, %w: !relay.tensor<4x4x1x1xf32>) -> !relay.tensor<1x4x4x4xf32> {
  %s = relay.weight "s" : !relay.tensor<4x1x1xf32>
  %c = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !relay.tensor<1x4x4x4xf32>
  %y = relay.multiply %c, %s : !relay.tensor<1x4x4x4xf32>
  func.return %y : !relay.tensor<1x4x4x4xf32>
}

// CHECK-LABEL: func.func @integers(
// CHECK: %[[C:[^ ,:]+]] = relay.conv
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.multiply %[[C]],
// CHECK-NEXT: func.return %[[Y]]
func.func @integers(%x: !relay.tensor<1x4x4x4xi32>) -> !relay.tensor<1x4x4x4xi32> {
  %w = relay.weight "w" : !relay.tensor<4x4x1x1xi32>
  %s = relay.weight "s" : !relay.tensor<4x1x1xi32>
  %c = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !relay.tensor<1x4x4x4xi32>
  %y = relay.multiply %c, %s : !relay.tensor<1x4x4x4xi32>
  func.return %y : !relay.tensor<1x4x4x4xi32>
}
