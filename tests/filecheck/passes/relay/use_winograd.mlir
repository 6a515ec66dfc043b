// RUN: stepwell-opt %s -p relay-use-winograd | filecheck %s --check-prefixes=CHECK,MODEL
// RUN: stepwell-opt %s -p 'relay-use-winograd{tile=2}' | filecheck %s --check-prefixes=CHECK,FORCED

builtin.module attributes {stepwell.target = "llvm -mcpu=znver3 -num-cores=2"} {
// The weights are transformed by ops, which are lifted later.
// CHECK-LABEL: @worthwhile
// MODEL:  relay.matmul {{.*}} : !relay.tensor<36x65536xf32>
// FORCED: relay.matmul {{.*}} : !relay.tensor<16x65536xf32>
// CHECK:  relay.winograd_conv %x, {{.*}} pads [1, 1, 1, 1]
func.func @worthwhile(%x: !relay.tensor<1x32x16x16x8xf32>) -> !relay.tensor<1x32x16x16x8xf32> {
  %w = relay.weight "w" : !relay.tensor<32x3x3x256x8xf32>
  %y = relay.packed_conv %x, %w strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] groups 1 : !relay.tensor<1x32x16x16x8xf32>
  func.return %y : !relay.tensor<1x32x16x16x8xf32>
}

// For a few pixels, reading the larger weights would cost more than the products saved.
// CHECK-LABEL: @few_pixels
// MODEL:  relay.packed_conv
// FORCED: relay.winograd_conv
func.func @few_pixels(%x: !relay.tensor<1x32x2x2x8xf32>) -> !relay.tensor<1x32x2x2x8xf32> {
  %w = relay.weight "w" : !relay.tensor<32x3x3x256x8xf32>
  %y = relay.packed_conv %x, %w strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] groups 1 : !relay.tensor<1x32x2x2x8xf32>
  func.return %y : !relay.tensor<1x32x2x2x8xf32>
}

// CHECK-LABEL: @unsuitable
// CHECK-NOT: winograd
func.func @unsuitable(%x: !relay.tensor<1x8x16x16x8xf32>, %varying: !relay.tensor<8x3x3x64x8xf32>) -> !relay.tensor<1x8x8x8x8xf32> {
  %w = relay.weight "w" : !relay.tensor<8x3x3x64x8xf32>
  %a = relay.packed_conv %x, %varying strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] groups 1 : !relay.tensor<1x8x16x16x8xf32>
  %b = relay.packed_conv %a, %w strides [1, 1] dilations [2, 2] pads [2, 2, 2, 2] groups 1 : !relay.tensor<1x8x16x16x8xf32>
  %c = relay.packed_conv %b, %w strides [2, 2] dilations [1, 1] pads [1, 1, 1, 1] groups 1 : !relay.tensor<1x8x8x8x8xf32>
  func.return %c : !relay.tensor<1x8x8x8x8xf32>
}
}
