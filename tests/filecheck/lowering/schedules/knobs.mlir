// RUN: stepwell-opt %s --split-input-file --verify-diagnostics -p relay-to-te,te-default-schedule | filecheck %s

// Two rows of four sums, with no tap unrolled.
// CHECK-LABEL: @pool(
// CHECK: te.split {{.*}} 2
// CHECK: te.split {{.*}} 4
// CHECK-COUNT-4: te.unroll
// CHECK-NOT: te.unroll
// CHECK: func.return
builtin.module attributes {stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"} {
  func.func private @pool(%x: !relay.tensor<1x2x10x10x8xf32>, %w: !relay.tensor<2x3x3x8xf32>) -> !relay.tensor<1x2x8x8x8xf32> attributes {stepwell.knobs = "pixels=2,4 unroll_taps=none"} {
    %y = relay.depthwise_conv %x, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] : !relay.tensor<1x2x8x8x8xf32>
    func.return %y : !relay.tensor<1x2x8x8x8xf32>
  }
}

// -----

// CHECK: its schedule has no knob 'tile'
func.func private @exp(%x: !relay.tensor<64xf32>) -> !relay.tensor<64xf32> attributes {stepwell.knobs = "tile=2,2"} {
  %y = relay.exp %x : !relay.tensor<64xf32>
  func.return %y : !relay.tensor<64xf32>
}

// -----

// CHECK: cannot read stepwell.knobs: 'tile' is not NAME=VALUE
func.func private @exp(%x: !relay.tensor<64xf32>) -> !relay.tensor<64xf32> attributes {stepwell.knobs = "tile"} {
  %y = relay.exp %x : !relay.tensor<64xf32>
  func.return %y : !relay.tensor<64xf32>
}
