// RUN: DIAGNOSE | filecheck %s

// CHECK: the scale and zero point must broadcast to [3]
func.func @f(%x: !relay.tensor<3xf32>, %scale: !relay.tensor<2x1xf32>, %zero: !relay.tensor<ui8>) {
  %q = relay.quantize_linear %x, %scale, %zero : !relay.tensor<2x3xui8>
  func.return
}

// -----

// CHECK: its zero point is uint8, not int8
func.func @f(%q: !relay.tensor<3xi8>, %scale: !relay.tensor<f32>, %zero: !relay.tensor<ui8>) {
  %x = relay.dequantize_linear %q, %scale, %zero : !relay.tensor<3xf32>
  func.return
}

// -----

// CHECK: takes a vector, not [2, 3]
func.func @f(%x: !relay.tensor<2x3xf32>) {
  %limits = relay.value_range %x : !relay.tensor<2xf32>
  func.return
}

// -----

// CHECK: takes no padding; pad its input with the zero point
func.func @f(%x: !relay.tensor<1x1x9x4xui8>, %w: !relay.tensor<1x3x1x16x4xi8>) {
  %y = relay.dot_conv %x, %w strides [1] dilations [1] pads [1, 1] groups 1 : !relay.tensor<1x1x9x16xi32>
  func.return
}

// -----

// A group of four inputs would span two blocks of six.
// CHECK: input [1, 2, 9, 6] does not fit weight [1, 3, 3, 16, 4]
func.func @f(%x: !relay.tensor<1x2x9x6xui8>, %w: !relay.tensor<1x3x3x16x4xi8>) {
  %y = relay.dot_conv %x, %w strides [1] dilations [1] pads [0, 0] groups 1 : !relay.tensor<1x1x7x16xi32>
  func.return
}

// -----

// CHECK: input [7, 9] does not fit weight [3, 5, 8, 2]
func.func @f(%a: !relay.tensor<7x9xi16>, %b: !relay.tensor<3x5x8x2xi16>) {
  %c = relay.dot_matmul %a, %b : !relay.tensor<7x3x8xi32>
  func.return
}

// -----

// CHECK: relay.bounded: does not take float32 elements
func.func @f(%w: !relay.tensor<3xf32>) {
  %checked = relay.bounded %w low -64 high 64 : !relay.tensor<3xf32>
  func.return
}
