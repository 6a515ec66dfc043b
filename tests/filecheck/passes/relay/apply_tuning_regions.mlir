// RUN: stepwell-opt %s -p 'relay-apply-tuning{records="%S/../../../stored/tuning-1/records.jsonl"}' | filecheck %s

builtin.module attributes {stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=znver3 -num-cores=2"} {
  // CHECK: relay.winograd_conv
  func.func private @switched(%x: !relay.tensor<1x2x8x8x8xf32>, %w: !relay.tensor<2x3x3x16x8xf32>) -> !relay.tensor<1x2x8x8x8xf32> {
    %y = relay.packed_conv %x, %w strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] groups 1 : !relay.tensor<1x2x8x8x8xf32>
    func.return %y : !relay.tensor<1x2x8x8x8xf32>
  }

  // The call inside the loop needs its weights in the new form too.
  // CHECK-LABEL: @main(
  // CHECK: %[[OUTER:.*]] = relay.param "w_1" : !relay.tensor<4x4x2x16x8xf32>
  // CHECK: relay.call @switched(%x, %[[OUTER]])
  // CHECK: %[[INNER:.*]] = relay.param "w_2" : !relay.tensor<4x4x2x16x8xf32>
  // CHECK: relay.call @switched(%s, %[[INNER]])
  func.func @main(%x: !relay.tensor<1x2x8x8x8xf32>) -> !relay.tensor<1x2x8x8x8xf32> {
    %w = relay.param "w" : !relay.tensor<2x3x3x16x8xf32>
    %a = relay.call @switched(%x, %w) : !relay.tensor<1x2x8x8x8xf32>
    %b = relay.loop %i < 3 carry (%s = %a) -> !relay.tensor<1x2x8x8x8xf32> {
      %next = relay.call @switched(%s, %w) : !relay.tensor<1x2x8x8x8xf32>
      relay.yield %next
    }
    func.return %b : !relay.tensor<1x2x8x8x8xf32>
  }

  relay.prepare {
    %w = relay.weight "w" : !relay.tensor<2x3x3x16x8xf32>
    relay.define_param "w" = %w
  }
}
