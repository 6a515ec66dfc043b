// RUN: stepwell-opt %s -p relay-sink-transposes | filecheck %s

!first = !relay.tensor<1x2x3x4xf32>
!last = !relay.tensor<1x3x4x2xf32>
!kernel = !relay.tensor<2x2x1x1xf32>

// CHECK-LABEL: @between_layers
// CHECK:      %[[BIAS:.*]] = relay.reshape {{.*}} : !relay.tensor<1x2x1x1xf32>
// CHECK-NEXT: %biased = relay.add %a, %[[BIAS]] : !relay.tensor<1x2x3x4xf32>
// CHECK-NEXT: %joined = relay.concat %biased, %a axis 1
// CHECK-NEXT: %padded = relay.pad %joined, %zero before [0, 0, 1, 0] after [0, 0, 0, 2]
// CHECK-NEXT: %cut = relay.slice %padded starts [0, 1, 0, 2] steps [1, 2, 1, 1]
// CHECK-NEXT: relay.conv %cut, %w
func.func @between_layers(%x: !first, %w: !kernel) -> !first {
  %zero = relay.constant [0.0] : !relay.tensor<f32>
  %bias = relay.weight "bias" : !relay.tensor<2xf32>
  %a = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !first
  %t = relay.transpose %a axes [0, 2, 3, 1] : !last
  %biased = relay.add %t, %bias : !last
  %joined = relay.concat %biased, %t axis 3 : !relay.tensor<1x3x4x4xf32>
  %padded = relay.pad %joined, %zero before [0, 1, 0, 0] after [0, 0, 2, 0] mode "constant" : !relay.tensor<1x4x6x4xf32>
  %cut = relay.slice %padded starts [0, 0, 2, 1] steps [1, 1, 1, 2] : !last
  %u = relay.transpose %cut axes [0, 3, 1, 2] : !first
  %b = relay.conv %u, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !first
  func.return %b : !first
}

// CHECK-LABEL: @pooled_result_is_a_reshape
// CHECK:      %sum = relay.reduce %a kind "sum" axes [2, 3]
// CHECK-NEXT: relay.reshape %sum : !relay.tensor<1x1x1x2xf32>
func.func @pooled_result_is_a_reshape(%x: !first, %w: !kernel) -> !relay.tensor<1x1x1x2xf32> {
  %a = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !first
  %t = relay.transpose %a axes [0, 2, 3, 1] : !last
  %sum = relay.reduce %t kind "sum" axes [1, 2] : !relay.tensor<1x1x1x2xf32>
  func.return %sum : !relay.tensor<1x1x1x2xf32>
}

// CHECK-LABEL: @would_take_more_transposes
// CHECK: relay.add %t, %y
func.func @would_take_more_transposes(%x: !first, %w: !kernel, %y: !last) -> !last {
  %a = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !first
  %t = relay.transpose %a axes [0, 2, 3, 1] : !last
  %sum = relay.add %t, %y : !last
  func.return %sum : !last
}

// CHECK-LABEL: @no_window
// CHECK: relay.relu %t
func.func @no_window(%x: !first) -> !last {
  %t = relay.transpose %x axes [0, 2, 3, 1] : !last
  %y = relay.relu %t : !last
  func.return %y : !last
}

// CHECK-LABEL: @norm_of_rows
// CHECK: relay.reduce %squares kind "sum" axes [3]
func.func @norm_of_rows(%x: !first, %w: !kernel) -> !last {
  %a = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !first
  %t = relay.transpose %a axes [0, 2, 3, 1] : !last
  %squares = relay.multiply %t, %t : !last
  %sum = relay.reduce %squares kind "sum" axes [3] : !relay.tensor<1x3x4x1xf32>
  %y = relay.divide %t, %sum : !last
  func.return %y : !last
}
