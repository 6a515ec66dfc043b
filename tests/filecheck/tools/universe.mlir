// Stock xdsl-opt finds the dialects and passes through their entry point.
// RUN: xdsl-opt %s -p te-to-tir,relay-cse | filecheck %s

// CHECK-LABEL: func.func private @stages(
// CHECK-NEXT: tir.for
func.func private @stages(%x: !relay.tensor<8xf32>) -> !relay.tensor<8xf32> {
  %y = te.compute (%i) -> !relay.tensor<8xf32> {
    %e = te.read %x[%i] : f32
    %f = math.exp %e : f32
    te.yield %f
  }
  func.return %y : !relay.tensor<8xf32>
}

// CHECK-LABEL: func.func private @graph(
// CHECK-NEXT: %[[A:[^ ,:]+]] = relay.exp
// CHECK-NEXT: relay.add %[[A]], %[[A]]
func.func private @graph(%x: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> {
  %a = relay.exp %x : !relay.tensor<4xf32>
  %b = relay.exp %x : !relay.tensor<4xf32>
  %y = relay.add %a, %b : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}
