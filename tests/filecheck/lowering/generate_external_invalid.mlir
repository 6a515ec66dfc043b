// RUN: DIAGNOSE -p relay-generate-external | filecheck %s

// CHECK: back end 'sums' has no pattern 'gone'
func.func private @region(%x: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> attributes {stepwell.backend = "sums"} {
  %y = relay.sqrt %x {stepwell.pattern = "gone"} : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}

// -----
// CHECK: relay.sqrt: is in no match
func.func private @region(%x: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> attributes {stepwell.backend = "sums"} {
  %y = relay.sqrt %x : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}

// -----
// CHECK: stepwell.names must number its operands and result
func.func private @region(%x: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> attributes {stepwell.backend = "sums"} {
  %y = relay.sqrt %x {stepwell.pattern = "root", stepwell.names = {x = 2}} : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}

// -----
// CHECK: only the last result of a match can be used later
func.func private @region(%x: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> attributes {stepwell.backend = "sums"} {
  %y = relay.add %x, %x : !relay.tensor<4xf32>
  %z = relay.relu %y {stepwell.pattern = "add"} : !relay.tensor<4xf32>
  func.return %y : !relay.tensor<4xf32>
}

// -----
// CHECK: each result must come from a match of its own
func.func private @region(%x: !relay.tensor<4xf32>) -> !relay.tensor<4xf32> attributes {stepwell.backend = "sums"} {
  func.return %x : !relay.tensor<4xf32>
}

// -----
// CHECK: must take tensors of fixed shapes
func.func private @region(%x: !relay.tensor<(N)xf32>) -> !relay.tensor<(N)xf32> attributes {stepwell.backend = "sums"} {
  func.return %x : !relay.tensor<(N)xf32>
}
