// RUN: stepwell-opt %s -p relay-integer-products,relay-fold-constants | filecheck %s

// The weights' scales follow them through the transpose, and the bias has the sums' scale.
// CHECK-LABEL: @dense
// CHECK:      %[[SUMS:.*]] = relay.matmul {{.*}}1x2xi32>
// CHECK:      %[[TOTAL:.*]] = relay.add %[[SUMS]], %b
// CHECK:      %[[RATIO:.*]] = relay.constant [0.25, 0.75]
// CHECK:      relay.dequantize_linear %[[TOTAL]], %[[RATIO]]
// CHECK:      relay.constant [1.0]
// CHECK-NEXT: relay.quantize_linear
func.func @dense(%x: !relay.tensor<1x3xui8>, %w: !relay.tensor<2x3xi8>) -> !relay.tensor<1x2xui8> {
  %b = relay.constant [7, -7] : !relay.tensor<2xi32>
  %half = relay.constant [0.5] : !relay.tensor<f32>
  %two = relay.constant [2.0] : !relay.tensor<f32>
  %scales = relay.constant [1.0, 3.0] : !relay.tensor<2x1xf32>
  %bias_scales = relay.constant [0.5, 1.5] : !relay.tensor<2xf32>
  %nine = relay.constant [9] : !relay.tensor<ui8>
  %zero = relay.constant [0] : !relay.tensor<i8>
  %none = relay.constant [0] : !relay.tensor<i32>
  %data = relay.dequantize_linear %x, %half, %nine : !relay.tensor<1x3xf32>
  %rows = relay.dequantize_linear %w, %scales, %zero : !relay.tensor<2x3xf32>
  %bias = relay.dequantize_linear %b, %bias_scales, %none : !relay.tensor<2xf32>
  %columns = relay.transpose %rows axes [1, 0] : !relay.tensor<3x2xf32>
  %product = relay.matmul %data, %columns : !relay.tensor<1x2xf32>
  %y = relay.add %product, %bias : !relay.tensor<1x2xf32>
  %q = relay.quantize_linear %y, %two, %nine : !relay.tensor<1x2xui8>
  func.return %q : !relay.tensor<1x2xui8>
}

// CHECK-LABEL: @bias_at_another_scale
// CHECK:      relay.matmul {{.*}}xi32>
// CHECK:      relay.add {{.*}}xf32>
func.func @bias_at_another_scale(%x: !relay.tensor<2x2xi8>) -> !relay.tensor<2x2xf32> {
  %b = relay.constant [7, -7] : !relay.tensor<2xi32>
  %half = relay.constant [0.5] : !relay.tensor<f32>
  %zero = relay.constant [0] : !relay.tensor<i8>
  %none = relay.constant [0] : !relay.tensor<i32>
  %data = relay.dequantize_linear %x, %half, %zero : !relay.tensor<2x2xf32>
  %bias = relay.dequantize_linear %b, %half, %none : !relay.tensor<2xf32>
  %product = relay.matmul %data, %data : !relay.tensor<2x2xf32>
  %y = relay.add %product, %bias : !relay.tensor<2x2xf32>
  func.return %y : !relay.tensor<2x2xf32>
}

// CHECK-LABEL: @scale_varies_within_a_sum
// CHECK:      relay.matmul {{.*}}xf32>
func.func @scale_varies_within_a_sum(%x: !relay.tensor<2x2xi8>, %scales: !relay.tensor<2xf32>) -> !relay.tensor<2x2xf32> {
  %zero = relay.constant [0] : !relay.tensor<i8>
  %data = relay.dequantize_linear %x, %scales, %zero : !relay.tensor<2x2xf32>
  %y = relay.matmul %data, %data : !relay.tensor<2x2xf32>
  func.return %y : !relay.tensor<2x2xf32>
}

// CHECK-LABEL: @sum_could_overflow
// CHECK:      relay.matmul {{.*}}xf32>
func.func @sum_could_overflow(%a: !relay.tensor<1x40000xui8>, %b: !relay.tensor<40000x1xui8>, %scale: !relay.tensor<f32>, %zero: !relay.tensor<ui8>) -> !relay.tensor<1x1xf32> {
  %lhs = relay.dequantize_linear %a, %scale, %zero : !relay.tensor<1x40000xf32>
  %rhs = relay.dequantize_linear %b, %scale, %zero : !relay.tensor<40000x1xf32>
  %y = relay.matmul %lhs, %rhs : !relay.tensor<1x1xf32>
  func.return %y : !relay.tensor<1x1xf32>
}

// A negative scale reverses the order that a pool goes by.
// CHECK-LABEL: @pools
// CHECK:      %[[KEPT:.*]] = relay.max_pool %q {{.*}}xi8>
// CHECK:      relay.max_pool {{.*}}xf32>
// CHECK:      func.return %[[KEPT]],
func.func @pools(%q: !relay.tensor<1x1x4xi8>) -> (!relay.tensor<1x1x2xi8>, !relay.tensor<1x1x2xf32>) {
  %up = relay.constant [0.3] : !relay.tensor<f32>
  %down = relay.constant [-0.3] : !relay.tensor<f32>
  %zero = relay.constant [5] : !relay.tensor<i8>
  %x = relay.dequantize_linear %q, %up, %zero : !relay.tensor<1x1x4xf32>
  %pool = relay.max_pool %x kernel [2] strides [2] dilations [1] pads [0, 0] : !relay.tensor<1x1x2xf32>
  %kept = relay.quantize_linear %pool, %up, %zero : !relay.tensor<1x1x2xi8>
  %y = relay.dequantize_linear %q, %down, %zero : !relay.tensor<1x1x4xf32>
  %other = relay.max_pool %y kernel [2] strides [2] dilations [1] pads [0, 0] : !relay.tensor<1x1x2xf32>
  func.return %kept, %other : !relay.tensor<1x1x2xi8>, !relay.tensor<1x1x2xf32>
}

// CHECK-LABEL: @sum
// CHECK:      %[[TOTAL:.*]] = relay.reduce {{.*}}1xi32>
// CHECK:      relay.dequantize_linear %[[TOTAL]], %scale
func.func @sum(%q: !relay.tensor<9xui8>, %scale: !relay.tensor<f32>, %zero: !relay.tensor<ui8>) -> !relay.tensor<1xf32> {
  %x = relay.dequantize_linear %q, %scale, %zero : !relay.tensor<9xf32>
  %y = relay.reduce %x kind "sum" axes [0] : !relay.tensor<1xf32>
  func.return %y : !relay.tensor<1xf32>
}
