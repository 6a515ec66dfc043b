// RUN: ROUNDTRIP
// RUN: sed 's/2x3x5x3x3x16x16/2x4x5x3x3x16x16/' %s | not stepwell-opt 2>&1 | filecheck %s --check-prefix=BLOCKS
// RUN: sed 's/xi8>/xf32>/g' %s | not stepwell-opt 2>&1 | filecheck %s --check-prefix=TYPE

// CHECK: relay.tile_conv %x, %w strides [2, 1] dilations [1, 1] pads [1, 0, 1, 0] : !relay.tensor<1x2x5x4x6x1x16xi32>
// BLOCKS: must have the same groups and blocks of channels
// TYPE: takes int8 elements, not float32
func.func @f(%x: !relay.tensor<1x2x3x8x8x1x16xi8>, %w: !relay.tensor<2x3x5x3x3x16x16xi8>) {
  %y = relay.tile_conv %x, %w strides [2, 1] dilations [1, 1] pads [1, 0, 1, 0] : !relay.tensor<1x2x5x4x6x1x16xi32>
  func.return
}
