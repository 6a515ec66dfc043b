// RUN: DIAGNOSE -p relay-inline | filecheck %s

// Each copy takes the caller's sizes, and has its own names for those that it binds.
// CHECK-NOT: @total
// CHECK-LABEL: func.func @main(
// CHECK-NEXT: relay.bind_size "[[FIRST:K.*]]" %n
// CHECK-NEXT: relay.broadcast_to %x : !relay.tensor<([[FIRST]])x4xf32>
// CHECK: relay.bind_size
// CHECK-NOT: "[[FIRST]]"
// CHECK-NOT: relay.call
func.func @total(%n: !relay.tensor<i64>, %x: !relay.tensor<1x(N)xf32>) -> !relay.tensor<1x(N)xf32> {
  relay.bind_size "K" %n
  %rows = relay.broadcast_to %x : !relay.tensor<(K)x(N)xf32>
  %sum = relay.reduce %rows kind "sum" axes [0] : !relay.tensor<1x(N)xf32>
  func.return %sum : !relay.tensor<1x(N)xf32>
}
func.func @main(%n: !relay.tensor<i64>, %x: !relay.tensor<1x4xf32>) -> !relay.tensor<1x4xf32> {
  %a = relay.call @total(%n, %x) : !relay.tensor<1x4xf32>
  %b = relay.call @total(%n, %a) : !relay.tensor<1x4xf32>
  func.return %b : !relay.tensor<1x4xf32>
}

// -----

// A recursive function stays, and takes what its function captured.
// CHECK-LABEL: func.func @until(
// CHECK-SAME: %[[K:[^ ,:]+]]: !relay.tensor<f32>, %[[C:[^ ,:]+]]: !relay.tensor<i1>, %[[X:[^ ,:]+]]: !relay.tensor<f32>)
// CHECK: %[[Y:[^ ,:]+]] = relay.multiply %[[X]], %[[K]]
// CHECK-NEXT: relay.call @until(%[[K]], %[[C]], %[[Y]])
// CHECK-NOT: relay.closure
// CHECK: relay.call @until(%k, %c, %k)
func.func @scale(%k: !relay.tensor<f32>, %x: !relay.tensor<f32>) -> !relay.tensor<f32> {
  %y = relay.multiply %x, %k : !relay.tensor<f32>
  func.return %y : !relay.tensor<f32>
}
func.func @until(%f: (!relay.tensor<f32>) -> !relay.tensor<f32>, %c: !relay.tensor<i1>, %x: !relay.tensor<f32>) -> !relay.tensor<f32> {
  %r = relay.if %c -> !relay.tensor<f32> {
    relay.yield %x
  } else {
    %y = relay.apply %f(%x)
    %z = relay.call @until(%f, %c, %y) : !relay.tensor<f32>
    relay.yield %z
  }
  func.return %r : !relay.tensor<f32>
}
func.func @main(%c: !relay.tensor<i1>, %k: !relay.tensor<f32>) -> !relay.tensor<f32> {
  %f = relay.closure @scale(%k) : (!relay.tensor<f32>) -> !relay.tensor<f32>
  %y = relay.call @until(%f, %c, %k) : !relay.tensor<f32>
  func.return %y : !relay.tensor<f32>
}

// -----

// CHECK: @wrap would need endless versions
func.func @via(%f: () -> !relay.tensor<f32>) -> !relay.tensor<f32> {
  %y = relay.apply %f()
  func.return %y : !relay.tensor<f32>
}
func.func @wrap(%f: () -> !relay.tensor<f32>) -> !relay.tensor<f32> {
  %g = relay.closure @via(%f) : () -> !relay.tensor<f32>
  %y = relay.call @wrap(%g) : !relay.tensor<f32>
  func.return %y : !relay.tensor<f32>
}
func.func @main(%x: !relay.tensor<f32>) -> !relay.tensor<f32> {
  %f = relay.closure @main(%x) : () -> !relay.tensor<f32>
  %y = relay.call @wrap(%f) : !relay.tensor<f32>
  func.return %y : !relay.tensor<f32>
}

// -----

// CHECK: @main cannot take or return a function
func.func @main(%f: () -> !relay.tensor<f32>) -> !relay.tensor<f32> {
  %y = relay.call @main(%f) : !relay.tensor<f32>
  func.return %y : !relay.tensor<f32>
}
