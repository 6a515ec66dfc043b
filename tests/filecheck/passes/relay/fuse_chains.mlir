// RUN: stepwell-opt %s -p relay-lift-weights,relay-fuse-ops,relay-fuse-chains | filecheck %s
// RUN: stepwell-opt %s -p to-te | filecheck %s --check-prefix=TE

// Each layer is computed inside the next: the first by chunks of channels, the second by bands.
// TE-LABEL: func.func private @fused_packed_conv_copy_depthwise_conv
// TE: te.parallel %[[BANDS:.*]]
// TE: te.compute_at %copy{{.*}}, %[[BANDS]]
// TE: te.compute_at %copy{{.*}}, %c.o
builtin.module attributes {stepwell.target = "llvm -mcpu=znver3 -num-cores=2"} {
// CHECK:       func.func private @[[BLOCK:fused_packed_conv_copy_depthwise_conv]]({{.*}}stepwell.band
// CHECK:       func.func @large
// CHECK:       relay.call @[[BLOCK]]
// CHECK-NEXT:  func.return
func.func @large(%x: !relay.tensor<1x2x112x112x8xf32>) -> (!relay.tensor<1x2x112x112x8xf32>) {
  %u = relay.weight "u" : !relay.tensor<12x1x1x16x8xf32>
  %v = relay.weight "v" : !relay.tensor<12x3x3x8xf32>
  %w = relay.weight "w" : !relay.tensor<2x1x1x96x8xf32>
  %a = relay.packed_conv %x, %u strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !relay.tensor<1x12x112x112x8xf32>
  %b = relay.depthwise_conv %a, %v strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] : !relay.tensor<1x12x112x112x8xf32>
  %c = relay.packed_conv %b, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !relay.tensor<1x2x112x112x8xf32>
  func.return %c : !relay.tensor<1x2x112x112x8xf32>
}

// CHECK-LABEL: func.func @fits_in_cache
// CHECK-COUNT-3: relay.call
func.func @fits_in_cache(%x: !relay.tensor<1x2x14x14x8xf32>) -> (!relay.tensor<1x2x14x14x8xf32>) {
  %u = relay.weight "u" : !relay.tensor<12x1x1x16x8xf32>
  %v = relay.weight "v" : !relay.tensor<12x3x3x8xf32>
  %w = relay.weight "w" : !relay.tensor<2x1x1x96x8xf32>
  %a = relay.packed_conv %x, %u strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !relay.tensor<1x12x14x14x8xf32>
  %b = relay.depthwise_conv %a, %v strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] : !relay.tensor<1x12x14x14x8xf32>
  %c = relay.packed_conv %b, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !relay.tensor<1x2x14x14x8xf32>
  func.return %c : !relay.tensor<1x2x14x14x8xf32>
}

// CHECK-LABEL: func.func @needed_elsewhere
// CHECK-COUNT-2: relay.call
// CHECK-NEXT:  func.return
func.func @needed_elsewhere(%x: !relay.tensor<1x2x112x112x8xf32>) -> (!relay.tensor<1x2x112x112x8xf32>, !relay.tensor<1x12x112x112x8xf32>) {
  %u = relay.weight "u" : !relay.tensor<12x1x1x16x8xf32>
  %v = relay.weight "v" : !relay.tensor<12x3x3x8xf32>
  %w = relay.weight "w" : !relay.tensor<2x1x1x96x8xf32>
  %a = relay.packed_conv %x, %u strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !relay.tensor<1x12x112x112x8xf32>
  %b = relay.depthwise_conv %a, %v strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] : !relay.tensor<1x12x112x112x8xf32>
  %c = relay.packed_conv %b, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !relay.tensor<1x2x112x112x8xf32>
  func.return %c, %a : !relay.tensor<1x2x112x112x8xf32>, !relay.tensor<1x12x112x112x8xf32>
}
}
