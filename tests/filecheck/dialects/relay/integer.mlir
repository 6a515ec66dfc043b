// RUN: ROUNDTRIP

// CHECK-LABEL: @conversions
// CHECK:      relay.quantize_linear %x, %scale, %zero : !relay.tensor<2x3xui8>
// CHECK-NEXT: relay.dequantize_linear %q, %scale, %zero : !relay.tensor<2x3xf32>
// CHECK-NEXT: relay.value_range %scale : !relay.tensor<2xf32>
func.func @conversions(%x: !relay.tensor<2x3xf32>, %scale: !relay.tensor<3xf32>, %zero: !relay.tensor<ui8>) {
  %q = relay.quantize_linear %x, %scale, %zero : !relay.tensor<2x3xui8>
  %y = relay.dequantize_linear %q, %scale, %zero : !relay.tensor<2x3xf32>
  %limits = relay.value_range %scale : !relay.tensor<2xf32>
  func.return
}

// CHECK-LABEL: @products
// CHECK:      relay.bounded %w low -64 high 64 : !relay.tensor<2x3x5x16x4xi8>
// CHECK-NEXT: relay.dot_conv %x, %checked strides [2] dilations [1] pads [0, 0] groups 1 narrow : !relay.tensor<1x2x4x16xi32>
// CHECK-NEXT: relay.dot_matmul %a, %b : !relay.tensor<7x3x8xi32>
func.func @products(%x: !relay.tensor<1x2x9x16xui8>, %w: !relay.tensor<2x3x5x16x4xi8>, %a: !relay.tensor<7x10xi16>, %b: !relay.tensor<3x5x8x2xi16>) {
  %checked = relay.bounded %w low -64 high 64 : !relay.tensor<2x3x5x16x4xi8>
  %y = relay.dot_conv %x, %checked strides [2] dilations [1] pads [0, 0] groups 1 narrow : !relay.tensor<1x2x4x16xi32>
  %c = relay.dot_matmul %a, %b : !relay.tensor<7x3x8xi32>
  func.return
}
