// RUN: DIAGNOSE | filecheck %s

// xDSL's parser accepts a forward reference in a generic op.
// CHECK: relay.relu: uses a value that is not defined before it
func.func @f(%x: !relay.tensor<2xf32>) {
  %early = "relay.relu"(%late) : (!relay.tensor<2xf32>) -> !relay.tensor<2xf32>
  %late = relay.abs %x : !relay.tensor<2xf32>
  func.return
}

// -----

// CHECK: relay.abs: uses a value that is not defined before it
func.func @f() {
  %own = "relay.abs"(%own) : (!relay.tensor<2xf32>) -> !relay.tensor<2xf32>
  func.return
}

// -----

// An error names the ONNX node where there is one.
// CHECK: error: node 'encoder/Exp_3': relay.exp: does not take int32 elements
func.func @f(%x: !relay.tensor<2xi32>) {
  %y = relay.exp %x : !relay.tensor<2xi32> loc("encoder/Exp_3")
  func.return
}

// -----

// CHECK: error: nodes 'first', 'second': relay.exp:
func.func @f(%x: !relay.tensor<2xi32>) {
  %y = relay.exp %x : !relay.tensor<2xi32> loc(fused["first", "second"])
  func.return
}
