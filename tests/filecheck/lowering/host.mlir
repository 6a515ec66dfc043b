// RUN: stepwell-opt %s -p to-tir | filecheck %s

// An output whose size depends on data is a slot, and its shape follows it.
// CHECK-LABEL: func.func @main(
// CHECK-SAME: %[[OUT:[^ ,:]+]]: !tir.buffer<3xi64>)
// CHECK-SAME: stepwell.sized_outputs = [!tir.buffer<(L)xf32>]
// CHECK: %slots = tir.alloc "slots" : !tir.buffer<2xi64>
// CHECK: tir.while %again {
// CHECK: tir.size "L"
// CHECK-NEXT: %s = tir.reserve %[[OUT]][0] for [L]
// CHECK-NEXT: %longer = tir.reserve %slots[0] for [L + N]
// CHECK-NEXT: func.call @fused_exp_concat(
// CHECK: %[[GROWN:[^ ,:]+]] = tir.reserve %[[OUT]][0] for [L + N]
// CHECK-NEXT: tir.copy L * 4 + N * 4 bytes from %longer to %[[GROWN]]
// CHECK: tir.store %{{.*}}, %[[OUT]][2]
func.func @main(%x: !relay.tensor<(N)xf32>) -> !relay.tensor<(L)xf32> {
  %y = relay.loop %i < 5 carry (%s = %x) -> !relay.tensor<(L)xf32> binds ["L"] {
    %e = relay.exp %s : !relay.tensor<(L)xf32>
    %longer = relay.concat %e, %x axis 0 : !relay.tensor<(L + N)xf32>
    relay.yield %longer
  }
  func.return %y : !relay.tensor<(L)xf32>
}
