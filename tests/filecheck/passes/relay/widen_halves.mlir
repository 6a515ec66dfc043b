// RUN: stepwell-opt %s -p relay-widen-halves | filecheck %s

// CHECK-LABEL: @product
// CHECK-NEXT: %[[A:.*]] = relay.cast %a : !relay.tensor<2x3xf32>
// CHECK-NEXT: %[[B:.*]] = relay.cast %b : !relay.tensor<3x4xf32>
// CHECK-NEXT: %[[C:.*]] = relay.matmul %[[A]], %[[B]] : !relay.tensor<2x4xf32>
// CHECK-NEXT: %[[Y:.*]] = relay.cast %[[C]] : !relay.tensor<2x4xf16>
// CHECK-NEXT: func.return %[[Y]]
func.func @product(%a: !relay.tensor<2x3xf16>, %b: !relay.tensor<3x4xf16>) -> !relay.tensor<2x4xf16> {
  %y = relay.matmul %a, %b : !relay.tensor<2x4xf16>
  func.return %y : !relay.tensor<2x4xf16>
}

// CHECK-LABEL: @comparison
// CHECK:      %[[Y:.*]] = relay.less {{.*}} : !relay.tensor<(N)xi1>
// CHECK-NEXT: func.return %[[Y]]
func.func @comparison(%a: !relay.tensor<(N)xf16>, %b: !relay.tensor<f16>) -> !relay.tensor<(N)xi1> {
  %y = relay.less %a, %b : !relay.tensor<(N)xi1>
  func.return %y : !relay.tensor<(N)xi1>
}

// CHECK-LABEL: @no_arithmetic
// CHECK-NOT: f32
func.func @no_arithmetic(%x: !relay.tensor<2x2xf16>, %c: !relay.tensor<i1>) -> !relay.tensor<2x2xi16> {
  %t = relay.transpose %x axes [1, 0] : !relay.tensor<2x2xf16>
  %w = relay.where %c, %t, %x : !relay.tensor<2x2xf16>
  %y = relay.reinterpret %w : !relay.tensor<2x2xi16>
  func.return %y : !relay.tensor<2x2xi16>
}
