// RUN: DIAGNOSE | filecheck %s

// CHECK: the count must be !relay.tensor<i64>, not !relay.tensor<i1>
func.func @f(%c: !relay.tensor<i1>, %n: !relay.tensor<i64>, %x: !relay.tensor<4xf32>, %y: !relay.tensor<3xf32>) {
  relay.bind_size "K" %c
  func.return
}

// -----

// CHECK: the condition must be !relay.tensor<i1>, not !relay.tensor<i64>
func.func @f(%c: !relay.tensor<i1>, %n: !relay.tensor<i64>, %x: !relay.tensor<4xf32>, %y: !relay.tensor<3xf32>) {
  %r = relay.if %n -> !relay.tensor<4xf32> { relay.yield %x } else { relay.yield %x }
  func.return
}

// -----

// CHECK: each branch must be (!relay.tensor<4xf32>), not (!relay.tensor<3xf32>)
func.func @f(%c: !relay.tensor<i1>, %n: !relay.tensor<i64>, %x: !relay.tensor<4xf32>, %y: !relay.tensor<3xf32>) {
  %r = relay.if %c -> !relay.tensor<4xf32> { relay.yield %x } else { relay.yield %y }
  func.return
}

// -----

// CHECK: it binds K, which no result has as a whole dimension
func.func @f(%c: !relay.tensor<i1>, %n: !relay.tensor<i64>, %x: !relay.tensor<4xf32>, %y: !relay.tensor<3xf32>) {
  %r = relay.if %c -> !relay.tensor<4xf32> binds ["K"] { relay.yield %x } else { relay.yield %x }
  func.return
}

// -----

// CHECK: needs a limit or a condition
func.func @f(%c: !relay.tensor<i1>, %n: !relay.tensor<i64>, %x: !relay.tensor<4xf32>, %y: !relay.tensor<3xf32>) {
  %r = relay.loop %i carry (%s = %x) -> !relay.tensor<4xf32> { relay.yield %s }
  func.return
}

// -----

// CHECK: the carried values must be (!relay.tensor<4xf32>), not (!relay.tensor<3xf32>)
func.func @f(%c: !relay.tensor<i1>, %n: !relay.tensor<i64>, %x: !relay.tensor<4xf32>, %y: !relay.tensor<3xf32>) {
  %r = relay.loop %i < 2 carry (%s = %x) -> !relay.tensor<4xf32> { relay.yield %y }
  func.return
}

// -----

// CHECK: it must take, and first yield, a condition
func.func @f(%c: !relay.tensor<i1>, %n: !relay.tensor<i64>, %x: !relay.tensor<4xf32>, %y: !relay.tensor<3xf32>) {
  %r = relay.loop %i while %c carry (%s = %x) -> !relay.tensor<4xf32> { relay.yield %s }
  func.return
}

// -----

// CHECK: its rows give (!relay.tensor<2x4xf32>)
func.func @f(%c: !relay.tensor<i1>, %n: !relay.tensor<i64>, %x: !relay.tensor<4xf32>, %y: !relay.tensor<3xf32>) {
  %r = relay.loop %i < 2 -> !relay.tensor<3x4xf32> { relay.yield %x }
  func.return
}

// -----

// CHECK: must bind its stacks' length
func.func @f(%c: !relay.tensor<i1>, %n: !relay.tensor<i64>, %x: !relay.tensor<4xf32>, %y: !relay.tensor<3xf32>) {
  %r = relay.loop %i < 2 while %c -> !relay.tensor<2x4xf32> { relay.yield %c, %x }
  func.return
}

// -----

// CHECK: rows must all have one shape, but L may change
func.func @f(%c: !relay.tensor<i1>, %n: !relay.tensor<i64>, %x: !relay.tensor<4xf32>, %y: !relay.tensor<3xf32>) {
  %r, %rows = relay.loop %i < 2 carry (%s = %x) -> !relay.tensor<(L)xf32>, !relay.tensor<2x(L)xf32> binds ["L"] { relay.yield %y, %s }
  func.return
}

// -----

// CHECK: there is no function @g
func.func @f(%c: !relay.tensor<i1>, %n: !relay.tensor<i64>, %x: !relay.tensor<4xf32>, %y: !relay.tensor<3xf32>) {
  %f = relay.closure @g() : (!relay.tensor<4xf32>) -> !relay.tensor<4xf32>
  func.return
}

// -----

// CHECK: the function is (!relay.tensor<3xf32>) -> (), not (!relay.tensor<4xf32>) -> ()
func.func @f(%c: !relay.tensor<i1>, %n: !relay.tensor<i64>, %x: !relay.tensor<4xf32>, %y: !relay.tensor<3xf32>) {
  %f = relay.closure @f(%c, %n, %x) : (!relay.tensor<3xf32>) -> ()
  relay.apply %f(%x)
  func.return
}
