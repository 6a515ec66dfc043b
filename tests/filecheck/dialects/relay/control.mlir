// RUN: ROUNDTRIP

func.func @scale(%k: !relay.tensor<f32>, %x: !relay.tensor<(N)xf32>) -> !relay.tensor<(N)xf32> {
  %y = relay.multiply %x, %k : !relay.tensor<(N)xf32>
  func.return %y : !relay.tensor<(N)xf32>
}

func.func @main(%c: !relay.tensor<i1>, %n: !relay.tensor<i64>, %k: !relay.tensor<f32>, %x: !relay.tensor<4xf32>) {
  // CHECK: relay.bind_size "K" %n
  relay.bind_size "K" %n
  // CHECK-NEXT: %f = relay.closure @scale(%k) : (!relay.tensor<4xf32>) -> !relay.tensor<4xf32>
  // CHECK-NEXT: %y = relay.apply %f(%x)
  %f = relay.closure @scale(%k) : (!relay.tensor<4xf32>) -> !relay.tensor<4xf32>
  %y = relay.apply %f(%x)
  // CHECK-NEXT: %z = relay.if %c -> !relay.tensor<(M)xf32> binds ["M"] {
  // CHECK-NEXT: relay.yield %y
  // CHECK-NEXT: } else {
  %z = relay.if %c -> !relay.tensor<(M)xf32> binds ["M"] {
    relay.yield %y
  } else {
    %spread = relay.broadcast_to %k : !relay.tensor<(K)xf32>
    relay.yield %spread
  }
  // CHECK: %last, %rows = relay.loop %i < K + 1 while %c carry (%s = %x) -> !relay.tensor<(L)xf32>, !relay.tensor<(P)xi64> binds ["L", "P"] {
  // CHECK: relay.yield %c, %longer, %i
  %last, %rows = relay.loop %i < K + 1 while %c carry (%s = %x) -> !relay.tensor<(L)xf32>, !relay.tensor<(P)xi64> binds ["L", "P"] {
    %longer = relay.concat %s, %x axis 0 : !relay.tensor<(L + 4)xf32>
    relay.yield %c, %longer, %i
  }
  // CHECK: %counted = relay.loop %j < 3 -> !relay.tensor<3xi64> {
  %counted = relay.loop %j < 3 -> !relay.tensor<3xi64> {
    relay.yield %j
  }
  func.return
}
