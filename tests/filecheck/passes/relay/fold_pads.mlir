// RUN: stepwell-opt %s -p relay-fold-pads | filecheck %s
// RUN: sed 's/constant \[0.0\]/constant [1.0]/' %s | stepwell-opt -p relay-fold-pads | filecheck %s --check-prefix=ONES

// ONES-NOT: relay.{{conv|avg_pool}} %x
func.func @f(%x: !relay.tensor<1x1x4x4xf32>, %w: !relay.tensor<1x1x3x3xf32>) -> (!relay.tensor<1x1x4x4xf32>, !relay.tensor<1x1x3x4xf32>, !relay.tensor<1x1x4x4xf32>, !relay.tensor<1x1x3x4xf32>) {
  %zero = relay.constant [0.0] : !relay.tensor<f32>
  %p = relay.pad %x, %zero before [0, 0, 1, 0] after [0, 0, 0, 2] mode "constant" : !relay.tensor<1x1x5x6xf32>
  // CHECK: relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [2, 0, 0, 2]
  %a = relay.conv %p, %w strides [1, 1] dilations [1, 1] pads [1, 0, 0, 0] groups 1 : !relay.tensor<1x1x4x4xf32>
  // CHECK: relay.avg_pool %x {{.*}} pads [1, 0, 0, 2] count_pads
  %b = relay.avg_pool %p kernel [3, 3] strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] : !relay.tensor<1x1x3x4xf32>
  // This pool counts the explicit zeros and not its own, and in the next a zero can win.
  // CHECK: relay.avg_pool %p
  %c = relay.avg_pool %p kernel [3, 3] strides [1, 1] dilations [1, 1] pads [1, 0, 0, 0] : !relay.tensor<1x1x4x4xf32>
  // CHECK: relay.max_pool %p
  %d = relay.max_pool %p kernel [3, 3] strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] : !relay.tensor<1x1x3x4xf32>
  func.return %a, %b, %c, %d : !relay.tensor<1x1x4x4xf32>, !relay.tensor<1x1x3x4xf32>, !relay.tensor<1x1x4x4xf32>, !relay.tensor<1x1x3x4xf32>
}
