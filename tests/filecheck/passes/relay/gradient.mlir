// RUN: stepwell-opt %s --split-input-file --verify-diagnostics -p relay-gradient | filecheck %s

// A broadcast operand's gradient is summed, two uses add up, and an integer's is zero.
// CHECK-LABEL: func.func @main(%x:
// CHECK-SAME: stepwell.outputs = ["output_0", "input_0.gradient", "input_1.gradient", "input_2.gradient"]
// CHECK:      %[[SEED:.*]] = relay.broadcast_to
// CHECK-NEXT: %[[P:.*]] = relay.multiply %[[SEED]], %b
// CHECK-NEXT: %[[Q:.*]] = relay.multiply %[[SEED]], %x
// CHECK-NEXT: %[[SUM:.*]] = relay.reduce %[[Q]] kind "sum" axes [0]
// CHECK-NEXT: %[[DB:.*]] = relay.reshape %[[SUM]]
// CHECK-NEXT: %[[DX:.*]] = relay.add %[[SEED]], %[[P]]
// CHECK-NEXT: %[[DN:.*]] = relay.constant [0]
// CHECK-NEXT: func.return %y, %[[DX]], %[[DB]], %[[DN]]
func.func @main(%x: !relay.tensor<2x3xf32>, %b: !relay.tensor<3xf32>, %n: !relay.tensor<i32>) -> !relay.tensor<2x3xf32> {
  %p = relay.multiply %x, %b : !relay.tensor<2x3xf32>
  %y = relay.add %p, %x : !relay.tensor<2x3xf32>
  func.return %y : !relay.tensor<2x3xf32>
}

// -----

// No window reaches the last element. For the weight, the stride and the dilation change places.
// CHECK-LABEL: func.func @main(%image:
// CHECK: relay.conv_transpose %{{.*}}, %w strides [3] dilations [2] pads [1, -1] groups 1
// CHECK: relay.conv {{.*}} strides [2] dilations [3] pads [1, 0] groups 1
func.func @main(%image: !relay.tensor<1x2x9xf32>, %w: !relay.tensor<4x2x2xf32>) -> !relay.tensor<1x4x3xf32> {
  %y = relay.conv %image, %w strides [3] dilations [2] pads [1, 0] groups 1 : !relay.tensor<1x4x3xf32>
  func.return %y : !relay.tensor<1x4x3xf32>
}

// -----

// A recursive function gets a recursive gradient, which branches as it does.
// CHECK-LABEL: func.func @main(%start:
// CHECK:       relay.call @[[F:[a-z_0-9]+]](%start)
// CHECK:       relay.call @[[F]]_gradient(%start, %{{.*}})
// CHECK:       func.func @[[F]]_gradient(
// CHECK:       relay.if
// CHECK:       relay.call @[[F]]_gradient(
// CHECK:       } else {
// CHECK-NEXT:  relay.yield
func.func @shrink(%x: !relay.tensor<f32>) -> !relay.tensor<f32> {
  %one = relay.constant [1.0] : !relay.tensor<f32>
  %large = relay.less %one, %x : !relay.tensor<i1>
  %y = relay.if %large -> !relay.tensor<f32> {
    %log = relay.log %x : !relay.tensor<f32>
    %rest = relay.call @shrink(%log) : !relay.tensor<f32>
    relay.yield %rest
  } else {
    relay.yield %x
  }
  func.return %y : !relay.tensor<f32>
}
func.func @main(%start: !relay.tensor<f32>) -> !relay.tensor<f32> {
  %y = relay.call @shrink(%start) : !relay.tensor<f32>
  func.return %y : !relay.tensor<f32>
}

// -----

// CHECK: error: node 'widen': relay.dequantize_linear: has no gradient
func.func @main(%q: !relay.tensor<2xi8>, %scale: !relay.tensor<f32>, %zero: !relay.tensor<i8>) -> !relay.tensor<2xf32> {
  %y = relay.dequantize_linear %q, %scale, %zero : !relay.tensor<2xf32> loc("widen")
  func.return %y : !relay.tensor<2xf32>
}

// -----

// CHECK: error: {{.*}} relay.reduce: has no gradient here: needs a fixed size
func.func @main(%x: !relay.tensor<(N)xf32>) -> !relay.tensor<1xf32> {
  %y = relay.reduce %x kind "prod" axes [0] : !relay.tensor<1xf32>
  func.return %y : !relay.tensor<1xf32>
}

// -----

// CHECK: error: {{.*}} relay.loop: has no gradient here: a value that it carries changes its size
func.func @main(%x: !relay.tensor<2xf32>) -> !relay.tensor<1xf32> {
  %all = relay.loop %i < 3 carry (%s = %x) -> !relay.tensor<(K)xf32> binds ["K"] {
    %next = relay.concat %s, %x axis 0 : !relay.tensor<(K + 2)xf32>
    relay.yield %next
  }
  %y = relay.reduce %all kind "sum" axes [0] : !relay.tensor<1xf32>
  func.return %y : !relay.tensor<1xf32>
}

// -----

// CHECK: error: the function has no floating-point result to differentiate
func.func @main(%x: !relay.tensor<2xf32>) -> !relay.tensor<2xi32> {
  %y = relay.cast %x : !relay.tensor<2xi32>
  func.return %y : !relay.tensor<2xi32>
}
