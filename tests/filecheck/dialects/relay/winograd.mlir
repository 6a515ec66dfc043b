// RUN: ROUNDTRIP
// RUN: sed 's/6x4x3x16x8/5x4x3x16x8/' %s | not stepwell-opt 2>&1 | filecheck %s --check-prefix=TILE
// RUN: sed 's/strides \[1, 1\]/strides [2, 2]/' %s | not stepwell-opt 2>&1 | filecheck %s --check-prefix=STRIDE

// CHECK: relay.winograd_conv %x, %w strides [1, 1] dilations [1, 1] pads [1, 0, 1, 0] : !relay.tensor<1x3x9x7x8xf32>
// TILE: has no tile of [3, 2]
// STRIDE: needs two plain spatial axes
func.func @f(%x: !relay.tensor<1x2x9x9x8xf32>, %w: !relay.tensor<6x4x3x16x8xf32>) {
  %y = relay.winograd_conv %x, %w strides [1, 1] dilations [1, 1] pads [1, 0, 1, 0] : !relay.tensor<1x3x9x7x8xf32>
  func.return
}
