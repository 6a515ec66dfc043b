// RUN: ROUNDTRIP

// CHECK-LABEL: @integers
// CHECK:      relay.bitwise_and %a, %b : !relay.tensor<2x3xui16>
// CHECK-NEXT: relay.bitwise_or %a, %b : !relay.tensor<2x3xui16>
// CHECK-NEXT: relay.bitwise_xor %a, %b : !relay.tensor<2x3xui16>
// CHECK-NEXT: relay.left_shift %a, %b : !relay.tensor<2x3xui16>
// CHECK-NEXT: relay.right_shift %a, %b : !relay.tensor<2x3xui16>
// CHECK-NEXT: relay.power %a, %b : !relay.tensor<2x3xui16>
// CHECK-NEXT: relay.reinterpret %a : !relay.tensor<2x3xf16>
func.func @integers(%a: !relay.tensor<2x3xui16>, %b: !relay.tensor<3xui16>) {
  %0 = relay.bitwise_and %a, %b : !relay.tensor<2x3xui16>
  %1 = relay.bitwise_or %a, %b : !relay.tensor<2x3xui16>
  %2 = relay.bitwise_xor %a, %b : !relay.tensor<2x3xui16>
  %3 = relay.left_shift %a, %b : !relay.tensor<2x3xui16>
  %4 = relay.right_shift %a, %b : !relay.tensor<2x3xui16>
  %5 = relay.power %a, %b : !relay.tensor<2x3xui16>
  %6 = relay.reinterpret %a : !relay.tensor<2x3xf16>
  func.return
}

// CHECK-LABEL: @halves
// CHECK:      relay.constant [0.1, -0.0, 6.0e-08, 6.55e+04, -inf] : !relay.tensor<5xf16>
// CHECK-NEXT: relay.fmod %x, %c : !relay.tensor<5xf16>
// CHECK-NEXT: relay.atan %x : !relay.tensor<5xf16>
func.func @halves(%x: !relay.tensor<5xf16>) {
  %c = relay.constant [0.1, -0.0, 6.0e-08, 65504.0, -inf] : !relay.tensor<5xf16>
  %0 = relay.fmod %x, %c : !relay.tensor<5xf16>
  %1 = relay.atan %x : !relay.tensor<5xf16>
  func.return
}
