// The records are a stored file, so this also holds the keys of workloads to what they were.
// RUN: stepwell-opt %s -p 'relay-apply-tuning{records="%S/../../../stored/tuning-1/records.jsonl"}' | filecheck %s

builtin.module attributes {stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=znver3 -num-cores=2"} {
  // CHECK: @switched({{.*}} !relay.tensor<4x4x2x16x8xf32>) {{.*}} {stepwell.knobs = "band=1"}
  // CHECK-NEXT: relay.winograd_conv
  func.func private @switched(%x: !relay.tensor<1x2x8x8x8xf32>, %w: !relay.tensor<2x3x3x16x8xf32>) -> !relay.tensor<1x2x8x8x8xf32> {
    %y = relay.packed_conv %x, %w strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] groups 1 : !relay.tensor<1x2x8x8x8xf32>
    func.return %y : !relay.tensor<1x2x8x8x8xf32>
  }

  // Its winner was dropped later.
  // CHECK-LABEL: @dropped(
  // CHECK-NOT: stepwell.knobs
  // CHECK: relay.packed_conv
  func.func private @dropped(%x: !relay.tensor<1x2x8x8x8xf32>, %w: !relay.tensor<2x3x3x16x8xf32>) -> !relay.tensor<1x2x4x4x8xf32> {
    %y = relay.packed_conv %x, %w strides [2, 2] dilations [1, 1] pads [1, 1, 1, 1] groups 1 : !relay.tensor<1x2x4x4x8xf32>
    func.return %y : !relay.tensor<1x2x4x4x8xf32>
  }

  // Only the switched kernel gets the weights in their new form.
  // CHECK-LABEL: @main(
  // CHECK: %[[NEW:.*]] = relay.param "w_1" : !relay.tensor<4x4x2x16x8xf32>
  // CHECK-NEXT: relay.call @switched(%x, %[[NEW]])
  // CHECK-NEXT: relay.call @dropped(%a, %w)
  func.func @main(%x: !relay.tensor<1x2x8x8x8xf32>) -> !relay.tensor<1x2x4x4x8xf32> {
    %w = relay.param "w" : !relay.tensor<2x3x3x16x8xf32>
    %a = relay.call @switched(%x, %w) : !relay.tensor<1x2x8x8x8xf32>
    %b = relay.call @dropped(%a, %w) : !relay.tensor<1x2x4x4x8xf32>
    func.return %b : !relay.tensor<1x2x4x4x8xf32>
  }

  // CHECK: relay.define_param "w"
  // CHECK: relay.matmul
  // CHECK: relay.define_param "w_1"
  relay.prepare {
    %w = relay.weight "w" : !relay.tensor<2x3x3x16x8xf32>
    relay.define_param "w" = %w
  }
}
