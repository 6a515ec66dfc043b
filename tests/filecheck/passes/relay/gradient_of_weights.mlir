// RUN: stepwell-opt %s -p 'relay-gradient{wrt="fc.w"}' | filecheck %s
// RUN: not stepwell-opt %s -p 'relay-gradient{wrt="fc.v"}' 2>&1 | filecheck %s --check-prefix=UNKNOWN
// RUN: not stepwell-opt %s -p 'relay-lift-weights,relay-gradient' 2>&1 | filecheck %s --check-prefix=LATE

// UNKNOWN: no input or weight 'fc.v'; did you mean 'fc.w'?
// LATE: relay-gradient needs a module from before to-fused

// The chosen weight becomes an input, and is passed down to the function that reads it.
// CHECK:     func.func @[[F:[a-z_0-9]+]](%{{.*}}, %fc.w:
// CHECK-NOT: relay.weight "fc.w"
// CHECK:     func.func @main(%x: !relay.tensor<f32>, %fc.w: !relay.tensor<f32>)
// CHECK-SAME: stepwell.inputs = ["input_0", "fc.w"], stepwell.outputs = ["output_0", "fc.w.gradient"]
// CHECK:     relay.weight "bias"
// CHECK:     relay.call @[[F]]_gradient(%{{.*}}, %fc.w, %{{.*}}) : !relay.tensor<f32>{{$}}
func.func @grow(%x: !relay.tensor<f32>) -> !relay.tensor<f32> {
  %w = relay.weight "fc.w" : !relay.tensor<f32>
  %small = relay.less %x, %w : !relay.tensor<i1>
  %y = relay.if %small -> !relay.tensor<f32> {
    %next = relay.multiply %x, %w : !relay.tensor<f32>
    %rest = relay.call @grow(%next) : !relay.tensor<f32>
    relay.yield %rest
  } else {
    relay.yield %x
  }
  func.return %y : !relay.tensor<f32>
}
func.func @main(%x: !relay.tensor<f32>) -> !relay.tensor<f32> {
  %bias = relay.weight "bias" : !relay.tensor<f32>
  %shifted = relay.add %x, %bias : !relay.tensor<f32>
  %y = relay.call @grow(%shifted) : !relay.tensor<f32>
  func.return %y : !relay.tensor<f32>
}
