// RUN: stepwell-opt %s -p relay-propagate-layouts | filecheck %s

// CHECK-LABEL: func.func @sinks_to_a_pack(
// CHECK-SAME: %[[P:[^ ,:]+]]:
// CHECK: %[[R:[^ ,:]+]] = relay.relu %[[P]]
// CHECK: func.return %[[R]]
func.func @sinks_to_a_pack(%p: !relay.tensor<1x2x4x4x8xf32>) -> !relay.tensor<1x2x4x4x8xf32> {
  %u = relay.unpack %p axes [1] : !relay.tensor<1x16x4x4xf32>
  %r = relay.relu %u : !relay.tensor<1x16x4x4xf32>
  %y = relay.pack %r axes [1] blocks [8] : !relay.tensor<1x2x4x4x8xf32>
  func.return %y : !relay.tensor<1x2x4x4x8xf32>
}

// CHECK-LABEL: func.func @blocks_differ(
// CHECK-NEXT: %[[U:[^ ,:]+]] = relay.unpack
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.pack %[[U]]
// CHECK-NEXT: func.return %[[Y]]
func.func @blocks_differ(%p: !relay.tensor<1x2x4x4x8xf32>) -> !relay.tensor<1x4x4x4x4xf32> {
  %u = relay.unpack %p axes [1] : !relay.tensor<1x16x4x4xf32>
  %y = relay.pack %u axes [1] blocks [4] : !relay.tensor<1x4x4x4x4xf32>
  func.return %y : !relay.tensor<1x4x4x4x4xf32>
}

// CHECK-LABEL: func.func @bias_is_packed(
// CHECK-SAME: %[[P:[^ ,:]+]]: !relay.tensor<1x2x4x4x8xf32>,
// CHECK: %[[B:[^ ,:]+]] = relay.reshape %{{[^ ,]+}} : !relay.tensor<1x2x1x1x8xf32>
// CHECK: %[[R:[^ ,:]+]] = relay.add %[[P]], %[[B]]
// CHECK-NEXT: relay.unpack %[[R]]
func.func @bias_is_packed(%p: !relay.tensor<1x2x4x4x8xf32>, %b: !relay.tensor<16x1x1xf32>) -> !relay.tensor<1x16x4x4xf32> {
  %u = relay.unpack %p axes [1] : !relay.tensor<1x16x4x4xf32>
  %y = relay.add %u, %b : !relay.tensor<1x16x4x4xf32>
  func.return %y : !relay.tensor<1x16x4x4xf32>
}

// CHECK-LABEL: func.func @mask_broadcasts_over_lanes(
// CHECK: %[[M:[^ ,:]+]] = relay.reshape %{{[^ ,]+}} : !relay.tensor<1x1x4x4x1xf32>
// CHECK: relay.multiply %{{[^ ,]+}}, %[[M]]
func.func @mask_broadcasts_over_lanes(%p: !relay.tensor<1x2x4x4x8xf32>, %m: !relay.tensor<1x1x4x4xf32>) -> !relay.tensor<1x16x4x4xf32> {
  %u = relay.unpack %p axes [1] : !relay.tensor<1x16x4x4xf32>
  %y = relay.multiply %u, %m : !relay.tensor<1x16x4x4xf32>
  func.return %y : !relay.tensor<1x16x4x4xf32>
}

// CHECK-LABEL: func.func @pool(
// CHECK-SAME: %[[P:[^ ,:]+]]:
// CHECK: %[[R:[^ ,:]+]] = relay.max_pool %[[P]]
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.unpack %[[R]]
// CHECK-NEXT: func.return %[[Y]]
func.func @pool(%p: !relay.tensor<1x2x4x4x8xf32>) -> !relay.tensor<1x16x3x3xf32> {
  %u = relay.unpack %p axes [1] : !relay.tensor<1x16x4x4xf32>
  %y = relay.max_pool %u kernel [2, 2] strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] : !relay.tensor<1x16x3x3xf32>
  func.return %y : !relay.tensor<1x16x3x3xf32>
}

// CHECK-LABEL: func.func @spatial_reduction(
// CHECK-SAME: %[[P:[^ ,:]+]]:
// CHECK: %[[R:[^ ,:]+]] = relay.reduce %[[P]]
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.unpack %[[R]]
// CHECK-NEXT: func.return %[[Y]]
func.func @spatial_reduction(%p: !relay.tensor<1x2x4x4x8xf32>) -> !relay.tensor<1x16x1x4xf32> {
  %u = relay.unpack %p axes [1] : !relay.tensor<1x16x4x4xf32>
  %y = relay.reduce %u kind "sum" axes [2] : !relay.tensor<1x16x1x4xf32>
  func.return %y : !relay.tensor<1x16x1x4xf32>
}

// The spare lanes would be summed too.
// CHECK-LABEL: func.func @channel_reduction(
// CHECK-NEXT: %[[U:[^ ,:]+]] = relay.unpack
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.reduce %[[U]]
// CHECK-NEXT: func.return %[[Y]]
func.func @channel_reduction(%p: !relay.tensor<1x2x4x4x8xf32>) -> !relay.tensor<1x1x4x4xf32> {
  %u = relay.unpack %p axes [1] : !relay.tensor<1x12x4x4xf32>
  %y = relay.reduce %u kind "sum" axes [1] : !relay.tensor<1x1x4x4xf32>
  func.return %y : !relay.tensor<1x1x4x4xf32>
}

// CHECK-LABEL: func.func @aligned_concat(
// CHECK-SAME: %[[P:[^ ,:]+]]:
// CHECK: %[[R:[^ ,:]+]] = relay.concat %[[P]], %[[P]] axis 1
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.unpack %[[R]]
// CHECK-NEXT: func.return %[[Y]]
func.func @aligned_concat(%p: !relay.tensor<1x2x4x4x8xf32>) -> !relay.tensor<1x32x4x4xf32> {
  %u = relay.unpack %p axes [1] : !relay.tensor<1x16x4x4xf32>
  %y = relay.concat %u, %u axis 1 : !relay.tensor<1x32x4x4xf32>
  func.return %y : !relay.tensor<1x32x4x4xf32>
}

// The spare lanes would end up between the two parts.
// CHECK-LABEL: func.func @unaligned_concat(
// CHECK-NEXT: %[[U:[^ ,:]+]] = relay.unpack
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.concat %[[U]]
// CHECK-NEXT: func.return %[[Y]]
func.func @unaligned_concat(%p: !relay.tensor<1x2x4x4x8xf32>) -> !relay.tensor<1x24x4x4xf32> {
  %u = relay.unpack %p axes [1] : !relay.tensor<1x12x4x4xf32>
  %y = relay.concat %u, %u axis 1 : !relay.tensor<1x24x4x4xf32>
  func.return %y : !relay.tensor<1x24x4x4xf32>
}

// CHECK-LABEL: func.func @aligned_slice(
// CHECK-SAME: %[[P:[^ ,:]+]]:
// CHECK: %[[R:[^ ,:]+]] = relay.slice %[[P]] starts [0, 1, 0, 0, 0]
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.unpack %[[R]]
// CHECK-NEXT: func.return %[[Y]]
func.func @aligned_slice(%p: !relay.tensor<1x2x4x4x8xf32>) -> !relay.tensor<1x8x4x4xf32> {
  %u = relay.unpack %p axes [1] : !relay.tensor<1x16x4x4xf32>
  %y = relay.slice %u starts [0, 8, 0, 0] steps [1, 1, 1, 1] : !relay.tensor<1x8x4x4xf32>
  func.return %y : !relay.tensor<1x8x4x4xf32>
}

// CHECK-LABEL: func.func @unaligned_slice(
// CHECK-NEXT: %[[U:[^ ,:]+]] = relay.unpack
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.slice %[[U]]
// CHECK-NEXT: func.return %[[Y]]
func.func @unaligned_slice(%p: !relay.tensor<1x2x4x4x8xf32>) -> !relay.tensor<1x8x4x4xf32> {
  %u = relay.unpack %p axes [1] : !relay.tensor<1x16x4x4xf32>
  %y = relay.slice %u starts [0, 4, 0, 0] steps [1, 1, 1, 1] : !relay.tensor<1x8x4x4xf32>
  func.return %y : !relay.tensor<1x8x4x4xf32>
}

// CHECK-LABEL: func.func @spatial_pad(
// CHECK-SAME: %[[P:[^ ,:]+]]:
// CHECK: %[[R:[^ ,:]+]] = relay.pad %[[P]], %{{[^ ,]+}} before [0, 0, 1, 0, 0]
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.unpack %[[R]]
// CHECK-NEXT: func.return %[[Y]]
func.func @spatial_pad(%p: !relay.tensor<1x2x4x4x8xf32>, %v: !relay.tensor<f32>) -> !relay.tensor<1x16x5x4xf32> {
  %u = relay.unpack %p axes [1] : !relay.tensor<1x16x4x4xf32>
  %y = relay.pad %u, %v before [0, 0, 1, 0] after [0, 0, 0, 0] mode "edge" : !relay.tensor<1x16x5x4xf32>
  func.return %y : !relay.tensor<1x16x5x4xf32>
}

// CHECK-LABEL: func.func @channel_pad(
// CHECK-NEXT: %[[U:[^ ,:]+]] = relay.unpack
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.pad %[[U]]
// CHECK-NEXT: func.return %[[Y]]
func.func @channel_pad(%p: !relay.tensor<1x2x4x4x8xf32>, %v: !relay.tensor<f32>) -> !relay.tensor<1x17x4x4xf32> {
  %u = relay.unpack %p axes [1] : !relay.tensor<1x16x4x4xf32>
  %y = relay.pad %u, %v before [0, 1, 0, 0] after [0, 0, 0, 0] mode "edge" : !relay.tensor<1x17x4x4xf32>
  func.return %y : !relay.tensor<1x17x4x4xf32>
}

// CHECK-LABEL: func.func @spatial_take(
// CHECK-SAME: %[[P:[^ ,:]+]]:
// CHECK: %[[R:[^ ,:]+]] = relay.take %[[P]]
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.unpack %[[R]]
// CHECK-NEXT: func.return %[[Y]]
func.func @spatial_take(%p: !relay.tensor<1x2x4x4x8xf32>, %at: !relay.tensor<3xi64>) -> !relay.tensor<1x16x3x4xf32> {
  %u = relay.unpack %p axes [1] : !relay.tensor<1x16x4x4xf32>
  %y = relay.take %u, %at axis 2 : !relay.tensor<1x16x3x4xf32>
  func.return %y : !relay.tensor<1x16x3x4xf32>
}

// CHECK-LABEL: func.func @channel_take(
// CHECK-NEXT: %[[U:[^ ,:]+]] = relay.unpack
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.take %[[U]]
// CHECK-NEXT: func.return %[[Y]]
func.func @channel_take(%p: !relay.tensor<1x2x4x4x8xf32>, %at: !relay.tensor<3xi64>) -> !relay.tensor<1x3x4x4xf32> {
  %u = relay.unpack %p axes [1] : !relay.tensor<1x16x4x4xf32>
  %y = relay.take %u, %at axis 1 : !relay.tensor<1x3x4x4xf32>
  func.return %y : !relay.tensor<1x3x4x4xf32>
}

// CHECK-LABEL: func.func @op_without_a_rule(
// CHECK-NEXT: %[[U:[^ ,:]+]] = relay.unpack
// CHECK-NEXT: %[[Y:[^ ,:]+]] = relay.softmax %[[U]]
// CHECK-NEXT: func.return %[[Y]]
func.func @op_without_a_rule(%p: !relay.tensor<1x2x4x4x8xf32>) -> !relay.tensor<1x16x4x4xf32> {
  %u = relay.unpack %p axes [1] : !relay.tensor<1x16x4x4xf32>
  %y = relay.softmax %u axis 3 : !relay.tensor<1x16x4x4xf32>
  func.return %y : !relay.tensor<1x16x4x4xf32>
}

// CHECK-LABEL: func.func @unpack_that_moves_nothing(
// CHECK-NEXT: relay.reshape
func.func @unpack_that_moves_nothing(%p: !relay.tensor<1x2x8xf32>) -> !relay.tensor<1x16xf32> {
  %y = relay.unpack %p axes [1] : !relay.tensor<1x16xf32>
  func.return %y : !relay.tensor<1x16xf32>
}

// CHECK-LABEL: func.func @unpack_that_drops_lanes(
// CHECK-NEXT: relay.unpack
func.func @unpack_that_drops_lanes(%p: !relay.tensor<1x2x8xf32>) -> !relay.tensor<1x12xf32> {
  %y = relay.unpack %p axes [1] : !relay.tensor<1x12xf32>
  func.return %y : !relay.tensor<1x12xf32>
}
